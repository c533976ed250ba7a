/* Losses over classes, which are on axis 1. */
#include "formats/onnx/step.h"

enum { MEAN, SUM, NONE };

static wf_node *negative_likelihood(wf_step *step, wf_node *logs) {
    wf_node *labels = wf_step_input(step, 1), *classes = wf_step_optional(step, 2),
            *zero = wf_step_whole(step, 0);
    wf_node *counted = wf_full(step->graph, WF_BOOL, wf_node_rank(labels), wf_node_shape(labels), 1);
    if (wf_step_attribute(step, "ignore_index"))
        counted = wf_ne(labels, wf_step_whole(step, wf_step_integer(step, "ignore_index", 0)));
    labels = wf_where(counted, labels, zero);
    wf_node *weights = classes ? wf_where(counted, wf_take(classes, labels, 0), zero)
                               : wf_cast(counted, wf_node_dtype(logs));
    wf_node *chosen = wf_squeeze(wf_take_along_axis(logs, wf_unsqueeze(labels, 1), 1), 1);
    wf_node *losses = wf_where(counted, wf_mul(wf_neg(chosen), weights), zero);
    int reduction = WF_CHOICE(step, "reduction", "mean", "sum", "none");
    if (reduction == NONE) return losses;
    wf_node *total = wf_sum(losses, 0, NULL, false);
    return reduction == SUM ? total : wf_div(total, wf_sum(weights, 0, NULL, false));
}

static wf_node *likelihood_loss(wf_step *step) { return negative_likelihood(step, wf_step_input(step, 0)); }

static wf_node *cross_entropy(wf_step *step) {
    wf_node *scores = wf_step_input(step, 0), *logs = wf_log_softmax(wf_step_widen(scores), 1);
    wf_step_output(step, 1, wf_cast(logs, wf_node_dtype(scores)));
    return wf_cast(negative_likelihood(step, wf_step_need(step, logs)), wf_node_dtype(scores));
}

const wf_onnx_mapping wf_onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", .map = likelihood_loss, .flags = WF_MAP_WIDE},
    {"SoftmaxCrossEntropyLoss", .map = cross_entropy},
    {0},
};
