/* Softmax and the normalisation layers. Each computes in at least f32, rounds once, and carries its
 * textbook gradient, whose reductions are siblings and not a chain. */
#include <inttypes.h>
#include <weft/layers.h>

#include "graph/reduction.h"

static uint32_t axes_of(const wf_node *mark) { return (uint32_t)mark->as.mark.tag; }

static wf_node *spread_total(wf_node *x, const wf_node *mark) {
    return wf_spread(wf_total(x, axes_of(mark)), &mark->shape, axes_of(mark));
}

static void derive_softmax(wf_node *y, wf_node *g, wf_node **gradients) {
    gradients[0] = wf_chain(wf_sub(g, spread_total(wf_chain(g, y), y)), y);
}

wf_node *wf_softmax(wf_node *x, int32_t axis) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    wf_node *wide = wf_widen(x);
    wf_exponentials steps = wf_exponentiate(wide, 1u << axis, false);
    wf_node *y = wf_mul(steps.each, wf_spread(wf_reciprocal(steps.total), &x->shape, 1u << axis));
    return wf_narrow(wf_make_mark(y, derive_softmax, 1 << axis, 1, &wide), x);
}

static void derive_log_softmax(wf_node *y, wf_node *g, wf_node **gradients) {
    gradients[0] = wf_sub(g, wf_chain(spread_total(g, y), wf_exp(y)));
}

wf_node *wf_log_softmax(wf_node *x, int32_t axis) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    wf_node *wide = wf_widen(x);
    wf_exponentials steps = wf_exponentiate(wide, 1u << axis, false);
    wf_node *y = wf_sub(steps.shifted, wf_spread(wf_log(steps.total), &x->shape, 1u << axis));
    return wf_narrow(wf_make_mark(y, derive_log_softmax, 1 << axis, 1, &wide), x);
}

/* The gradient of a standardisation, given g less whatever centring takes from it. */
static wf_node *standardized_gradient(wf_node *y, wf_node *g, wf_node *centred) {
    wf_node *along = wf_spread(wf_average(wf_chain(g, y), axes_of(y)), &y->shape, axes_of(y));
    return wf_chain(wf_sub(centred, wf_chain(along, y)), y->operands[2]);
}

static void derive_scaled(wf_node *y, wf_node *g, wf_node **gradients) {
    gradients[0] = standardized_gradient(y, g, g);
}

static void derive_centred(wf_node *y, wf_node *g, wf_node **gradients) {
    gradients[0] = standardized_gradient(y, g, wf_deviation(g, axes_of(y)));
}

static wf_node *inverse_spread(wf_node *variance, double epsilon) {
    if (variance && !(epsilon >= 0)) return wf_refuse(variance->graph, "epsilon must be zero or more");
    return wf_rsqrt(wf_plus(variance, epsilon));
}

/* Wide x over its root mean square; if `centre`, less its mean first. */
static wf_node *standardize(wf_node *x, uint32_t axes, double epsilon, bool centre) {
    if (!x) return NULL;
    wf_node *centred = centre ? wf_deviation(x, axes) : x;
    wf_node *scale =
        wf_spread(inverse_spread(wf_average(wf_square(centred), axes), epsilon), &x->shape, axes);
    return wf_make_mark(wf_mul(centred, scale), centre ? derive_centred : derive_scaled, axes, 2,
                        WF_NODES(x, scale));
}

/* A parameter in the type and shape of `y`. One per channel is of rank 1; others broadcast. */
static wf_node *parameter_for(const wf_node *y, wf_node *parameter, bool per_channel) {
    if (!y || !parameter) return NULL;
    if (!per_channel) return wf_conform(parameter, y->dtype, &y->shape);
    if (!wf_shape_equal(&parameter->shape, WF_SHAPE(y->shape.dims[1])))
        return wf_refuse(y->graph, "%s is not one value for each of %" PRId64 " channels",
                         wf_node_label(parameter).text, y->shape.dims[1]);
    return wf_spread(wf_cast(parameter, y->dtype), &y->shape, ~2u);
}

static wf_node *scale_and_shift(wf_node *y, wf_node *weight, wf_node *bias, bool per_channel) {
    wf_node *scale = parameter_for(y, weight, per_channel), *shift = parameter_for(y, bias, per_channel);
    if (weight && bias) return wf_fma(y, scale, shift);
    return weight ? wf_mul(y, scale) : bias ? wf_add(y, shift) : y;
}

static bool check_parameters(wf_graph *graph, wf_node *first, wf_node *second) {
    return graph && wf_check_optional(graph, first) && wf_check_optional(graph, second);
}

wf_node *wf_layer_norm(wf_node *x, wf_node *weight, wf_node *bias, int32_t axis, double epsilon) {
    WF_CALL(x);
    if (!check_parameters(graph, weight, bias) || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    wf_node *y = standardize(wf_widen(x), wf_axis_range(axis, x->shape.rank), epsilon, true);
    return wf_narrow(scale_and_shift(y, weight, bias, false), x);
}

wf_node *wf_rms_norm(wf_node *x, wf_node *weight, int32_t axis, double epsilon) {
    WF_CALL(x);
    if (!graph || !wf_check_optional(graph, weight) || !wf_read_axis(graph, &axis, x->shape.rank))
        return NULL;
    wf_node *y = standardize(wf_widen(x), wf_axis_range(axis, x->shape.rank), epsilon, false);
    return wf_narrow(scale_and_shift(y, weight, NULL, false), x);
}

static bool has_channels(const wf_node *x) {
    return x->shape.rank >= 2 || wf_refuse(x->graph, "needs a batch axis and a channel axis");
}

wf_node *wf_batch_norm(wf_node *x, wf_node *weight, wf_node *bias, wf_node *mean, wf_node *variance,
                       double epsilon) {
    WF_CALL(x, mean, variance);
    if (!check_parameters(graph, weight, bias) || !has_channels(x)) return NULL;
    wf_node *wide = wf_widen(x), *scale = inverse_spread(wf_cast(variance, wf_node_dtype(wide)), epsilon);
    wf_node *y = wf_mul(wf_sub(wide, parameter_for(wide, mean, true)), parameter_for(wide, scale, true));
    return wf_narrow(scale_and_shift(y, weight, bias, true), x);
}

static bool track(wf_node *running, wf_node *current, double momentum) {
    if (!current || !wf_check_dtype(running->graph, running->dtype, WF_KIND_FLOAT)) return false;
    if (!wf_shape_equal(&running->shape, &current->shape))
        return wf_refuse(running->graph, "%s is not one value for each channel", wf_node_label(running).text);
    wf_node *next = wf_add(wf_times(wf_widen(running), 1 - momentum), wf_times(current, momentum));
    return wf_assign(running, wf_narrow(next, running)) == WF_OK;
}

wf_node *wf_batch_norm_train(wf_node *x, wf_node *weight, wf_node *bias, wf_node *mean, wf_node *variance,
                             double momentum, double epsilon) {
    WF_CALL(x);
    if (!check_parameters(graph, weight, bias) || !check_parameters(graph, mean, variance) ||
        !has_channels(x))
        return NULL;
    uint32_t axes = wf_axis_range(0, x->shape.rank) & ~2u;
    int64_t count = wf_shape_extent(&x->shape, axes);
    if (count < 2) return wf_refuse(graph, "needs at least two values for each channel");
    if (!(momentum >= 0 && momentum <= 1)) return wf_refuse(graph, "the momentum must be between 0 and 1");

    wf_node *wide = wf_widen(x),
            *y = scale_and_shift(standardize(wide, axes, epsilon, true), weight, bias, true);
    wf_node *unbiased = wf_div(wf_total(wf_square(wf_deviation(wide, axes)), axes), wf_whole(x, count - 1));
    if (!y || (mean && !track(mean, wf_average(wide, axes), momentum)) ||
        (variance && !track(variance, unbiased, momentum)))
        return NULL;
    return wf_narrow(y, x);
}

wf_node *wf_group_norm(wf_node *x, wf_node *weight, wf_node *bias, int64_t groups, double epsilon) {
    WF_CALL(x);
    if (!check_parameters(graph, weight, bias) || !has_channels(x)) return NULL;
    if (groups < 1 || x->shape.dims[1] % groups)
        return wf_refuse(graph, "the channels do not make %" PRId64 " groups", groups);
    wf_node *grouped = wf_reshape(
        wf_widen(x), 3, (int64_t[]){x->shape.dims[0], groups, wf_shape_extent(&x->shape, ~1u) / groups});
    wf_node *y = wf_make_reshape(standardize(grouped, 1u << 2, epsilon, true), &x->shape);
    return wf_narrow(scale_and_shift(y, weight, bias, true), x);
}
