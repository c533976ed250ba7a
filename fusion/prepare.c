/* Rewrites the ops that a target runs in several steps, so that each step fuses like any other node. */
#include <string.h>

#include "fusion/anchor.h"
#include "fusion/cost.h"
#include "fusion/fuse.h"
#include "fusion/library.h"
#include "fusion/windows.h"
#include "graph/build.h"

/* Few long rows become many partial results, and a second reduction over those. */
static wf_node *split_reduction(wf_graph *graph, const wf_node *whole, const wf_target *target) {
    wf_fold fold = wf_fold_of(whole);
    bool along_memory = fold.rows == 1 || whole->as.reduce.axes >> wf_fastest_axis(whole->operands[0]) & 1;
    int64_t chunks = fold.chunks ? 0 : wf_reduction_chunks(&fold, along_memory, target);
    if (!chunks) return wf_node_intern(graph, whole);

    wf_node partial = *whole, total = *whole;
    partial.as.reduce.chunks = chunks;
    partial.shape = (wf_shape){.rank = whole->shape.rank + 1, .dims = {chunks}};
    memcpy(partial.shape.dims + 1, whole->shape.dims, (size_t)whole->shape.rank * sizeof(int64_t));
    total.as.reduce.axes = 1;
    total.operands[0] = wf_node_intern(graph, &partial);
    return total.operands[0] ? wf_node_intern(graph, &total) : NULL;
}

wf_node *wf_prepare_node(wf_graph *graph, const wf_node *model, const wf_target *target) {
    switch (model->op) {
    case WF_OP_AFFINE:
        return target->dialect == WF_DIALECT_C ? wf_prepare_windows(graph, model)
                                               : wf_prepare_view(graph, model, target);
    case WF_OP_REDUCE: return split_reduction(graph, model, target);
    case WF_OP_SCATTER: return wf_prepare_scatter(graph, model, target);
    case WF_OP_SCAN: return wf_prepare_scan(graph, model, target);
    case WF_OP_ARGSORT: return wf_prepare_argsort(graph, model, target);
    case WF_OP_MATMUL: return wf_prepare_matmul(graph, model, target);
    case WF_OP_ATTENTION: return wf_prepare_attention(graph, model, target);
    default: return wf_node_intern(graph, model);
    }
}

static wf_node *rewrite(wf_graph *graph, const wf_node *model, const void *target) {
    return wf_prepare_node(graph, model, target);
}

wf_graph *wf_prepare(const wf_graph *graph, const wf_target *target) {
    if (!wf_has_offers(graph, target)) return wf_graph_rewrite(graph, rewrite, target);
    wf_graph *settled = wf_settle_offers(graph, target),
             *prepared = settled ? wf_graph_rewrite(settled, rewrite, target) : NULL;
    wf_graph_free(settled);
    return prepared;
}
