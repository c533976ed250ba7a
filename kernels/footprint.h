/* What a part's loads and stores look like in memory, for schedules to choose by. */
#ifndef WF_KERNELS_FOOTPRINT_H
#define WF_KERNELS_FOOTPRINT_H

#include "fusion/ir.h"

/* Counts each buffer's indices from near the first element that the part touches. The steps of an unrolled
 * loop then differ in their pointers alone, and share a kernel. */
void wf_move_origins(wf_indices *pool, wf_part *part);
int64_t wf_origin_of(const wf_part *part, int32_t buffer);

static inline bool wf_is_bitcast(const wf_instruction *instruction) {
    return instruction->kind == WF_IR_COMPUTE && instruction->op == WF_OP_BITCAST;
}

/* How far `index` usually moves when `variable` goes up by one. */
int64_t wf_stride_along(wf_index index, wf_index variable);

/* The longest aligned runs of `variable` inside which `index` never jumps. It divides the extent. */
int64_t wf_run_length(wf_index index, wf_index variable);
/* The same over all of a part's indices. */
int64_t wf_part_run_length(const wf_part *part, wf_index variable);

/* The loads and stores that run through memory as `variable` goes up. */
typedef struct wf_streams {
    int32_t count;
    int32_t bytes, loaded_bytes; /* at each point */
    int32_t widest;              /* element; 0 if there are no streams */
} wf_streams;

/* Counts only accesses that depend on all of `marks`. */
wf_streams wf_streams_along(const wf_part *part, wf_index variable, uint64_t marks);

/* A coordinate of a map's points: point / stride % extent. */
typedef struct wf_digit {
    int64_t stride, extent;
} wf_digit;

/* All zeros if the atom is no coordinate. */
wf_digit wf_digit_of(const wf_atom *atom, const wf_part *part);

/* Where a condition, such as a concat's, changes along a digit: it is settled one way below `first`, and the
 * other way from `last` on. The two are equal unless other terms have a say. Either may lie outside the
 * digit's range. */
typedef struct wf_joint {
    wf_digit digit;
    int64_t first, last;
} wf_joint;

/* Calls `visit` for each digit that a comparison in the index adds or subtracts. */
typedef void wf_joint_visitor(const wf_joint *joint, void *context);
void wf_visit_joints(const wf_part *part, wf_index index, wf_joint_visitor *visit, void *context);

/* A map whose operands disagree on the fast axis. Points go up by one along x, and by y_stride along y;
 * some accesses run through memory along y. */
typedef struct wf_crossing {
    int64_t x_extent, y_extent, y_stride;
} wf_crossing;

/* False if all accesses agree. */
bool wf_find_crossing(const wf_part *part, wf_crossing *crossing);

/* Rewrites the map in the variables x, y and `outer`, which counts the planes. */
void wf_split_at_crossing(wf_indices *pool, wf_part *part, const wf_crossing *crossing, wf_index *x,
                          wf_index *y, wf_index *outer);

/* An access at lanes 0 to n - 1, when that is a straight run: base + stride * lane. */
typedef struct wf_run {
    wf_index base;
    int64_t stride;
    wf_index straight; /* whether it is one */
    wf_index whole;    /* whether it is one, and the guard holds for every lane */
} wf_run;

/* False if the access is seldom or never straight. Lanes are marked as in `lane`. */
bool wf_find_run(wf_indices *pool, wf_index index, wf_index guard, wf_index lane, wf_run *run);

#endif
