/* Views: ops that only move elements. They become index arithmetic inside the kernel that reads them. */
#ifndef WEFT_VIEWS_H
#define WEFT_VIEWS_H

#include <weft/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Keeps row-major order. One dimension may be -1, to be inferred. */
WF_API wf_node *wf_reshape(wf_node *x, int32_t rank, const int64_t *shape);

/* Removes, or inserts, an axis of length 1. */
WF_API wf_node *wf_squeeze(wf_node *x, int32_t axis);
WF_API wf_node *wf_unsqueeze(wf_node *x, int32_t axis);

/* Axis i of the result is axes[i] of x. */
WF_API wf_node *wf_permute(wf_node *x, int32_t rank, const int32_t *axes);

/* Swaps two axes. */
WF_API wf_node *wf_transpose(wf_node *x, int32_t first, int32_t second);

WF_API wf_node *wf_broadcast(wf_node *x, int32_t rank, const int64_t *shape);
WF_API wf_node *wf_flip(wf_node *x, int32_t axis);

/* Python's x[start:stop:step] along one axis: negative bounds count from the end, and bounds are
 * clamped, so INT64_MIN and INT64_MAX serve as open ends. */
WF_API wf_node *wf_slice(wf_node *x, int32_t axis, int64_t start, int64_t stop, int64_t step);

/* Python's x[index] along one axis, which leaves the shape. */
WF_API wf_node *wf_select(wf_node *x, int32_t axis, int64_t index);

/* Sliding windows, `step` apart, of `size` elements that are `dilation` apart. The axis then counts
 * windows, and a new last axis runs through each. */
WF_API wf_node *wf_windows(wf_node *x, int32_t axis, int64_t size, int64_t step, int64_t dilation);

/* Adds so many elements before and after each axis; a negative count removes them. `fill` is optional
 * (zero), and is converted to x's type. */
WF_API wf_node *wf_pad(wf_node *x, int32_t rank, const int64_t *before, const int64_t *after, wf_node *fill);

/* x with a slice of each axis, as in wf_slice, replaced by `value`, which is converted to x's type and
 * broadcast. NULL steps are all 1. */
WF_API wf_node *wf_replace_slice(wf_node *x, int32_t rank, const int64_t *starts, const int64_t *stops,
                                 const int64_t *steps, wf_node *value);

/* Joins tensors along an axis that they have, or along a new one. Their types are promoted. */
WF_API wf_node *wf_concat(int32_t count, wf_node *const *parts, int32_t axis);
WF_API wf_node *wf_stack(int32_t count, wf_node *const *parts, int32_t axis);

#ifdef __cplusplus
}
#endif
#endif
