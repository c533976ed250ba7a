/* Gathers, scatters and random draws in generated kernels. */
#include "tests/support/trial.h"

static wf_node *indices_below(trial *t, int64_t length, int32_t rank, const int64_t *shape) {
    return trial_input(t, WF_I32, WHOLE((double)-length, (double)length - 1), rank, shape);
}

SCHEDULE_TEST(index_schedules, gathers) {
    static const int64_t widths[] = {1, 7, 64, 132};
    trial *t = trial_new(0);
    for (int i = 0; i < WF_COUNT(widths); i++) {
        wf_node *table = trial_input(t, i % 2 ? WF_F32 : WF_BF16, ANY_VALUES, DIMS(97, widths[i]));
        trial_output(t, wf_neg(wf_take(table, indices_below(t, 97, DIMS(3, 43)), 0)), EXACT, "rows");
        trial_output(t, wf_take_along_axis(table, indices_below(t, widths[i], DIMS(97, 5)), 1), EXACT,
                     "elements");
    }
    trial_check(t, device);
}

SCHEDULE_TEST(index_schedules, scatters_with_duplicates) {
    /* Rows of the table, updates, and the width of a row. */
    static const int64_t cases[][3] = {{5, 1, 64}, {9, 33, 7}, {96, 1025, 36}, {3000, 257, 4}, {7, 5000, 1}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        wf_dtype dtype = i % 2 ? WF_I64 : WF_F32;
        wf_node *table = trial_input(t, dtype, WHOLE(1, 99), DIMS(cases[i][0], cases[i][2]));
        wf_node *updates = trial_input(t, dtype, WHOLE(1, 99), DIMS(cases[i][1], cases[i][2]));
        wf_node *indices = indices_below(t, cases[i][0], DIMS(cases[i][1]));
        trial_output(t, wf_scatter(table, indices, updates, 0), EXACT, "the last update wins");
        trial_assign(t, table, wf_scatter_add(table, indices, updates, 0), EXACT);
    }
    trial_check(t, device);
}

/* A trial runs a plan of several kernels twice, and on a GPU once more, and wants the same bits. */
KERNEL_TEST(index_schedules, inexact_scatter_sums_repeat) {
    trial *t = trial_new(0);
    wf_node *updates = trial_input(t, WF_F32, BETWEEN(-1, 1), DIMS(2000, 8));
    wf_node *zeros = wf_full(t->graph, WF_F32, DIMS(10, 8), 0);
    trial_output(t, wf_scatter_add(zeros, indices_below(t, 10, DIMS(2000)), updates, 0), SUMMED(64, 8),
                 "sums");
    trial_check(t, device);
}

KERNEL_TEST(index_schedules, a_cache_is_read_after_its_update) {
    trial *t = trial_new(0);
    wf_node *cache = trial_input(t, WF_F16, WHOLE(1, 9), DIMS(3, 40, 16));
    wf_node *row = trial_input(t, WF_F16, WHOLE(10, 19), DIMS(3, 1, 16));
    wf_node *updated = wf_replace_slice_at(cache, trial_given(t, WF_I64, NUMBERS(39)), row, 1);
    trial_output(t, wf_sum(cache, AXES(1), false), EXACT, "the old contents");
    trial_output(t, wf_sum(updated, AXES(1), false), EXACT, "the new contents");
    trial_assign(t, cache, updated, EXACT);
    trial_check(t, device);
}

DEVICE_TEST(index_schedules, a_bad_gather_gives_zero) {
    trial *t = trial_new(0);
    t->bad_index = true;
    wf_node *x = trial_given(t, WF_F32, NUMBERS(1, 2, 3));
    EXPECT_OUTPUT(t, wf_take(x, trial_given(t, WF_I64, NUMBERS(-1, 3, -4, 0x1p32, 1)), 0), 3, 0, 0, 0, 2);
    trial_check(t, device);
}

DEVICE_TEST(index_schedules, a_bad_scatter_is_skipped) {
    trial *t = trial_new(0);
    t->bad_index = true;
    wf_node *x = trial_given(t, WF_F32, NUMBERS(1, 2, 3)),
            *updates = trial_given(t, WF_F32, NUMBERS(10, 20, 30));
    wf_node *indices = trial_given(t, WF_I64, NUMBERS(3, -1, -4));
    EXPECT_OUTPUT(t, wf_scatter(x, indices, updates, 0), 1, 2, 20);
    EXPECT_OUTPUT(t, wf_scatter_add(x, indices, updates, 0), 1, 2, 23);
    trial_check(t, device);
}

/* Lanes past the end of a row, and padding, must not take their stand-in indices for bad ones. */
KERNEL_TEST(index_schedules, idle_lanes_report_nothing) {
    trial *t = trial_new(0);
    wf_node *table = trial_input(t, WF_F32, WHOLE(1, 9), DIMS(5));
    wf_node *offset = trial_input(t, WF_I32, WHOLE(100, 104), DIMS(3, 67));
    wf_node *taken = wf_take(table, wf_sub(offset, wf_scalar_int(t->graph, 100)), 0);
    trial_output(t, wf_pad(taken, DIMS(1, 3), (int64_t[]){1, 2}, NULL), EXACT, "padded");
    trial_output(t, wf_sum(taken, AXES(1), false), EXACT, "summed");
    trial_check(t, device);
}

SCHEDULE_TEST(index_schedules, draws_match_the_reference) {
    trial *t = trial_new(0);
    wf_node *state = trial_random_state(t);
    for (wf_dtype dtype = WF_F16; dtype <= WF_F64; dtype++)
        trial_output(t, wf_uniform(state, dtype, DIMS(3, 1365 + dtype)), EXACT, "uniform");
    trial_output(t, wf_integers(state, WF_I16, DIMS(1001), -7, 1000), EXACT, "integers");
    trial_output(t, wf_normal(state, WF_F32, DIMS(1001)), ((tolerance){.ulps = 16, .scale = 1}), "normal");
    wf_node *x = trial_input(t, WF_F32, WHOLE(1, 9), DIMS(33, 130));
    wf_node *dropped = wf_dropout(state, x, wf_scalar(t->graph, 0.5));
    trial_output(t, wf_transpose(dropped, 0, 1), EXACT, "dropout, transposed");
    trial_output(t, wf_sum(dropped, AXES(0), false), EXACT, "the same mask, summed");
    trial_check(t, device);
}
