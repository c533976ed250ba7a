/* What the schedules of scans, sorts and scatters share, on either kind of device. */
#ifndef WF_KERNELS_ORDERING_H
#define WF_KERNELS_ORDERING_H

#include "kernels/emit.h"

/* The axes of a scan, and of a scatter's updates. */
enum { WF_OUTER, WF_ALONG, WF_INNER };

/* Binds each coordinate of the space. Loads are skipped where `guard` is false. */
void wf_bind_space(wf_emitter *emitter, const wf_space *space, const wf_index *at, wf_index guard);

/* Prints an anchor's operand at those coordinates, and gives its name. */
const char *wf_emit_operand(wf_emitter *emitter, int operand, const wf_index *at, wf_index guard);

/* Prints the epilogue at those coordinates, where the anchor's element is `result`. */
void wf_emit_epilogue(wf_emitter *emitter, const wf_index *at, wf_index guard, const char *result);

/* Whether a scan's axis is the one that runs through memory. */
bool wf_scan_runs_along_memory(const wf_part *part);

/* The type of a scan's running total, which must not drift, and what that starts from. */
wf_dtype wf_scan_total_dtype(const wf_node *scan);
const char *wf_scan_identity(const wf_node *scan);

/* A scatter's operands. */
enum { WF_POSITION = 1, WF_UPDATE = 2 };

/* Prints a scatter's store, for the emitter's own update unless `update` is given. A position of -1
 * stores nothing. Coordinates must be bound. */
void wf_emit_scatter_store(wf_emitter *emitter, const char *position, uint64_t position_varies,
                           const char *update, wf_index guard);

/* CUDA: a block's threads visit the numbers below a count, side by side. */
typedef struct wf_sweep {
    wf_emitter *emitter;
    wf_index at, inside;
    bool loops; /* otherwise what it prints stays in scope */
} wf_sweep;

wf_sweep wf_open_sweep(wf_routine *routine, int64_t count);
void wf_close_sweep(const wf_sweep *sweep);

/* CUDA: as many points, up to `wanted`, as are worth unrolling in one thread. A power of two. */
int64_t wf_unrolled_points(const wf_part *part, int64_t wanted);

/* The bits that numbers below `count` need. */
static inline int32_t wf_bits_below(int64_t count) {
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

#endif
