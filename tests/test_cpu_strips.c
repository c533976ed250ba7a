/* The CPU's paths that take a strip of lanes at once, at sizes that leave a ragged last strip. */
#include <math.h>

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

CPU_TEST(every_other_half_with_padding) {
    trial *t = trial_new_large(0);
    for (wf_dtype dtype = WF_F16; dtype <= WF_BF16; dtype++)
        for (int64_t width = 17; width < 100; width = 2 * width + 2) {
            wf_node *image = trial_input(t, dtype, WHOLE(-99, 99), DIMS(1, 2, 5, width));
            trial_output(
                t, wf_max_pool(image, 2, (int64_t[]){3, 3}, (int64_t[]){2, 2}, (int64_t[]){1, 1, 1, 1}, NULL),
                EXACT, "pooled");
        }
    trial_check(t, device);
}

CPU_TEST(halves_summed_from_memory) {
    trial *t = trial_new_large(0);
    for (wf_dtype dtype = WF_F16; dtype <= WF_BF16; dtype++)
        for (int64_t length = 21; length < 2000; length = 8 * length - 1) {
            wf_node *x =
                wf_cast(trial_input_in(t, PADDED_ROWS, dtype, WHOLE(-9, 9), DIMS(3, length)), WF_F32);
            wf_node *y =
                wf_cast(trial_input(t, length < 100 ? WF_F16 : dtype, WHOLE(-9, 9), DIMS(5, length)), WF_F32);
            wf_node *z = wf_cast(trial_input(t, dtype, WHOLE(-9, 9), DIMS(length)), WF_F32);
            trial_output(t, wf_sum(x, AXES(1), true), EXACT, "sums");
            trial_output(t, wf_sum(wf_mul(y, z), AXES(1), false), EXACT, "products");
        }
    trial_check(t, device);
}

/* A reversed table starts at its last element, which is at each place of a word in turn. */
CPU_TEST(narrow_elements_gathered) {
    static const wf_dtype dtypes[] = {WF_BOOL, WF_I8, WF_U8, WF_I16, WF_F16, WF_BF16};
    trial *t = trial_new_large(0);
    wf_node *positions = trial_input(t, WF_I32, WHOLE(-9, 8), DIMS(149));
    for (int i = 0; i < WF_COUNT(dtypes); i++)
        for (int64_t length = 9; length < 13; length++) {
            wf_node *table = trial_input_in(t, REVERSED, dtypes[i], ANY_VALUES, DIMS(length));
            wf_node *taken = wf_take(table, positions, 0);
            trial_output(t, length % 3 ? taken : wf_cast(taken, WF_F32), EXACT, "gathered");
        }
    trial_check(t, device);
}

CPU_TEST(values_kept_between_passes) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input_in(t, COLUMN_MAJOR, WF_F16, WHOLE(-9, 9), DIMS(3, 5003));
    wf_node *y = wf_fmod(trial_input(t, WF_F32, WHOLE(-99, 99), DIMS(3, 5003)), wf_add(x, WEAK(10)));
    wf_node *sum = wf_add(y, x), *less = wf_sub(sum, wf_max(sum, AXES(1), true));
    trial_output(t, wf_add(y, wf_sum(less, AXES(1), true)), EXACT, "long rows");

    wf_node *image = trial_input_in(t, PADDED_ROWS, WF_F64, WHOLE(-3, 3), DIMS(2, 5, 19, 19)),
            *gradient = NULL;
    wf_node *pooled =
        wf_max_pool(image, 2, (int64_t[]){3, 3}, (int64_t[]){2, 2}, (int64_t[]){1, 1, 1, 1}, NULL);
    /* Any count of ties divides this. */
    cr_assert_eq(wf_grad(wf_sum(wf_mul(pooled, WEAK(2520)), AXES(0, 1, 2, 3), false), 1, &image, &gradient),
                 WF_OK);
    trial_output(t, gradient, EXACT, "windows");
    trial_check(t, device);
}

CPU_TEST(tiles_of_each_size) {
    static const int64_t sizes[][2] = {{16, 33}, {19, 70}, {33, 64}, {70, 131}, {64, 37}};
    static const wf_dtype types[] = {WF_U8, WF_F16, WF_BF16, WF_F64};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(sizes); i++)
        for (int j = 0; j < WF_COUNT(types); j++)
            trial_output(t, wf_neg(trial_input_in(t, COLUMN_MAJOR, types[j], ANY_VALUES, 2, sizes[i])), EXACT,
                         "turned");
    trial_check(t, device);
}

CPU_TEST(tails_of_conversions) {
    static const int64_t lengths[] = {12, 20, 24, 28, 29};
    trial *t = trial_new_large(0);
    for (wf_dtype dtype = WF_F16; dtype <= WF_BF16; dtype++)
        for (int i = 0; i < WF_COUNT(lengths); i++)
            trial_output(t, wf_sqrt(trial_input_in(t, PADDED_ROWS, dtype, ANY_VALUES, DIMS(3, lengths[i]))),
                         EXACT, "roots");
    trial_check(t, device);
}

CPU_TEST(bf16_results_are_rounded_as_stored) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_BF16, WHOLE(-200, 200), DIMS(1100));
    trial_set(t, x, 600, 0x1p-130); /* a denormal, in one strip alone */
    trial_set(t, x, 7, NAN);
    trial_output(t, wf_fmod(x, WEAK(1.2345)), EXACT, "remainders");
    trial_check(t, device);
}

CPU_TEST(extremes_with_either_nan) {
    trial *t = trial_new_large(0);
    for (wf_dtype dtype = WF_F16; dtype <= WF_F64; dtype++) {
        wf_node *x = trial_input(t, dtype, WHOLE(-9, -1), DIMS(6, 67));
        static const double odd_ones[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0};
        for (int row = 0; row < WF_COUNT(odd_ones); row++)
            trial_set(t, x, row * 67 + row * 16, odd_ones[row]);
        trial_output(t, wf_max(x, AXES(1), false), EXACT, "maxima");
        trial_output(t, wf_min(wf_neg(x), AXES(1), false), EXACT, "minima");
        trial_output(t, wf_min(trial_input(t, dtype, ANY_VALUES, DIMS(40, 17)), AXES(1), false), EXACT,
                     "any minima");
    }
    trial_check(t, device);
}

/* In f32 the roundings of so many factors near 1 would add up to thousands of ulps. */
CPU_TEST(long_products_do_not_drift) {
    trial *t = trial_new_large(0);
    wf_node *steps = trial_input(t, WF_F32, WHOLE(-800, 800), DIMS(1000003));
    trial_output(t, wf_prod(wf_add(wf_mul(steps, WEAK(0x1p-24)), WEAK(1)), AXES(0), false), ULPS(100),
                 "product");
    trial_check(t, device);
}

CPU_TEST(quotients_of_any_integers) {
    trial *t = trial_new_large(0);
    wf_node *a = trial_input(t, WF_I32, ANY_VALUES, DIMS(1031));
    wf_node *divisors[] = {trial_input(t, WF_I32, ANY_VALUES, DIMS(1031)),
                           trial_input(t, WF_I32, WHOLE(-2, 2), DIMS(1031))};
    for (int i = 0; i < 64; i++) trial_set(t, a, i, INT32_MIN);
    for (int i = 0; i < WF_COUNT(divisors); i++) {
        trial_output(t, wf_floor_div(a, divisors[i]), EXACT, "floor_div");
        trial_output(t, wf_trunc_div(a, divisors[i]), EXACT, "trunc_div");
        trial_output(t, wf_mod(a, divisors[i]), EXACT, "mod");
        trial_output(t, wf_fmod(a, divisors[i]), EXACT, "fmod");
    }
    trial_check(t, device);
}

CPU_TEST(gathers_within_prefetched_rows) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_F32, WHOLE(-9, 9), DIMS(2003, 131));
    trial_output(t, wf_take_along_axis(x, trial_input(t, WF_I32, WHOLE(-131, 130), DIMS(2003, 133)), 1),
                 EXACT, "gathered");
    trial_check(t, device);
}
