/* Reductions, running sums, and the normalisations made of them.
 *
 * A reduction folds `count` axes, or all of them when `axes` is NULL. With `keep` they stay, with length 1.
 * Half types accumulate in f32 and round once. */
#ifndef WEFT_REDUCE_H
#define WEFT_REDUCE_H

#include <weft/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Bools and integers give i64, or u64 if unsigned. */
WF_API wf_node *wf_sum(wf_node *x, int32_t count, const int32_t *axes, bool keep);
WF_API wf_node *wf_prod(wf_node *x, int32_t count, const int32_t *axes, bool keep);
WF_API wf_node *wf_cumsum(wf_node *x, int32_t axis);
WF_API wf_node *wf_cumprod(wf_node *x, int32_t axis);

/* These propagate NaN. An empty axis is an error. */
WF_API wf_node *wf_min(wf_node *x, int32_t count, const int32_t *axes, bool keep);
WF_API wf_node *wf_max(wf_node *x, int32_t count, const int32_t *axes, bool keep);

/* The i64 position of the first extreme, or of the first NaN. */
WF_API wf_node *wf_argmin(wf_node *x, int32_t axis, bool keep);
WF_API wf_node *wf_argmax(wf_node *x, int32_t axis, bool keep);

WF_API wf_node *wf_any(wf_node *x, int32_t count, const int32_t *axes, bool keep);
WF_API wf_node *wf_all(wf_node *x, int32_t count, const int32_t *axes, bool keep);

/* From here on, bools and integers give f32. */
WF_API wf_node *wf_mean(wf_node *x, int32_t count, const int32_t *axes, bool keep);
WF_API wf_node *wf_logsumexp(wf_node *x, int32_t count, const int32_t *axes, bool keep);

/* The divisor is the number of elements less `correction`: 0 for a population, 1 for a sample. */
WF_API wf_node *wf_var(wf_node *x, int32_t count, const int32_t *axes, bool keep, double correction);
WF_API wf_node *wf_std(wf_node *x, int32_t count, const int32_t *axes, bool keep, double correction);

/* The vector norm of any order: 2 is Euclidean, INFINITY the largest magnitude, 0 counts non-zeros. */
WF_API wf_node *wf_norm(wf_node *x, int32_t count, const int32_t *axes, bool keep, double order);

WF_API wf_node *wf_softmax(wf_node *x, int32_t axis);
WF_API wf_node *wf_log_softmax(wf_node *x, int32_t axis);

/* These normalise over `axis` and every later axis. The weight and bias are optional, and are broadcast
 * to x's shape. The result has x's type. */
WF_API wf_node *wf_layer_norm(wf_node *x, wf_node *weight, wf_node *bias, int32_t axis, double epsilon);
WF_API wf_node *wf_rms_norm(wf_node *x, wf_node *weight, int32_t axis, double epsilon);

#ifdef __cplusplus
}
#endif
#endif
