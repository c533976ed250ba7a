/* Code: a graph compiled for one device and one choice of its tensors' alignments. It never changes, so a
 * plan and its clones share it. */
#ifndef WF_RUNTIME_CODE_H
#define WF_RUNTIME_CODE_H

#include "runtime/device.h"
#include "runtime/modules.h"

typedef struct wf_code {
    atomic_int references;
    wf_arena arena;
    wf_device *device; /* kept alive by the plans */

    const int32_t *alignments; /* by tensor */
    wf_program *program;
    wf_layout layout;
    wf_modules modules;
    bool unbundled; /* no compiler was needed */

    /* By kernel. */
    void **functions;
    int32_t *unit_of;
} wf_code;

/* Uses the bundle if there is one and it fits, and else compiles. */
wf_code *wf_code_new(const wf_graph *graph, wf_device *device, const wf_options *options,
                     const int32_t *alignments, int32_t tensors, const wf_bundle *bundle);
wf_code *wf_code_retain(wf_code *code);
void wf_code_release(wf_code *code);

/* The bundle is valid while the code is. */
wf_status wf_code_bundle(const wf_code *code, wf_bundle *bundle);

#endif
