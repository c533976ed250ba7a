/* Reading and writing at positions that are known only at run time, and sorting.
 *
 * Indices are of any integer type, and a negative one wraps once. Out of range, a read gives 0 and a
 * write is skipped, and the next wait reports WF_ERROR_INDEX. No op here changes its operand: assign the
 * result to an input to update it in place. Updates are converted to the type of x and broadcast. */
#ifndef WEFT_INDEXING_H
#define WEFT_INDEXING_H

#include <weft/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NumPy's take: the axis is replaced by the shape of the indices. */
WF_API wf_node *wf_take(wf_node *x, wf_node *indices, int32_t axis);

/* x with the elements that wf_take would read replaced, or added to. Among duplicate indices the last
 * replacement wins, and sums are deterministic. */
WF_API wf_node *wf_scatter(wf_node *x, wf_node *indices, wf_node *updates, int32_t axis);
WF_API wf_node *wf_scatter_add(wf_node *x, wf_node *indices, wf_node *updates, int32_t axis);

/* The same with an index for each element: the indices have x's rank, and broadcast off the axis. */
WF_API wf_node *wf_take_along_axis(wf_node *x, wf_node *indices, int32_t axis);
WF_API wf_node *wf_scatter_along_axis(wf_node *x, wf_node *indices, wf_node *updates, int32_t axis);
WF_API wf_node *wf_scatter_add_along_axis(wf_node *x, wf_node *indices, wf_node *updates, int32_t axis);

/* Reads `length` positions, or replaces as many as `value` has, from a one-element offset on. A slice
 * that does not fit is out of range as a whole. */
WF_API wf_node *wf_slice_at(wf_node *x, wf_node *offset, int64_t length, int32_t axis);
WF_API wf_node *wf_replace_slice_at(wf_node *x, wf_node *offset, wf_node *value, int32_t axis);

/* Adds a last axis that is 1 at the index and 0 elsewhere: all 0 for an index outside [0, classes). */
WF_API wf_node *wf_one_hot(wf_node *indices, int64_t classes, wf_dtype dtype);

/* Stable. NaN counts as the largest value, and the two zeros as equal. Positions are i64. */
WF_API wf_node *wf_sort(wf_node *x, int32_t axis, bool descending);
WF_API wf_node *wf_argsort(wf_node *x, int32_t axis, bool descending);

/* The first k of that order: the largest or the smallest values, and their positions. */
WF_API wf_node *wf_top_k(wf_node *x, int64_t k, int32_t axis, bool largest);
WF_API wf_node *wf_arg_top_k(wf_node *x, int64_t k, int32_t axis, bool largest);

#ifdef __cplusplus
}
#endif
#endif
