/* Reductions as the other composites use them. The rules of graph/build.h apply.
 *
 * Axes are a mask and leave the shape; wf_spread brings a result back to its operand's. */
#ifndef WF_GRAPH_REDUCTION_H
#define WF_GRAPH_REDUCTION_H

#include <weft/reduce.h>

#include "graph/build.h"

/* These keep x's type. Any number of elements will do, except that MIN and MAX refuse none. */
wf_node *wf_make_reduce(wf_node *x, wf_op combine, uint32_t axes);
wf_node *wf_make_scan(wf_node *x, wf_op combine, int32_t axis);

static inline wf_node *wf_total(wf_node *x, uint32_t axes) { return wf_make_reduce(x, WF_OP_ADD, axes); }
wf_node *wf_average(wf_node *x, uint32_t axes);

/* x less its average. */
wf_node *wf_deviation(wf_node *x, uint32_t axes);

/* Puts the axes that a reduction of x removed back with length 1, if `keep`. */
wf_node *wf_keep_axes(wf_node *result, const wf_node *x, uint32_t axes, bool keep);

/* x as [before, along, after] an axis. */
wf_node *wf_around_axis(wf_node *x, int32_t axis);

/* The steps of a softmax of f32 or f64 x. No gradient flows through `largest`, which cancels. */
typedef struct wf_exponentials {
    wf_node *largest, *shifted, *each, *total;
} wf_exponentials;

/* With `finite`, a row whose largest is not finite is not shifted. */
wf_exponentials wf_exponentiate(wf_node *x, uint32_t axes, bool finite);

#endif
