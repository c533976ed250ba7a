/* A program's kernels, compiled and loaded on a device. Plans with equal kernels share them. */
#ifndef WF_RUNTIME_MODULES_H
#define WF_RUNTIME_MODULES_H

#include "runtime/backend.h"

enum { WF_MOST_MODULES = 16 };

/* All zeros is an empty set. */
typedef struct wf_modules {
    struct wf_module *items[WF_MOST_MODULES];
} wf_modules;

/* Binaries that can leave the process. A unit's key stands for its source, the hardware and weft's version.
 */
typedef struct wf_bundle {
    WF_ARRAY(int32_t) unit_of; /* by kernel */
    int32_t count;
    struct wf_bundled_unit {
        wf_digest key;
        wf_binary binary; /* lent */
    } units[WF_MOST_MODULES];
} wf_bundle;

/* Compiles the program, filling in a function and a unit for each of its kernels. Release the modules even
 * after a failure. */
wf_status wf_modules_load(wf_modules *modules, wf_device *device, const wf_program *program, void **functions,
                          int32_t *unit_of);

/* The same with no compiler. False, with nothing loaded, unless the bundle is of this very program. */
bool wf_modules_unbundle(wf_modules *modules, wf_device *device, const wf_program *program, void **functions,
                         const wf_bundle *bundle);

/* Completes a bundle whose `unit_of` is set. */
wf_status wf_modules_bundle(const wf_modules *modules, wf_device *device, const wf_program *program,
                            wf_bundle *bundle);

/* Nothing in flight may use them. The device keeps the latest few loaded. */
void wf_modules_release(wf_modules *modules, wf_device *device);

/* Unloads those that it kept. */
void wf_modules_clear(wf_device *device);

#endif
