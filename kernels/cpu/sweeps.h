/* Sweeps: the loops that run the emitter over a tile's elements, to bring an operand in or to store results.
 */
#ifndef WF_KERNELS_CPU_SWEEPS_H
#define WF_KERNELS_CPU_SWEEPS_H

#include "kernels/cpu/tiles.h"

enum { WF_SHORTEST_STRIP = 4 };

static inline int64_t wf_extent_of(wf_index variable) { return variable->is.high + 1; }

static inline bool wf_comes_in_multiples(wf_span span, int64_t multiple) {
    return span.size % multiple == 0 && wf_extent_of(span.variable) % multiple == 0 && !span.ends_early;
}

/* How many elements of that type a sweep may write in a row of a tile. */
int64_t wf_room_for_strips(const wf_part *part, wf_span row, wf_dtype dtype);

/* Evaluates the value into a tile with contiguous rows. True if that left zeros in the rest of each row's
 * last register. */
bool wf_sweep_into(wf_routine *routine, wf_value value, wf_tile tile);

#endif
