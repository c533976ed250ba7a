/* What the reductions, the indexed ops and the random ops mean. */
#include "tests/support/building.h"

BUILDING_SUITE(folds);

Test(folds, reductions) {
    wf_node *x = COUNTING(WF_I8, 2, 3), *empty = wf_full(built, WF_F32, DIMS(2, 0), 1);
    EXPECT_TYPE(wf_sum(x, AXES(-1), true), "i64[2, 1]");
    EXPECT_TYPE(wf_mean(x, ALL_AXES), "f32[]");
    EXPECT_TYPE(wf_cumsum(COUNTING(WF_U8, 2), 0), "u64[2]");
    EXPECT_TYPE(wf_var(COUNTING(WF_BF16, 2, 3), AXES(0), false, 0), "bf16[3]");
    EXPECT_VALUES(wf_prod(x, AXES(1), false), 0, 60);
    EXPECT_VALUES(wf_cumsum(x, 0), 0, 1, 2, 3, 5, 7);
    EXPECT_VALUES(wf_var(x, ALL_AXES, 1), 3.5);
    EXPECT_VALUES(wf_all(x, AXES(1), false), 0, 1);
    EXPECT_VALUES(wf_max(VECTOR(WF_F32, 1, NAN, 2), ALL_AXES), NAN);
    EXPECT_VALUES(wf_sum(wf_full(built, WF_I32, DIMS(5, 7), -3), ALL_AXES), -105);

    EXPECT_VALUES(wf_prod(empty, AXES(1), false), 1, 1);
    EXPECT_VALUES(wf_mean(empty, ALL_AXES), NAN);
    EXPECT_VALUES(wf_logsumexp(empty, ALL_AXES), -INFINITY);
    EXPECT_VALUES(wf_stack(NODES(wf_any(empty, ALL_AXES), wf_all(empty, ALL_AXES)), 0), 0, 1);
    EXPECT_TYPE(wf_softmax(empty, 1), "f32[2, 0]");
    EXPECT_REFUSED(wf_argmax(empty, 1, false), "empty axis");
    EXPECT_REFUSED(wf_sum(x, AXES(2), false), "axis 2 is out of range");
}

Test(folds, norms) {
    wf_node *x = VECTOR(WF_F64, 3, 0, -4);
    const double cases[][2] = {{0, 2}, {1, 7}, {2, 5}, {3, cbrt(91)}, {INFINITY, 4}, {-INFINITY, 0}};
    for (int i = 0; i < WF_COUNT(cases); i++)
        EXPECT_NEAR(wf_norm(x, ALL_AXES, cases[i][0]), 1e-14, cases[i][1]);
    EXPECT_NEAR(wf_softmax(VECTOR(WF_F64, 1000, -INFINITY, 1000 + log(3)), 0), 1e-12, 0.25, 0, 0.75);
    EXPECT_NEAR(wf_log_softmax(VECTOR(WF_F64, 0, -1000), 0), 1e-12, 0, -1000);
    EXPECT_NEAR(wf_layer_norm(VECTOR(WF_F32, 1e6, 1e6 + 2), REAL(2), REAL(1), 0, 3), 1e-6, 0, 2);
    EXPECT_NEAR(wf_rms_norm(VECTOR(WF_F64, 1, 7), NULL, 0, 0), 1e-15, 0.2, 1.4);
}

Test(folds, order) {
    for (wf_dtype dtype = WF_F16; dtype <= WF_F64; dtype++) {
        wf_node *x = VECTOR(dtype, 0, -NAN, -0.0, INFINITY, -2, NAN, -INFINITY, -1),
                *zeros = VECTOR(dtype, -0.0, 0, -0.0);
        EXPECT_VALUES(wf_argsort(x, 0, false), 6, 4, 7, 0, 2, 3, 1, 5);
        EXPECT_VALUES(wf_argsort(x, 0, true), 1, 5, 3, 0, 2, 7, 4, 6);
        EXPECT_VALUES(wf_top_k(x, 2, 0, false), -INFINITY, -2);
        EXPECT_VALUES(
            wf_stack(NODES(wf_argmax(x, 0, false), wf_argmin(x, 0, false), wf_argmax(zeros, 0, false)), 0), 1,
            1, 0);
    }
    for (wf_dtype dtype = WF_I8; dtype <= WF_I64; dtype++) {
        wf_node *x = wf_reshape(VECTOR(dtype, 5, -INFINITY, INFINITY, -1, INFINITY, -INFINITY), DIMS(3, 2));
        EXPECT_VALUES(wf_argmax(x, 0, false), 1, 1);
        EXPECT_VALUES(wf_argmin(x, 0, false), 0, 0);
        EXPECT_VALUES(wf_argsort(x, 0, false), 0, 0, 1, 2, 2, 1);
    }
    EXPECT_VALUES(wf_sort(VECTOR(WF_BOOL, 0, 1, 0), 0, true), 1, 0, 0);
    EXPECT_REFUSED(wf_top_k(COUNTING(WF_F32, 2), 3, 0, true), "does not have 3 elements");
}

Test(folds, indexing) {
    wf_node *x = COUNTING(WF_F32, 2, 3), *column = wf_reshape(VECTOR(WF_I8, 2, -3), DIMS(2, 1));
    EXPECT_TYPE(wf_take(x, column, 1), "f32[2, 2, 1]");
    EXPECT_VALUES(wf_take(x, column, 1), 2, 0, 5, 3);
    EXPECT_VALUES(wf_take_along_axis(x, column, 1), 2, 3);
    EXPECT_VALUES(wf_scatter(x, VECTOR(WF_I32, 1, -2), VECTOR(WF_F32, 8, 9), 1), 0, 9, 2, 3, 9, 5);
    EXPECT_VALUES(wf_scatter_add(x, VECTOR(WF_I32, 1, 1), REAL(10), 0), 0, 1, 2, 23, 24, 25);
    EXPECT_VALUES(wf_scatter_along_axis(x, column, REAL(-1), 1), 0, 1, -1, -1, 4, 5);
    EXPECT_VALUES(wf_one_hot(VECTOR(WF_I32, 1, -1, 2), 2, WF_U8), 0, 1, 0, 0, 0, 0);
    EXPECT_VALUES(wf_slice_at(x, INTEGER(-2), 2, 1), 1, 2, 4, 5);
    EXPECT_VALUES(wf_replace_slice_at(x, INTEGER(1), COUNTING(WF_F32, 1, 2), 1), 0, 0, 1, 3, 0, 1);
    EXPECT_REFUSED(wf_take(x, x, 0), "needs an integer type");
    EXPECT_REFUSED(wf_take(INPUT(WF_F32, 0), column, 0), "no index is in range");
}

Test(folds, indices_out_of_range) {
    wf_node *x = VECTOR(WF_F32, 1, 2, 3), *pair = VECTOR(WF_F32, 8, 9);
    wf_node *taken = wf_take(x, VECTOR(WF_U64, 1, 3, 0x1p64), 0),
            *late = wf_replace_slice_at(x, INTEGER(2), pair, 0);
    EXPECT_VALUES(taken, 2, 0, 0);
    EXPECT_VALUES(late, 1, 2, 3);
    EXPECT_VALUES(wf_slice_at(x, INTEGER(-4), 2, 0), 0, 0);
    cr_expect_str_eq(fault_of(taken), "take");
    cr_expect_str_eq(fault_of(late), "replace_slice_at");
    cr_expect_str_eq(fault_of(wf_take(x, INTEGER(-3), 0)), "");
}

Test(folds, distinct_only_when_proved) {
    wf_node *x = INPUT(WF_F32, 3, 8), *rows = INPUT(WF_F32, 3, 2), *offset = INPUT(WF_I32, 1);
    cr_expect(wf_scatter(x, offset, REAL(0), 1)->as.scatter.distinct);
    cr_expect(wf_replace_slice_at(x, offset, rows, 1)->as.scatter.distinct);
    cr_expect_not(wf_scatter(x, INPUT(WF_I64, 2), rows, 1)->as.scatter.distinct);
    cr_expect_not(wf_scatter(x, wf_add(COUNTING(WF_I64, 2), INPUT(WF_I64, 2)), rows, 1)->as.scatter.distinct);
    cr_expect_not(wf_scatter(x, wf_arange(built, WF_I64, -8, 1, 1), REAL(0), 1)->as.scatter.distinct);
}

enum { SAMPLES = 4000 };

/* Draws from a fixed seed, and checks the first two moments to five standard errors. */
static void expect_moments(const char *source, wf_node *draws, double mean, double variance, double low,
                           double high) {
    wf_node *wide = wf_cast(draws, WF_F64);
    wf_node *parts[] = {wf_mean(wide, ALL_AXES), wf_var(wide, ALL_AXES, 0), wf_min(wide, ALL_AXES),
                        wf_max(wide, ALL_AXES)};
    wf_output(built, "moments", wf_stack(4, parts, 0));
    double found[4];
    run_built((void *[]){(uint64_t[]){7, 0}}, (void *[]){found});
    cr_expect(fabs(found[0] - mean) < 5 * sqrt(variance / SAMPLES), "%s has mean %g", source, found[0]);
    cr_expect(fabs(found[1] / variance - 1) < 5 * sqrt(2.0 / SAMPLES), "%s has variance %g", source,
              found[1]);
    cr_expect(found[2] >= low && found[3] < high, "%s spans %g to %g", source, found[2], found[3]);
    stop_building();
    start_building();
}

#define STATE wf_random_state(built, "state")
#define EXPECT_MOMENTS(draws, ...) expect_moments(#draws, draws, __VA_ARGS__)

Test(folds, distributions) {
    for (wf_dtype dtype = WF_F16; dtype <= WF_F64; dtype++) {
        EXPECT_MOMENTS(wf_uniform(STATE, dtype, DIMS(SAMPLES)), 0.5, 1.0 / 12, 0, 1);
        EXPECT_MOMENTS(wf_normal(STATE, dtype, DIMS(SAMPLES)), 0, 1, -6, 6);
    }
    EXPECT_MOMENTS(wf_integers(STATE, WF_I8, DIMS(SAMPLES), -128, 128), -0.5, 65535.0 / 12, -128, 128);
    EXPECT_MOMENTS(wf_integers(STATE, WF_U8, DIMS(SAMPLES), 1, 7), 3.5, 35.0 / 12, 1, 7);
    EXPECT_MOMENTS(wf_integers(STATE, WF_I64, DIMS(SAMPLES), INT64_MIN, INT64_MAX / 2), -0x1p61, 0x9p124 / 12,
                   -0x1p63, 0x1p62);
    EXPECT_MOMENTS(wf_dropout(STATE, wf_full(built, WF_F32, DIMS(SAMPLES), 3), REAL(0.25)), 3, 3, 0, 4.001);
    EXPECT_MOMENTS(
        wf_categorical(STATE, wf_broadcast(wf_log(VECTOR(WF_F32, 1, 2, 1, 0)), DIMS(SAMPLES, 4)), 1), 1, 0.5,
        0, 3);
    EXPECT_MOMENTS(wf_glorot_uniform(STATE, WF_F32, DIMS(SAMPLES), 2, 4), 0, 1.0 / 3, -1, 1);
    EXPECT_MOMENTS(wf_he_normal(STATE, WF_F32, DIMS(SAMPLES), 8), 0, 0.25, -3, 3);
    EXPECT_REFUSED(wf_integers(STATE, WF_U8, DIMS(1), 0, 257), "256 does not fit in u8");
    EXPECT_REFUSED(wf_uniform(INPUT(WF_U64, 3), WF_F32, DIMS(1)), "random state must be");
}

Test(folds, each_draw_and_each_run_has_its_own_stream) {
    wf_node *state = STATE, *first = wf_uniform(state, WF_F64, DIMS(2));
    wf_output(built, "draws", wf_concat(NODES(first, wf_uniform(state, WF_F64, DIMS(2))), 0));
    uint64_t seeded[2] = {0, 0};
    double draws[8];
    for (int run = 0; run < 2; run++) run_built((void *[]){seeded}, (void *[]){draws + 4 * run});
    cr_expect_arr_eq(seeded, ((uint64_t[]){0, 2}), sizeof seeded);
    cr_expect_eq(draws[0], (double)(UINT64_C(0xe169c58d6627e8d5) >> 11) * 0x1p-53);
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < i; j++) cr_expect_neq(draws[i], draws[j]);
}
