/* Gradients where finite differences cannot judge: kinks, zeros, the API, and the size of the graph. */
#include "tests/support/building.h"

BUILDING_SUITE(grad);

#define VARIABLE(...) wf_variable(VECTOR(WF_F64, __VA_ARGS__))

static wf_node *slope(wf_node *y, wf_node *x) {
    wf_node *gradient;
    wf_vjp(1, &y, NULL, 1, &x, &gradient);
    return gradient;
}

Test(grad, zero_cotangents_stay_zero_and_still_differentiate) {
    wf_node *x = VARIABLE(0, 4);
    EXPECT_VALUES(slope(wf_where(wf_gt(x, REAL(0)), wf_div(wf_log(x), wf_sqrt(x)), REAL(0)), x), 0,
                  0.125 - log(4) / 16);
    EXPECT_VALUES(slope(wf_norm(wf_slice(x, 0, 0, 1, 1), ALL_AXES, 2), x), 0, 0);
    x = VARIABLE(1);
    EXPECT_VALUES(slope(slope(wf_square(wf_sub(wf_square(x), REAL(1))), x), x), 8);
}

Test(grad, kinks_and_ties) {
    wf_node *x = VARIABLE(0, 3, 3, -1);
    EXPECT_VALUES(slope(wf_max(x, ALL_AXES), x), 0, 0.5, 0.5, 0);
    EXPECT_VALUES(slope(wf_maximum(x, REAL(0)), x), 0.5, 1, 1, 0);
    EXPECT_VALUES(slope(wf_relu(x), x), 0, 1, 1, 0);
    EXPECT_VALUES(slope(wf_abs(x), x), 0, 1, 1, -1);
    EXPECT_VALUES(slope(wf_sign(x), x), 0, 0, 0, 0);
    EXPECT_NEAR(slope(wf_prod(x, ALL_AXES), x), 1e-15, -9, 0, 0, 0);
    EXPECT_NEAR(slope(wf_cumprod(x, 0), x), 1e-15, 4, 0, 0, 0);
    EXPECT_VALUES(slope(wf_pow(VECTOR(WF_F64, 0, 0, 1, 1), x), x), 0, 0, 0, 0);
    EXPECT_NEAR(slope(wf_pow(x, VECTOR(WF_F64, 0, 1, 1, 1)), x), 1e-15, 0, 1, 1, 1);
}

Test(grad, activations_at_their_limits) {
    wf_node *x = VARIABLE(-INFINITY, -1e200, 0, 1e200, INFINITY);
    wf_node *(*const ramps[])(wf_node *) = {wf_silu, wf_softplus, wf_gelu, wf_gelu_tanh};
    for (int i = 0; i < WF_COUNT(ramps); i++) EXPECT_VALUES(slope(ramps[i](x), x), 0, 0, 0.5, 1, 1);
    EXPECT_VALUES(slope(wf_sigmoid(x), x), 0, 0, 0.25, 0, 0);
}

Test(grad, attention_ignores_what_lies_past_the_length) {
    wf_node *q = wf_variable(COUNTING(WF_F64, 1, 1)),
            *cache = wf_variable(wf_unsqueeze(VECTOR(WF_F64, 1, 3, NAN), 1));
    wf_node *y = wf_attention(q, cache, cache, NULL, NULL, INTEGER(2), 0, false);
    EXPECT_NEAR(slope(y, q), 1e-15, 1);
    EXPECT_NEAR(slope(y, cache), 1e-15, 0.5, 0.5, 0);
}

static wf_status clip_cotangent(void *limit, wf_node *cotangent, wf_node **gradients) {
    gradients[0] = wf_minimum(cotangent, limit);
    return gradients[0] ? WF_OK : WF_ERROR_ARGUMENT;
}

Test(grad, roots_variables_and_rules) {
    wf_node *x = VARIABLE(1, 2), *unused = VARIABLE(1, 2), *twice = wf_variable(wf_add(x, x)), *gradients[3];
    cr_assert_eq(wf_vjp(NODES(wf_square(twice), x), WF_NODES(VECTOR(WF_F64, 1, 10), REAL(3)),
                        NODES(x, unused, twice), gradients),
                 WF_OK);
    EXPECT_VALUES(wf_concat(3, gradients, 0), 11, 163, 0, 0, 4, 80);
    EXPECT_VALUES(slope(wf_mul(x, wf_stop_gradient(x)), x), 1, 2);
    EXPECT_VALUES(slope(wf_square(wf_custom_gradient(x, 1, &x, clip_cotangent, REAL(3))), x), 2, 3);
    EXPECT_REFUSED(slope(wf_custom_gradient(x, 1, &x, clip_cotangent, COUNTING(WF_F64, 5)), x),
                   "gradient of custom_gradient");

    wf_node *weak = wf_variable(REAL(3)), *half = INPUT(WF_BF16, 2);
    EXPECT_VALUES(slope(wf_square(weak), weak), 6);
    EXPECT_TYPE(slope(wf_mul(half, INPUT(WF_F32, 3, 2)), half), "bf16[2]");
    EXPECT_FAILED(wf_grad(x, 1, &x, gradients), "must be one element");
    cr_expect_null(gradients[0]);
    EXPECT_REFUSED(slope(x, wf_flip(x, 0)), "neither an input nor");
    EXPECT_REFUSED(slope(x, INPUT(WF_I32, 2)), "only floats have gradients");
}

Test(grad, sibling_slices_become_one_concat) {
    wf_node *x = INPUT(WF_F32, 4, 9);
    wf_output(
        built, "dx",
        slope(wf_fma(wf_slice(x, 1, 6, 9, 1), wf_slice(x, 1, 0, 3, 1), wf_exp(wf_slice(x, 1, 3, 6, 1))), x));
    cr_expect_eq(count_needed(WF_OP_CONCAT), 1);
    cr_expect_eq(count_needed(WF_OP_PAD) + count_needed(WF_OP_ADD), 0);
}

Test(grad, a_transposed_operand_gets_no_trailing_transpose) {
    wf_node *q = INPUT(WF_F32, 2, 3, 4, 5), *k = INPUT(WF_F32, 2, 3, 6, 5);
    wf_node *gradient = slope(wf_exp(wf_matmul(q, wf_transpose(k, 2, 3))), k);
    cr_expect(gradient->op == WF_OP_RESHAPE && gradient->operands[0]->op == WF_OP_MATMUL);
}

static int reductions_in_gradient(wf_node *(*layer)(wf_node *)) {
    stop_building();
    start_building();
    wf_node *x = INPUT(WF_BF16, 4, 8), *y = layer(x), *gradient;
    wf_vjp(1, &y, WF_NODES(unnamed_input(WF_BF16, wf_node_rank(y), wf_node_shape(y))), 1, &x, &gradient);
    wf_output(built, "dx", gradient);
    cr_expect_eq(count_needed(WF_OP_MARK) + count_needed(WF_OP_SCATTER), 0);
    return count_needed(WF_OP_REDUCE);
}

static wf_node *softmax(wf_node *x) { return wf_softmax(x, 1); }
static wf_node *layer_norm(wf_node *x) { return wf_layer_norm(x, NULL, NULL, 1, 1e-5); }
static wf_node *cross_entropy(wf_node *x) {
    return wf_cross_entropy(x, INPUT(WF_I64, 4), WF_IGNORE_NONE, WF_REDUCTION_MEAN);
}

/* Two of each count are the forward pass's own. */
Test(grad, composites_have_their_textbook_gradients) {
    cr_expect_eq(reductions_in_gradient(softmax), 3);
    cr_expect_eq(reductions_in_gradient(layer_norm), 4);
    cr_expect_eq(reductions_in_gradient(cross_entropy), 2);
}

Test(grad, shared_values_keep_the_graph_linear) {
    wf_node *x = INPUT(WF_F32, 2), *a = x, *b = wf_exp(x);
    for (int i = 0; i < 1000; i++) {
        wf_node *sum = wf_add(a, b);
        b = wf_mul(a, b);
        a = sum;
    }
    cr_assert(slope(a, x));
    cr_expect_lt(built->nodes.count, 8 * 1000);
}
