/* Losses, initialisers and optimisers. All are ordinary graph code, so a training step is one plan. */
#ifndef WEFT_TRAIN_H
#define WEFT_TRAIN_H

#include <weft/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t wf_reduction;
enum {
    WF_REDUCTION_MEAN,
    WF_REDUCTION_SUM,
    WF_REDUCTION_NONE, /* a loss for each label or element */
};

/* Logits are [..., classes] and integer labels [...]. A label equal to `ignored` has no loss and does not
 * count towards the mean; any other label out of range is an index fault. With WF_IGNORE_NONE, the least
 * int64_t, the labels need not be counted when the plan runs. */
#define WF_IGNORE_NONE INT64_MIN
WF_API wf_node *wf_cross_entropy(wf_node *logits, wf_node *labels, int64_t ignored, wf_reduction reduction);

/* In these two, the targets have the shape of the first operand. */
WF_API wf_node *wf_binary_cross_entropy(wf_node *logits, wf_node *targets, wf_reduction reduction);
WF_API wf_node *wf_mse(wf_node *predictions, wf_node *targets, wf_reduction reduction);

/* Starting weights, drawn from a random state: variance 2 / (fan_in + fan_out), and 2 / fan_in. */
WF_API wf_node *wf_glorot_uniform(wf_node *state, wf_dtype dtype, int32_t rank, const int64_t *shape,
                                  int64_t fan_in, int64_t fan_out);
WF_API wf_node *wf_he_normal(wf_node *state, wf_dtype dtype, int32_t rank, const int64_t *shape,
                             int64_t fan_in);

/* Replaces the gradients by ones whose joint Euclidean norm is at most `limit`. Gives the old norm. */
WF_API wf_node *wf_clip_by_global_norm(int32_t count, wf_node **gradients, wf_node *limit);

/* Each optimiser assigns one step, by PyTorch's formulas, to `parameters`, which are inputs. It declares
 * its state as further inputs that start at zero, in at least f32. For a parameter "w" they are
 * "w.momentum" (SGD, Adam), "w.square" (Adam, RMSProp, AdaGrad) and, for the first, "w.step" (Adam, i64).
 * The learning rate is a node, so that it can be an input or follow a schedule. */
WF_API wf_status wf_sgd(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                        double momentum);
WF_API wf_status wf_adam(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                         double beta1, double beta2, double epsilon);
WF_API wf_status wf_adamw(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                          double beta1, double beta2, double epsilon, double weight_decay);
WF_API wf_status wf_rmsprop(int32_t count, wf_node *const *parameters, wf_node *const *gradients,
                            wf_node *rate, double alpha, double epsilon);
WF_API wf_status wf_adagrad(int32_t count, wf_node *const *parameters, wf_node *const *gradients,
                            wf_node *rate, double epsilon);

/* Has an optimiser use this input as the state called `role` ("momentum", "square" or "step") of a
 * parameter, instead of declaring one: for bindings, whose inputs are named by their own rules. */
WF_API wf_status wf_optimizer_state(wf_node *parameter, const char *role, wf_node *input);

#ifdef __cplusplus
}
#endif
#endif
