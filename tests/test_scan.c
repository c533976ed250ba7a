/* Scans, at sizes around the edges of a thread's, a warp's and a block's tiles, and of chunks. */
#include "runtime/device.h"
#include "tests/support/trial.h"

typedef struct scan_case {
    wf_dtype dtype;
    int64_t dims[3];
    layout order;
} scan_case;

static void check_sums(wf_device *device, int count, const scan_case *cases) {
    trial *t = trial_new_large(0);
    for (const scan_case *c = cases; c < cases + count; c++) {
        wf_node *x = trial_input_in(t, c->order, c->dtype, WHOLE(-2, 3), 3, c->dims);
        trial_output(t, wf_cumsum(x, 1), EXACT, "%s, %s", trial_type_of(t, x), layout_names[c->order]);
    }
    trial_check(t, device);
}

SCHEDULE_TEST(scan, along_rows) {
    static const scan_case cases[] = {
        {WF_F32, {300, 2, 1}, PACKED},       {WF_I8, {259, 7, 1}, PACKED},
        {WF_BF16, {67, 32, 1}, PACKED},      {WF_F64, {9, 129, 1}, REVERSED},
        {WF_F32, {9, 516, 1}, MISALIGNED},   {WF_I64, {3, 2048, 1}, PACKED},
        {WF_F32, {3, 4100, 1}, PACKED},      {WF_F32, {1, 40003, 1}, PACKED},
        {WF_I32, {2, 9001, 1}, EVERY_OTHER}, {WF_F32, {1, 300, 5}, COLUMN_MAJOR}};
    device->target.launch_ns = 0; /* or else the short rows are spelt out */
    check_sums(device, WF_COUNT(cases), cases);
}

KERNEL_TEST(scan, short_rows_share_a_kernel_on_a_gpu) {
    static const scan_case cases[] = {
        {WF_F32, {37, 9, 1}, PACKED}, {WF_I8, {300, 2, 1}, REVERSED}, {WF_F64, {3, 16, 1}, PACKED}};
    for (const scan_case *c = cases; c < cases + WF_COUNT(cases); c++) {
        trial *t = trial_new(0);
        t->most_kernels = device->target.dialect == WF_DIALECT_CUDA;
        wf_node *sums = wf_cumsum(trial_input_in(t, c->order, c->dtype, WHOLE(-2, 3), 3, c->dims), 1);
        wf_node *rest = wf_sub(wf_slice(sums, 1, -1, INT64_MAX, 1), sums);
        wf_node *factors = wf_clip(wf_add(rest, wf_slice(sums, 1, 1, 2, 1)), WEAK_INT(-2), WEAK_INT(2));
        trial_output(t, wf_add(wf_cumprod(factors, 1), wf_cumsum(rest, 1)), EXACT, "%s",
                     trial_type_of(t, sums));
        trial_check(t, device);
    }
}

SCHEDULE_TEST(scan, across_rows) {
    static const scan_case cases[] = {{WF_F32, {3, 2, 260}, PACKED},  {WF_F16, {2, 33, 36}, PACKED},
                                      {WF_I64, {5, 129, 7}, PACKED},  {WF_F32, {1, 257, 132}, MISALIGNED},
                                      {WF_F64, {1, 5001, 3}, PACKED}, {WF_F32, {1, 3000, 8}, PADDED_ROWS}};
    check_sums(device, WF_COUNT(cases), cases);
}

SCHEDULE_TEST(scan, products) {
    trial *t = trial_new_large(0);
    trial_output(t, wf_cumprod(trial_input(t, WF_F32, BETWEEN(0.99, 1.01), DIMS(2, 6001)), 1), SUMMED(512, 0),
                 "rows");
    trial_output(t, wf_cumprod(trial_input(t, WF_F64, BETWEEN(0.5, 2), DIMS(70, 12)), 0), SUMMED(32, 0),
                 "columns");
    wf_node *odd =
        wf_add(wf_mul(trial_input(t, WF_I64, WHOLE(1, 9), DIMS(3, 700)), WEAK_INT(2)), WEAK_INT(1));
    trial_output(t, wf_cumprod(odd, 1), EXACT, "integers wrap");
    trial_check(t, device);
}

KERNEL_TEST(scan, work_fuses_before_and_after) {
    trial *t = trial_new(0);
    t->most_kernels = 1;
    wf_node *x = trial_input(t, WF_F32, WHOLE(-9, 9), DIMS(5, 300));
    wf_node *state = trial_input(t, WF_F32, WHOLE(-9, 9), DIMS(5, 300));
    wf_node *scale = trial_input(t, WF_F32, WHOLE(1, 4), DIMS(5, 1));
    trial_assign(t, state, wf_add(state, wf_mul(wf_cumsum(wf_abs(x), 1), scale)), EXACT);
    trial_check(t, device);
}

DEVICE_TEST(scan, special_values_reach_only_later_sums) {
    trial *t = trial_new(0);
    EXPECT_OUTPUT(t, wf_cumsum(GIVEN(WF_F32, -0.0, -0.0, 1, INFINITY, 2, -INFINITY, 3), 0), -0.0, -0.0, 1,
                  INFINITY, INFINITY, NAN, NAN);
    trial_check(t, device);
}

NATIVE_TEST(scan, long_sums_do_not_drift) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_F32, BETWEEN(0.1, 0.1001), DIMS(1 << 19, 4));
    trial_output(t, wf_cumsum(x, 0), SUMMED(8, 0), "across");
    trial_output(t, wf_cumsum(wf_reshape(x, DIMS(1 << 21)), 0), SUMMED(8, 0), "along");
    trial_check(t, device);
}
