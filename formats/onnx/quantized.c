/* Linear quantisation. Products of quantised operands are exact, in i32. */
#include "formats/onnx/step.h"

/* A scale or a zero point, shaped to meet x: it is for all of x, for each place on an axis, or for each
 * block. */
static wf_node *spread(wf_step *step, wf_node *parameter, wf_node *x) {
    int64_t block = wf_step_count(step, "block_size", 0, 0), given = wf_step_integer(step, "axis", 1);
    if (wf_node_size(parameter) == 1) return wf_reshape(parameter, 0, NULL);
    int32_t rank = wf_node_rank(x), axis = wf_step_axis(step, given, rank);
    if (!block) return wf_step_along(parameter, axis, rank);
    wf_node *at = wf_arange(step->graph, WF_I64, 0, wf_node_dim(x, axis), 1);
    return wf_take(parameter, wf_floor_div(at, wf_step_whole(step, block)), axis);
}

static wf_node *centred(wf_node *x, wf_node *zero) {
    return zero ? wf_sub(wf_cast(x, WF_I32), wf_cast(zero, WF_I32)) : wf_cast(x, WF_I32);
}

/* The cast saturates. */
static wf_node *to_levels(wf_node *scaled, wf_node *zero, wf_dtype dtype) {
    wf_node *rounded = wf_round(wf_step_widen(scaled));
    return wf_cast(zero ? wf_add(rounded, zero) : rounded, dtype);
}

static wf_node *quantize(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *scale = spread(step, wf_step_input(step, 1), x),
            *zero = wf_step_optional(step, 2);
    wf_dtype dtype = wf_step_dtype(step, "output_dtype", zero ? wf_node_dtype(zero) : WF_U8);
    wf_dtype precision = wf_step_dtype(step, "precision", wf_node_dtype(wf_step_input(step, 1)));
    wf_step_attribute(step, "saturate"); /* it applies only to f8 */
    return to_levels(wf_div(wf_cast(x, precision), wf_cast(scale, precision)),
                     zero ? spread(step, zero, x) : NULL, dtype);
}

static wf_node *dequantize(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *scale = wf_step_input(step, 1), *zero = wf_step_optional(step, 2);
    wf_node *y =
        wf_mul(centred(x, zero ? spread(step, zero, x) : NULL), wf_step_widen(spread(step, scale, x)));
    return wf_cast(y, wf_step_dtype(step, "output_dtype", wf_node_dtype(scale)));
}

static wf_node *quantize_dynamically(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *zero = wf_step_whole(step, 0);
    wf_node *low = wf_minimum(wf_min(x, 0, NULL, false), zero),
            *high = wf_maximum(wf_max(x, 0, NULL, false), zero);
    wf_node *scale = wf_where(wf_eq(high, low), wf_step_whole(step, 1),
                              wf_div(wf_sub(high, low), wf_step_whole(step, 255)));
    wf_node *level = to_levels(wf_div(wf_neg(low), scale), NULL, WF_U8);
    wf_step_output(step, 1, scale);
    wf_step_output(step, 2, level);
    return to_levels(wf_div(x, scale), level, WF_U8);
}

/* A vector of parameters for a product's left operand has one for each row. */
static wf_node *by_row(wf_node *parameter) {
    return wf_node_rank(parameter) == 1 && wf_node_size(parameter) > 1 ? wf_unsqueeze(parameter, 1)
                                                                       : parameter;
}

static wf_node *multiply(wf_node *a, wf_node *a_zero, wf_node *b, wf_node *b_zero) {
    return wf_matmul(centred(a, by_row(a_zero)), centred(b, b_zero));
}

static wf_node *convolve(wf_step *step, wf_node *x_zero, wf_node *weight, wf_node *weight_zero,
                         wf_node *bias) {
    int32_t rank = wf_step_shape(step, weight, 3).rank;
    return wf_step_convolve(step, centred(wf_step_input(step, 0), x_zero),
                            centred(weight, weight_zero ? wf_step_along(weight_zero, 0, rank) : NULL), NULL,
                            bias);
}

static wf_node *integer_matmul(wf_step *step) {
    return multiply(wf_step_input(step, 0), wf_step_optional(step, 2), wf_step_input(step, 1),
                    wf_step_optional(step, 3));
}

static wf_node *integer_conv(wf_step *step) {
    return convolve(step, wf_step_optional(step, 2), wf_step_input(step, 1), wf_step_optional(step, 3), NULL);
}

/* The operands of both QLinear operators. */
enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

static wf_node *requantize(wf_step *step, wf_node *sums, wf_node *x_scale, wf_node *weight_scale) {
    wf_node *zero = wf_step_input(step, Y_ZERO);
    wf_node *scale = wf_div(wf_mul(wf_step_widen(x_scale), weight_scale), wf_step_input(step, Y_SCALE));
    return to_levels(wf_mul(sums, scale), zero, wf_node_dtype(zero));
}

static wf_node *quantized_matmul(wf_step *step) {
    wf_node *sums = multiply(wf_step_input(step, X), wf_step_input(step, X_ZERO), wf_step_input(step, W),
                             wf_step_input(step, W_ZERO));
    return requantize(step, sums, by_row(wf_step_input(step, X_SCALE)), wf_step_input(step, W_SCALE));
}

static wf_node *quantized_conv(wf_step *step) {
    wf_node *sums = convolve(step, wf_step_input(step, X_ZERO), wf_step_input(step, W),
                             wf_step_input(step, W_ZERO), wf_step_optional(step, BIAS));
    wf_node *weight_scale = wf_step_along(wf_step_input(step, W_SCALE), 1, wf_step_shape(step, sums, 3).rank);
    return requantize(step, sums, wf_step_input(step, X_SCALE), weight_scale);
}

const wf_onnx_mapping wf_onnx_quantized[] = {
    {"ConvInteger", .map = integer_conv},
    {"DequantizeLinear", .map = dequantize},
    {"DynamicQuantizeLinear", .map = quantize_dynamically},
    {"MatMulInteger", .map = integer_matmul},
    {"QLinearConv", .map = quantized_conv},
    {"QLinearMatMul", .map = quantized_matmul},
    {"QuantizeLinear", .map = quantize},
    {0},
};
