/* Routines. A schedule turns a part into one routine, or into several that run one after another: a
 * device function, with the grid that it needs. Launches then run routines side by side. */
#ifndef WF_KERNELS_ROUTINE_H
#define WF_KERNELS_ROUTINE_H

#include "fusion/fuse.h"
#include "kernels/program.h"

/* Routines can share a launch only if their blocks are of one size, so most use this one. */
enum { WF_USUAL_THREADS = 256 };

typedef struct wf_grid {
    int64_t blocks;
    int32_t threads, cluster; /* CUDA only; a cluster of 0 is none */
} wf_grid;

typedef WF_ARRAY(wf_argument) wf_arguments;

typedef struct wf_routine {
    struct wf_codegen *codegen;
    wf_indices *pool;
    const wf_part *part;
    int32_t pass;     /* among its part's routines */
    const char *name; /* of its schedule, as an identifier */
    const char *details;

    wf_grid grid;
    wf_index block, thread; /* variables that the code may use, also by these names */
    int32_t shared_bytes;
    int32_t resident_blocks; /* CUDA: limit registers so that this many blocks fit a processor; 0 for any */
    bool light;              /* it needs few registers, so it shares a launch even when it is large */
    double operations;       /* roughly, over all threads */
    bool leads; /* CUDA: it gains from a long head start, or is too small to be in anyone's way */

    struct wf_library_call *library; /* instead of code */

    wf_arguments arguments;
    WF_ARRAY(const char *) headers;
    wf_text body; /* with @N for argument N, and $N for byte N of shared memory */
    struct {
        size_t start, end;
    } wait; /* the lines that wait for predecessors */
    int32_t indent, names;
    const struct wf_routine *prelude; /* already part of the code: see kernels/cuda/prelude.h */
} wf_routine;

typedef WF_ARRAY(wf_routine *) wf_routines;

/* The routines of a stage are independent, and need only earlier stages. */
static inline bool wf_same_stage(const wf_routine *a, const wf_routine *b) {
    return a->part->wave == b->part->wave && a->pass == b->pass;
}

typedef struct wf_codegen {
    wf_indices *pool;
    const wf_target *target;
    wf_buffers *buffers;
    bool overlapped;    /* kernels may start before their predecessors end */
    bool *assigned;     /* by input buffer: a part that has been scheduled writes it */
    wf_table divisions; /* of the products that have been tiled, by what decides that */
    wf_routines routines;
} wf_codegen;

static inline bool wf_is_cuda(const wf_routine *routine) {
    return routine->codegen->target->dialect == WF_DIALECT_CUDA;
}

wf_routine *wf_routine_start(wf_codegen *codegen, const wf_part *part, const char *name, wf_grid grid);

/* Formats into memory that lasts as long as the routine. */
const char *wf_phrase(wf_routine *routine, const char *format, ...) WF_PRINTF(2, 3);

/* Such as "1 trip", for a routine's details. */
const char *wf_trips(wf_routine *routine, int64_t count);

void wf_line(wf_routine *routine, const char *format, ...) WF_PRINTF(2, 3);
/* A line that opens a brace, and the line that closes it. */
void wf_open(wf_routine *routine, const char *format, ...) WF_PRINTF(2, 3);
void wf_close(wf_routine *routine);
/* Like wf_open, for a head that is empty or ends in a space. */
void wf_open_scope(wf_routine *routine, const char *head);
/* Closes a brace and opens its `else`. */
void wf_else(wf_routine *routine);

/* `stem` with a number that the routine has not used. */
const char *wf_fresh_name(wf_routine *routine, const char *stem);

/* Opens a loop, not unrolled, and gives its counter. */
wf_index wf_open_loop(wf_routine *routine, const char *stem, int64_t trips);

/* How the code names a buffer's pointer. Call it for each way in which the buffer is used. */
const char *wf_pointer(wf_routine *routine, int32_t buffer, bool written);
/* The same, for a pointer to any place in the buffer. */
const char *wf_add_pointer(wf_routine *routine, wf_argument wanted);

/* A buffer for one routine to leave something to the next. */
int32_t wf_scratch_buffer(wf_codegen *codegen, wf_dtype dtype, int64_t count);

/* Declares an array in shared memory, aligned to 16 bytes, in the current scope. */
const char *wf_shared_array(wf_routine *routine, const char *stem, const char *type, int32_t size,
                            int64_t count);

/* Opens a mailbox (kernels/device/mailbox.cuh) for so many bytes from the cluster, and gives its name. */
const char *wf_open_mailbox(wf_routine *routine, int64_t bytes);

/* `header` is a text from kernels/device, such as wf_source_reduce_cuh. */
void wf_require_header(wf_routine *routine, const char *header);

/* Every CUDA routine has all its threads call this, before it touches a buffer that is not steady. */
void wf_wait_for_predecessors(wf_routine *routine);

/* Whether no earlier launch writes the buffer. A later one that does will wait for this one. */
bool wf_is_steady(const wf_codegen *codegen, int32_t buffer);

#endif
