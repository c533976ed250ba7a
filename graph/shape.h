/* Arithmetic on shapes. Nothing here checks its arguments. */
#ifndef WF_GRAPH_SHAPE_H
#define WF_GRAPH_SHAPE_H

#include <string.h>

#include "graph/node.h"

#define WF_SHAPE(...) (&(wf_shape){WF_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline bool wf_shape_equal(const wf_shape *a, const wf_shape *b) {
    return a->rank == b->rank && !memcmp(a->dims, b->dims, sizeof a->dims);
}

/* The mask of the axes from `first` up to but not including `end`. */
static inline uint32_t wf_axis_range(int first, int end) { return (1u << end) - (1u << first); }

/* Just the axes in the mask. */
static inline wf_shape wf_shape_part(const wf_shape *shape, uint32_t axes) {
    wf_shape part = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1) part.dims[part.rank++] = shape->dims[axis];
    return part;
}

/* How many elements those axes hold. */
static inline int64_t wf_shape_extent(const wf_shape *shape, uint32_t axes) {
    wf_shape part = wf_shape_part(shape, axes);
    return wf_shape_count(&part);
}

static inline wf_shape wf_shape_with(const wf_shape *shape, int axis, int64_t length) {
    wf_shape result = *shape;
    result.dims[axis] = length;
    return result;
}

/* Steps a row-major index. False once it has been everywhere, and is back at zero. */
static inline bool wf_shape_advance(const wf_shape *shape, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape->dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

#endif
