/* Operands for libraries and schedules that want a buffer with a stride for each axis. */
#ifndef WF_FUSION_STRIDED_H
#define WF_FUSION_STRIDED_H

#include "fusion/index.h"
#include "graph/node.h"

/* Gives the offset's strides along the variables, with 0 for an axis of length 1. False unless that and a
 * constant are all there is to it. */
bool wf_strides_of(wf_index offset, int32_t rank, const wf_index *at, int64_t *strides);

/* x, stored row-major however little it would cost to read it where it is. NULL passes through. */
wf_node *wf_make_copy(wf_node *x);

static inline bool wf_is_copy(const wf_node *node) {
    return node->op == WF_OP_CAST && node->dtype == node->operands[0]->dtype;
}

typedef bool wf_layout_test(const wf_shape *shape, const int64_t *strides);

/* The operand or, if its views would not read a buffer in a layout that passes, a row-major copy. `strides`
 * gets the operand's own in the first case, and zeros in the second. NULL passes through. */
wf_node *wf_as_strided(wf_node *operand, wf_layout_test *passes, int64_t strides[WF_MAX_RANK]);

#endif
