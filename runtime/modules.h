/* A program's kernels, compiled and loaded on a device. Plans with equal kernels share them. */
#ifndef WF_RUNTIME_MODULES_H
#define WF_RUNTIME_MODULES_H

#include "runtime/backend.h"

enum { WF_MOST_MODULES = 16 };

/* All zeros is an empty set. */
typedef struct wf_modules {
    struct wf_module *items[WF_MOST_MODULES];
} wf_modules;

/* Fills in a function for each of the program's kernels. Release the modules even after a failure. */
wf_status wf_modules_load(wf_modules *modules, wf_device *device, const wf_program *program,
                          void **functions);

/* Nothing in flight may use them. The device keeps the latest few loaded. */
void wf_modules_release(wf_modules *modules, wf_device *device);

/* Unloads those that it kept. */
void wf_modules_clear(wf_device *device);

#endif
