/* More cases that engines get wrong: in reductions, gradients, random numbers, products and attention. */

#include "tests/support/trial.h"

#define ALL_AXES 0, NULL, false

DEVICE_TEST(pitfalls, reductions) {
    trial *t = trial_new(0);
    EXPECT_OUTPUT(t, wf_argmax(GIVEN(WF_F32, NAN, 4.6), 0, false), 0);
    EXPECT_OUTPUT(t, wf_logsumexp(GIVEN(WF_F32, INFINITY, 2, 3), ALL_AXES), INFINITY);
    EXPECT_OUTPUT(t, wf_logsumexp(GIVEN(WF_F32, -INFINITY, -INFINITY), ALL_AXES), -INFINITY);
    EXPECT_OUTPUT(t, wf_sum(trial_input(t, WF_F16, WHOLE(1, 1), DIMS(20000)), ALL_AXES), 20000);
    EXPECT_OUTPUT(t, wf_var(GIVEN(WF_F32, 1e6, 1e6 + 2), ALL_AXES, 0), 1);

    wf_node *empty = trial_input(t, WF_F32, WHOLE(1, 1), DIMS(3, 4, 0, 5));
    wf_node *still_empty = wf_sum(empty, AXES(1), false);
    cr_assert_str_eq(trial_type_of(t, still_empty), "f32[3, 0, 5]");
    trial_output(t, still_empty, EXACT, "a sum beside an empty axis");
    EXPECT_OUTPUT(t, wf_sum(empty, AXES(2), false), 0);
    cr_expect_null(wf_max(empty, AXES(2), false));
    wf_graph_clear_error(t->graph);
    trial_check(t, device);
}

/* Added one by one in f32, these would be off by tens of thousands of units in the last place. */
KERNEL_TEST(pitfalls, long_sums_do_not_drift) {
    trial *t = trial_new(0);
    wf_node *columns = trial_input(t, WF_F32, BETWEEN(0.1, 0.1), DIMS(1 << 18, 2));
    trial_output(t, wf_sum(columns, AXES(0), false), SUMMED(256, 0), "along a strided axis");
    trial_expect(t, NUMBERS(0.1f * 0x1p18));
    trial_output(t, wf_sum(columns, ALL_AXES), SUMMED(256, 0), "along all axes");
    trial_expect(t, NUMBERS(0.1f * 0x1p19));
    trial_check(t, device);
}

DEVICE_TEST(pitfalls, gradients) {
    trial *t = trial_new(0);
    wf_node *x = GIVEN(WF_F32, 3, 4, 0, 0), *gradient;
    wf_node *radius = wf_sqrt(wf_sum(wf_square(wf_reshape(x, DIMS(2, 2))), AXES(1), false));
    wf_grad(wf_sum(wf_where(wf_gt(radius, WEAK(0.5)), radius, WEAK(1)), ALL_AXES), 1, &x, &gradient);
    trial_output(t, gradient, ULPS(2), "through the branch not taken");
    trial_expect(t, NUMBERS(0.6, 0.8, 0, 0));

    wf_node *table = GIVEN(WF_F32, 9), *taken = wf_take(table, GIVEN(WF_I64, 0, 0), 0);
    wf_node *cotangent = GIVEN(WF_F32, 0.2, 0.3);
    wf_vjp(1, &taken, &cotangent, 1, &table, &gradient);
    EXPECT_OUTPUT(t, gradient, 0.5);
    trial_check(t, device);
}

DEVICE_TEST(pitfalls, dropout_changes_and_repeats) {
    enum { COUNT = 256, RUNS = 3 };
    wf_graph *graph = wf_graph_new();
    wf_node *ones = wf_full(graph, WF_F32, DIMS(COUNT), 1);
    wf_node *dropped = wf_dropout(wf_random_state(graph, "state"), ones, wf_scalar(graph, 0.5));
    wf_output(graph, "mask", wf_cast(dropped, WF_BOOL));
    wf_plan *plan = wf_compile(graph, device, NULL);
    cr_assert_not_null(plan, "%s", wf_last_error());

    uint8_t masks[2][RUNS][COUNT];
    for (int round = 0; round < 2; round++) {
        const uint64_t state[] = {42, 0};
        cr_assert_eq(wf_tensor_write(wf_plan_tensor(plan, "state"), state, sizeof state), WF_OK);
        for (int run = 0; run < RUNS; run++) {
            cr_assert_eq(wf_plan_run(plan), WF_OK);
            cr_assert_eq(wf_tensor_read(wf_plan_tensor(plan, "mask"), masks[round][run], COUNT), WF_OK);
        }
    }
    for (int run = 0; run < RUNS; run++) cr_expect_arr_neq(masks[0][run], masks[0][(run + 1) % RUNS], COUNT);
    cr_expect_arr_eq(masks[0], masks[1], sizeof masks[0]);
    wf_plan_free(plan);
    wf_graph_free(graph);
}

DEVICE_TEST(pitfalls, a_fully_masked_row_gives_zeros) {
    trial *t = trial_new(0);
    for (int64_t keys = 127; keys <= 128; keys++) {
        wf_node *q = trial_input(t, WF_F16, BETWEEN(-1, 1), DIMS(1, keys, 16));
        wf_node *seen = wf_unsqueeze(trial_input(t, WF_BOOL, WHOLE(0, 1), DIMS(keys)), 1);
        wf_node *mask = keys % 2 ? seen : wf_cast(wf_where(seen, WEAK(0), WEAK(-INFINITY)), WF_F16);
        wf_node *mixed = wf_attention(q, q, q, mask, NULL, NULL, 0, false);
        EXPECT_OUTPUT(t, wf_where(seen, WEAK(0), wf_abs(mixed)), 0);
    }
    trial_check(t, device);
}

/* Sums rows of ones, in a product that is large enough for a library to take it. */
static wf_plan *large_product(wf_device *device, int64_t size) {
    wf_graph *graph = wf_graph_new();
    wf_node *a = wf_input(graph, "a", WF_F32, DIMS(size, size));
    wf_assign(a, wf_add(a, wf_scalar(graph, 1)));
    wf_output(graph, "least", wf_min(wf_matmul(a, a), ALL_AXES));
    wf_plan *plan = wf_compile(graph, device, NULL);
    wf_graph_free(graph);
    cr_assert(plan && wf_plan_tensor(plan, "a") && wf_plan_run(plan) == WF_OK, "%s", wf_last_error());
    return plan;
}

NATIVE_TEST(pitfalls, a_library_product_outlives_another) {
    int64_t size = wf_device_get_kind(device) == WF_DEVICE_CUDA ? 4096 : 640;
    wf_plan *first = large_product(device, size), *second = large_product(device, size);
    wf_plan_free(first);
    float least = 0;
    cr_assert(!wf_plan_run(second) && !wf_tensor_read(wf_plan_tensor(second, "least"), &least, sizeof least));
    cr_expect_eq(least, (float)size);
    wf_plan_free(second);
}

SCHEDULE_TEST(pitfalls, more_than_65535_rows_or_batches) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_F32, WHOLE(1, 9), DIMS(65600, 2, 2));
    trial_output(t, wf_transpose(x, 1, 2), EXACT, "transposes");
    trial_output(t, wf_sum(x, AXES(1, 2), false), EXACT, "rows");
    trial_output(t, wf_max(x, AXES(1), false), EXACT, "columns");
    /* A block for each of these would take the shim minutes. */
    if (!is_shim(device)) {
        wf_node *heads = wf_unsqueeze(x, 1);
        trial_output(t, wf_cumsum(x, 2), EXACT, "scans");
        trial_output(t, wf_argsort(x, 2, false), EXACT, "sorts");
        trial_output(t, wf_matmul(x, x), EXACT, "products");
        trial_output(t, wf_attention(heads, heads, heads, NULL, NULL, NULL, 0.01, false), SUMMED(32, 1),
                     "attention");
    }
    trial_check(t, device);
}
