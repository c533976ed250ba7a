/* A variant: an instance of some code, with all that running it needs. */
#ifndef WF_RUNTIME_VARIANT_H
#define WF_RUNTIME_VARIANT_H

#include "runtime/code.h"
#include "runtime/constants.h"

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

    wf_code *code;
    const wf_program *program; /* the code's */
    WF_ARRAY(wf_stored_constant *) constants;

    wf_tensor *temporaries; /* NULL if there are none, or if they are in the queue's arena */
    bool shares_arena;
    char *arena_base;
    WF_ARRAY(wf_tensor *) captured_arenas; /* shared ones that a caller's graph may still use */

    wf_tensor *fault;
    wf_watch watch;
    wf_site *sites; /* by buffer */
    wf_executable executable;
} wf_variant;

/* Takes the code, which may be NULL from a failure. */
wf_variant *wf_variant_new(wf_code *code, wf_queue *queue, const wf_options *options);

/* No run may be in flight. */
void wf_variant_free(wf_variant *variant);

/* Points later runs at a buffer's new address. */
void wf_variant_point(wf_variant *variant, int32_t buffer, void *address);

/* Runs go between these two, which give the variant its turn in a shared arena. */
void wf_variant_enter(wf_variant *variant);
void wf_variant_leave(wf_variant *variant);

/* Adds a run, or a loop unless that is NULL, to the graph that the stream is being captured into. */
wf_status wf_variant_capture(wf_variant *variant, void *stream, const wf_loop *loop);

/* The back end's functions of the same names. */
wf_status wf_executable_prepare(wf_executable *executable);
wf_status wf_executable_run(wf_executable *executable, void *stream);
void wf_executable_discard(wf_executable *executable);

#endif
