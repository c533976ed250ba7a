/* The CPU's paths that take a strip of lanes at once, at sizes that leave a ragged last strip. */
#include "tests/support/trial.h"

#define CPU_TEST(name)                                                                                       \
    TEST_ON(cpu, false, cpu_strips, name)                                                                    \
    static void cpu_strips_##name(wf_device *device)

/* Like a norm's gradient: totals along the rows, and totals down the columns of what comes of those. */
static void check_cross_totals(wf_device *device, layout order, int64_t rows, int64_t columns) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input_in(t, order, WF_F32, WHOLE(-2, 2), DIMS(rows, columns));
    wf_node *g = trial_input(t, WF_F32, WHOLE(-2, 2), DIMS(rows, columns));
    wf_node *y = wf_sub(x, wf_sum(wf_mul(x, g), AXES(1), true));
    trial_output(t, y, EXACT, "rows");
    trial_output(t, wf_sum(wf_mul(y, g), AXES(0), false), EXACT, "sums down");
    trial_output(t, wf_max(y, AXES(0), false), EXACT, "maxima down");
    trial_output(t, wf_any(wf_gt(y, WEAK(0)), AXES(0), false), EXACT, "any down");
    t->most_kernels = 2;
    trial_check(t, device);
}

CPU_TEST(totals_down_held_rows) { check_cross_totals(device, PADDED_ROWS, 2003, 133); }
CPU_TEST(totals_down_reversed_rows) { check_cross_totals(device, REVERSED, 2003, 133); }
CPU_TEST(totals_down_prefetched_rows) { check_cross_totals(device, PACKED, 1301, 1101); }

static void check_indices(wf_device *device, int64_t bad) {
    trial *t = trial_new_large(0);
    t->bad_index = bad;
    wf_node *positions = trial_input(t, WF_I64, WHOLE(-70, 69), DIMS(3, 149));
    if (bad) trial_set(t, positions, 3 * 149 - 1, (double)bad);
    for (wf_dtype dtype = WF_F16; dtype <= WF_F32; dtype++) {
        wf_node *x = trial_input(t, dtype, WHOLE(-3, 3), DIMS(3, 70));
        wf_node *updates = trial_input_in(t, PADDED_ROWS, dtype, WHOLE(-3, 3), DIMS(3, 149));
        trial_output(t, wf_take_along_axis(x, positions, 1), EXACT, "gathered");
        trial_output(t, wf_scatter_along_axis(x, positions, updates, 1), EXACT, "replaced");
        trial_output(t, wf_scatter_add_along_axis(x, positions, updates, 1), EXACT, "added");
    }
    trial_check(t, device);
}

CPU_TEST(indices_checked_together) {
    check_indices(device, 0);
    check_indices(device, -71);
    check_indices(device, INT64_C(1) << 32); /* whose low half is in range */
}

CPU_TEST(scans_in_fours) {
    static const int64_t lengths[] = {4, 7, 64, 131};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(lengths); i++) {
        wf_node *x = trial_input_in(t, i % 2 ? REVERSED : PACKED, WF_F32, WHOLE(-9, 9), DIMS(3, lengths[i]));
        trial_output(t, wf_cumsum(x, 1), EXACT, "sums");
        trial_output(t, wf_cumprod(wf_where(wf_gt(x, WEAK(0)), WEAK(-2), WEAK(0.5)), 1), EXACT, "products");
    }
    trial_output(t, wf_cumsum(GIVEN(WF_F32, -0.0, -0.0, -0.0, -0.0, -0.0), 0), EXACT, "negative zeros");
    trial_check(t, device);
}

CPU_TEST(every_other_half) {
    trial *t = trial_new_large(0);
    for (wf_dtype dtype = WF_F16; dtype <= WF_BF16; dtype++)
        for (int64_t length = 9; length < 1000; length = 4 * length + 1) {
            wf_node *x = trial_input_in(t, EVERY_OTHER, dtype, ANY_VALUES, DIMS(length));
            trial_output(t, wf_cast(x, WF_F32), EXACT, "widened");
            trial_output(t, trial_input_in(t, EVERY_OTHER, dtype, ANY_VALUES, DIMS(length)), EXACT, "copied");
        }
    trial_check(t, device);
}
