/* What the products and the layers mean, on cases small enough to work by hand. */
#include "tests/support/building.h"

BUILDING_SUITE(layers);

Test(layers, matmul) {
    wf_node *a = COUNTING(WF_I32, 2, 3), *v = VECTOR(WF_I32, 1, 0, -1);
    EXPECT_VALUES(wf_matmul(a, wf_transpose(a, 0, 1)), 5, 14, 14, 50);
    EXPECT_TYPE(wf_matmul(a, v), "i32[2]");
    EXPECT_TYPE(wf_matmul(v, v), "i32[]");
    EXPECT_TYPE(wf_matmul(v, INPUT(WF_F16, 5, 3, 4)), "f16[5, 4]");
    EXPECT_TYPE(wf_matmul(INPUT(WF_F32, 7, 1, 2, 3), INPUT(WF_F32, 5, 3, 4)), "f32[7, 5, 2, 4]");
    EXPECT_VALUES(wf_matmul(INPUT(WF_F32, 1, 0), INPUT(WF_F32, 0, 2)), 0, 0);
    EXPECT_REFUSED(wf_matmul(a, a), "matmul(i32[2, 3], i32[2, 3]): the inner lengths 3 and 2 differ");
    EXPECT_TYPE(wf_matmul(INPUT(WF_F32, 5, 2, 3), INPUT(WF_F32, 3, 4))->operands[0], "f32[1, 10, 4]");
}

Test(layers, einsum) {
    wf_node *square = COUNTING(WF_I32, 2, 2), *v = VECTOR(WF_I32, 1, 10);
    EXPECT_VALUES(wf_einsum("ii", NODES(square)), 3);
    EXPECT_VALUES(wf_einsum("ji", NODES(square)), 0, 2, 1, 3);
    EXPECT_VALUES(wf_einsum("iji->ji", NODES(COUNTING(WF_I32, 2, 2, 2))), 0, 5, 2, 7);
    EXPECT_VALUES(wf_einsum("i, ij, j ->", NODES(v, square, v)), 330);
    EXPECT_VALUES(wf_einsum("...i,...i->...", NODES(square, v)), 10, 32);
    EXPECT_VALUES(wf_einsum("ij,ij->j", NODES(square, wf_unsqueeze(v, 1))), 20, 31);
    EXPECT_REFUSED(wf_einsum("i", NODES(square)), "operand 0 has 1 subscripts");
    EXPECT_REFUSED(wf_einsum("i->j", NODES(v)), "no operand has");
    EXPECT_REFUSED(wf_einsum("i->ii", NODES(v)), "repeats");
    EXPECT_REFUSED(wf_einsum("i", NODES(v, v)), "fewer terms");
    EXPECT_REFUSED(wf_einsum("i,i", NODES(v)), "more terms");
    EXPECT_REFUSED(wf_einsum("i-", NODES(v)), "no sense at \"-\"");
    EXPECT_REFUSED(wf_einsum("i,i", NODES(v, COUNTING(WF_I32, 3))), "should have length 2");
}

Test(layers, convolutions) {
    wf_node *signal = COUNTING(WF_F32, 1, 1, 5), *taps = wf_reshape(VECTOR(WF_F32, 1, 10), DIMS(1, 1, 2));
    EXPECT_VALUES(wf_conv(signal, taps, VECTOR(WF_F32, 0.5), 1, SIZES(2), SIZES(1, 2), SIZES(2), 1), 10.5,
                  31.5, 3.5);
    EXPECT_VALUES(
        wf_conv_transpose(COUNTING(WF_F32, 1, 1, 3), taps, NULL, 1, SIZES(2), SIZES(1, 0), NULL, 1, SIZES(1)),
        0, 1, 10, 2, 20, 0);
    EXPECT_VALUES(wf_conv(COUNTING(WF_F32, 1, 2, 2), COUNTING(WF_F32, 2, 1, 2), NULL, 1, NULL, NULL, NULL, 2),
                  1, 13);
    EXPECT_VALUES(wf_conv2d(COUNTING(WF_F32, 1, 1, 2, 3), COUNTING(WF_F32, 2, 1, 2, 2), NULL, 1, 0), 19, 25,
                  51, 73);
    EXPECT_REFUSED(wf_conv(signal, COUNTING(WF_F32, 1, 2, 2), NULL, 1, NULL, NULL, NULL, 1),
                   "not for 1 input channels");
    EXPECT_REFUSED(wf_conv(signal, taps, NULL, 1, SIZES(0), NULL, NULL, 1), "0 is no valid stride");
    EXPECT_REFUSED(wf_conv(signal, taps, NULL, 1, NULL, NULL, SIZES(5), 1), "exceeds the length 5");
}

Test(layers, pools_and_resizes) {
    wf_node *x = wf_reshape(VECTOR(WF_F32, -2, -4, -8), DIMS(1, 1, 3)), *line = VECTOR(WF_F32, 0, 4);
    EXPECT_VALUES(wf_max_pool(x, 1, SIZES(2), NULL, SIZES(1, 0), NULL), -2, -4);
    EXPECT_VALUES(wf_avg_pool(x, 1, SIZES(2), NULL, SIZES(1, 0), true), -1, -6);
    EXPECT_VALUES(wf_avg_pool(x, 1, SIZES(2), NULL, SIZES(1, 0), false), -2, -6);
    EXPECT_VALUES(wf_max_pool2d(COUNTING(WF_U8, 1, 1, 3, 4), 2), 5, 7);
    EXPECT_VALUES(wf_resize(line, DIMS(4), WF_RESIZE_NEAREST), 0, 0, 4, 4);
    EXPECT_VALUES(wf_resize(line, DIMS(3), WF_RESIZE_NEAREST), 0, 0, 4);
    EXPECT_VALUES(wf_resize(line, DIMS(4), WF_RESIZE_LINEAR), 0, 1, 3, 4);
    EXPECT_VALUES(wf_resize(line, DIMS(5), WF_RESIZE_LINEAR_CORNERS), 0, 1, 2, 3, 4);
}

Test(layers, channel_norms) {
    wf_node *x = COUNTING(WF_F64, 2, 2), *pair = VECTOR(WF_F64, 1, 4);
    EXPECT_VALUES(wf_batch_norm(x, pair, NULL, pair, pair, 0), -1, -6, 1, -2);
    EXPECT_VALUES(wf_group_norm(x, NULL, pair, 1, 0), 0, 5, 0, 5);
    EXPECT_REFUSED(wf_group_norm(x, NULL, NULL, 3, 0), "do not make 3 groups");

    wf_node *mean = INPUT(WF_F64, 2), *variance = INPUT(WF_F64, 2);
    wf_output(built, "y", wf_batch_norm_train(x, NULL, NULL, mean, variance, 0.25, 0));
    double means[] = {0, 4}, variances[] = {1, 2}, y[4];
    run_built((void *[]){means, variances}, (void *[]){y});
    cr_expect_arr_eq(y, ((double[]){-1, -1, 1, 1}), sizeof y);
    cr_expect_arr_eq(means, ((double[]){0.25, 3.5}), sizeof means);
    cr_expect_arr_eq(variances, ((double[]){1.25, 2}), sizeof variances);
}

/* With equal scores, each query gives the mean of the values that it sees. */
Test(layers, attention) {
    wf_node *q = wf_full(built, WF_F64, DIMS(2, 1), 0), *k = COUNTING(WF_F64, 4, 1);
    wf_node *v = wf_unsqueeze(VECTOR(WF_F64, 2, 4, 12, NAN), 1), *three = INTEGER(3);
    EXPECT_NEAR(wf_attention(q, k, v, NULL, NULL, three, 0, false), 1e-15, 6, 6);
    EXPECT_NEAR(wf_attention(q, k, v, NULL, NULL, NULL, 0, true), 1e-15, 2, 3);
    EXPECT_NEAR(wf_attention(q, k, v, NULL, INTEGER(2), three, 0, true), 1e-15, 6, 6);
    EXPECT_NEAR(wf_attention(q, k, v, VECTOR(WF_BOOL, 0, 1, 1, 0), NULL, NULL, 0, true), 1e-15, 0, 4);
    EXPECT_NEAR(wf_attention(wf_add(q, REAL(1)), k, v, NULL, NULL, INTEGER(2), log(3), false), 1e-15, 3.5,
                3.5);

    wf_node *shared = COUNTING(WF_F64, 2, 1, 1);
    EXPECT_VALUES(wf_attention(COUNTING(WF_F64, 4, 1, 1), shared, shared, NULL, NULL, NULL, 0, false), 0, 0,
                  1, 1);
    EXPECT_REFUSED(wf_attention(COUNTING(WF_F64, 3, 1, 1), shared, shared, NULL, NULL, NULL, 0, false),
                   "3 heads cannot share 2");
}
