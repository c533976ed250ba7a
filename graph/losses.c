/* Loss functions. Each computes in at least f32 and rounds once. */
#include <weft/train.h>

#include "graph/indexed.h"
#include "graph/reduction.h"

/* `count` is the divisor of the mean. */
static wf_node *reduce_losses(wf_node *losses, wf_node *count, wf_reduction reduction) {
    if (!losses || reduction == WF_REDUCTION_NONE) return losses;
    if (reduction == WF_REDUCTION_SUM) return wf_total(losses, UINT32_MAX);
    if (reduction == WF_REDUCTION_MEAN) return wf_div(wf_total(losses, UINT32_MAX), count);
    return wf_refuse(losses->graph, "there is no reduction %d", reduction);
}

static void derive_cross_entropy(wf_node *losses, wf_node *g, wf_node **gradients) {
    wf_node *logits = losses->operands[1], *labels = losses->operands[2];
    wf_node *error =
        wf_sub(wf_softmax(logits, -1), wf_one_hot(labels, wf_node_dim(logits, -1), logits->dtype));
    gradients[0] = wf_chain(wf_unsqueeze(g, -1), error);
}

static wf_node *label_losses(wf_node *logits, wf_node *labels) {
    if (!logits || !labels) return NULL;
    int32_t last = logits->shape.rank - 1;
    /* A negative label must not wrap round to a class. */
    labels = wf_where(wf_lt(labels, wf_whole(labels, 0)), wf_whole(labels, logits->shape.dims[last]), labels);
    wf_node *chosen = wf_squeeze(wf_make_gather(logits, wf_unsqueeze(labels, last), last), last);
    wf_exponentials steps = wf_exponentiate(logits, 1u << last, false);
    wf_node *losses = wf_add(wf_log(steps.total), wf_sub(steps.largest, chosen));
    return wf_make_mark(losses, derive_cross_entropy, 0, 2, WF_NODES(logits, labels));
}

wf_node *wf_cross_entropy(wf_node *logits, wf_node *labels, int64_t ignored, wf_reduction reduction) {
    WF_CALL(logits, labels);
    if (!graph || !wf_check_dtype(graph, logits->dtype, WF_KIND_FLOAT)) return NULL;
    wf_shape rows = wf_shape_part(&logits->shape, wf_axis_range(0, logits->shape.rank) >> 1);
    if (!logits->shape.rank || !wf_shape_equal(&rows, &labels->shape))
        return wf_refuse(graph, "the labels must have the shape of the logits, less the last axis");

    wf_node *wide = wf_widen(logits), *zero = wf_whole(labels, 0);
    labels = wf_as_indices(labels);
    wf_node *counted = ignored == WF_IGNORE_NONE ? wf_make_full(graph, WF_BOOL, &rows, true)
                                                 : wf_ne(labels, wf_whole(logits, ignored));
    wf_node *losses = wf_where(counted, label_losses(wide, wf_where(counted, labels, zero)), zero);
    return wf_narrow(reduce_losses(losses, wf_sum(counted, 0, NULL, false), reduction), logits);
}

static wf_node *pointwise(wf_graph *graph, wf_node *(*loss)(wf_node *, wf_node *), wf_node *x,
                          wf_node *targets, wf_reduction reduction) {
    if (!graph) return NULL;
    if (!wf_shape_equal(&x->shape, &targets->shape))
        return wf_refuse(graph, "the two shapes must be the same");
    wf_dtype dtype = wf_real_dtype(wf_settled_dtype(2, WF_NODES(x, targets))), wide = wf_compute_dtype(dtype);
    wf_node *losses = loss(wf_cast(x, wide), wf_cast(targets, wide));
    return wf_cast(reduce_losses(losses, wf_whole(x, wf_node_size(x)), reduction), dtype);
}

static void derive_binary(wf_node *losses, wf_node *g, wf_node **gradients) {
    wf_node *logits = losses->operands[1];
    gradients[0] = wf_chain(g, wf_sub(wf_sigmoid(logits), losses->operands[2]));
    gradients[1] = wf_chain(g, wf_neg(logits));
}

/* The linear part comes first, so that a small loss is not the difference of two large numbers. */
static wf_node *binary_loss(wf_node *logits, wf_node *targets) {
    wf_node *slope = wf_sub(wf_cast(wf_gt(logits, wf_number(logits, 0)), wf_node_dtype(logits)), targets);
    wf_node *losses = wf_add(wf_chain(slope, logits), wf_log1p(wf_exp(wf_neg(wf_abs(logits)))));
    return wf_make_mark(losses, derive_binary, 0, 2, WF_NODES(logits, targets));
}

wf_node *wf_binary_cross_entropy(wf_node *logits, wf_node *targets, wf_reduction reduction) {
    WF_CALL(logits, targets);
    return pointwise(graph, binary_loss, logits, targets, reduction);
}

static wf_node *squared_error(wf_node *predictions, wf_node *targets) {
    return wf_square(wf_sub(predictions, targets));
}

wf_node *wf_mse(wf_node *predictions, wf_node *targets, wf_reduction reduction) {
    WF_CALL(predictions, targets);
    return pointwise(graph, squared_error, predictions, targets, reduction);
}
