#include "fusion/ancestry.h"

#include "base/integer.h"
#include "fusion/anchor.h"

/* Whether the node's elements correspond in order to that operand's. */
static bool keeps_order(wf_grouping *grouping, const wf_node *node, int operand) {
    if (wf_ops[node->op].op_class == WF_CLASS_ELEMENTWISE || node->op == WF_OP_RESHAPE) return true;
    if (node->op != WF_OP_AFFINE || !wf_covers_operand(node, operand)) return false;
    wf_indices *pool = grouping->pool;
    wf_access access =
        wf_access_flat(pool, &node->shape, wf_group_variable(pool, wf_shape_count(&node->shape)),
                       wf_index_constant(pool, 1));
    return wf_access_operand(pool, node, operand, &access, NULL).flat == access.flat;
}

static const wf_node *under_views(const wf_node *node) {
    while (node->op == WF_OP_RESHAPE || node->op == WF_OP_AFFINE) node = node->operands[0];
    return node;
}

/* A bias is given, and has one value for each row or each column, or for each filter. */
static bool adds_bias(const wf_grouping *grouping, const wf_node *node) {
    const wf_node *product = grouping->nodes[node->id].product;
    if (node->op != WF_OP_ADD || !wf_is_half(node->dtype) || !product || !grouping->target->fuse)
        return false;
    for (int i = 0; i < 2; i++) {
        if (under_views(node->operands[i]) != product ||
            grouping->nodes[node->operands[i]->id].product != product)
            continue;
        const wf_node *bias = under_views(node->operands[!i]);
        const int64_t *dims = product->shape.dims, count = wf_shape_count(&bias->shape);
        bool fits = product->op == WF_OP_CORRELATE ? dims[0] * dims[1] % count == 0
                                                   : count == dims[1] || count == dims[2];
        return (bias->op == WF_OP_INPUT || bias->op == WF_OP_CONSTANT) && fits &&
               wf_anchor_policy_of(product, grouping->target).epilogue;
    }
    return false;
}

void wf_trace_ancestry(wf_grouping *grouping) {
    WF_EACH (each, grouping->graph->nodes) {
        const wf_node *node = *each;
        wf_node_plan *plan = &grouping->nodes[node->id];
        int32_t latest = -1;
        for (int i = 0; i < node->operand_count; i++) {
            wf_node_plan *operand = &grouping->nodes[node->operands[i]->id];
            operand->readers += !i || node->operands[i] != node->operands[0];
            plan->depth = (int32_t)wf_most(plan->depth, operand->depth);
            plan->stage = (int32_t)wf_most(plan->stage, operand->stage);
            if (!(operand->fold || operand->product) || !keeps_order(grouping, node, i)) continue;
            if (operand->product && (!plan->product || operand->product->id > plan->product->id))
                plan->product = operand->product;
            if (!operand->fold || node->operands[i]->id < latest) continue;
            plan->fold = operand->fold;
            latest = node->operands[i]->id;
        }
        if (node->op == WF_OP_MATMUL || node->op == WF_OP_CORRELATE) plan->product = node;
        plan->adds_bias = adds_bias(grouping, node);
        plan->depth += wf_ops[node->op].op_class == WF_CLASS_ANCHOR;
        plan->stage += wf_ops[node->op].op_class == WF_CLASS_ANCHOR || node->op == WF_OP_REDUCE;
        if (node->op != WF_OP_REDUCE || node->as.reduce.chunks) continue;
        wf_fold fold = wf_fold_of(node);
        plan->fold = wf_arena_copy(grouping->pool->arena, &fold, sizeof fold);
    }
}
