/* The derivatives of the primitives. The rules of graph/build.h apply.
 *
 * Each gives the gradient of one float operand of `node`, in that operand's type and shape, from the
 * cotangent `g` of the node. NULL means that none flows, unless the call has failed. */
#ifndef WF_GRAPH_DERIVATIVE_H
#define WF_GRAPH_DERIVATIVE_H

#include "graph/build.h"

/* For any node but a source, a MARK or an AFFINE. */
wf_node *wf_derive(wf_node *node, int operand, wf_node *g);

wf_node *wf_derive_elementwise(wf_node *node, int operand, wf_node *g);
wf_node *wf_derive_matmul(wf_node *node, int operand, wf_node *g);
wf_node *wf_derive_attention(wf_node *node, int operand, wf_node *g);

/* A gradient that is zero outside a slice, as PAD would place it. It is kept in this form until its
 * siblings are known. */
typedef struct wf_patch {
    wf_node *value;
    int64_t before[WF_MAX_RANK], step[WF_MAX_RANK];
} wf_patch;

wf_patch wf_derive_view(wf_node *node, wf_node *g);

/* The sum of patches of x. Those that lie side by side become one CONCAT. Reorders the array. */
wf_node *wf_sum_patches(const wf_node *x, int32_t count, wf_patch *patches);

/* A running sum that starts as NULL. */
static inline wf_node *wf_accumulate(wf_node *sum, wf_node *term) { return sum ? wf_add(sum, term) : term; }

#endif
