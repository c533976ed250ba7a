/* A variant: a graph compiled for one choice of its tensors' alignments, with all that running it needs. */
#ifndef WF_RUNTIME_VARIANT_H
#define WF_RUNTIME_VARIANT_H

#include "runtime/constants.h"
#include "runtime/modules.h"

/* Where a step holds a buffer's address. */
typedef struct wf_use {
    int32_t step, argument;
} wf_use;

typedef struct wf_site {
    void *address;
    WF_ARRAY(wf_use) uses;
} wf_site;

typedef struct wf_variant {
    wf_arena arena;
    wf_queue *queue; /* kept alive by the plan */

    /* The code, which never changes. */
    const int32_t *alignments; /* by tensor */
    wf_program *program;
    wf_layout layout;
    wf_modules modules;
    void **functions; /* by kernel */
    WF_ARRAY(wf_stored_constant *) constants;

    /* An instance of it. */
    wf_tensor *temporaries, *fault;
    wf_watch watch;
    wf_site *sites; /* by buffer */
    wf_executable executable;
} wf_variant;

wf_variant *wf_variant_new(const wf_graph *graph, wf_queue *queue, const wf_options *options,
                           const int32_t *alignments, int32_t tensors);

/* No run may be in flight. */
void wf_variant_free(wf_variant *variant);

/* Points later runs at a buffer's new address. */
void wf_variant_point(wf_variant *variant, int32_t buffer, void *address);

/* The back end's functions of the same names. */
wf_status wf_executable_prepare(wf_executable *executable);
wf_status wf_executable_run(wf_executable *executable, wf_queue *queue);
void wf_executable_discard(wf_executable *executable);

#endif
