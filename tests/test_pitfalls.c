/* Small cases of faults that fusing engines are prone to, each with its right value. Operands are inputs,
 * so that kernels do the work, and constants too where folding could get it wrong. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/program_check.h"
#include "tests/support/trial.h"

DEVICE_TEST(pitfalls, floats) {
    trial *t = trial_new(0);
    EXPECT_OUTPUT(t, wf_mul(GIVEN(WF_F32, NAN, INFINITY, 1), WEAK(0)), NAN, NAN, 0);
    EXPECT_OUTPUT(t, wf_add(GIVEN(WF_F32, -0.0), WEAK(0)), 0);
    EXPECT_OUTPUT(t, wf_log(wf_exp(GIVEN(WF_F32, 89))), INFINITY);
    EXPECT_OUTPUT(t, wf_mul(GIVEN(WF_F32, 0x1p-140), WEAK(0.5)), 0x1p-141);

    wf_node *a = GIVEN(WF_F32, 1e20), *b = GIVEN(WF_F32, -1e20), *x = GIVEN(WF_F32, 1e10);
    EXPECT_OUTPUT(t, wf_add(wf_mul(a, x), wf_mul(b, x)), 0);

    EXPECT_OUTPUT(t, wf_cast(wf_cast(GIVEN(WF_F32, 1.0 / 7), WF_F16), WF_F32), 0.142822265625);
    EXPECT_OUTPUT(t, wf_cast(GIVEN(WF_F32, -1.5, 300, NAN), WF_U8), 0, 255, 0);
    EXPECT_OUTPUT(t, wf_bitcast(wf_mul(GIVEN(WF_F32, 1, 2), WEAK(2)), WF_U32), 0x40000000, 0x40800000);

    EXPECT_OUTPUT(t, wf_bitcast(wf_mul(GIVEN(WF_F32, 1), WEAK(1.0 / 3)), WF_U32), 0x3eaaaaab);
    wf_node *mixed = GIVEN(WF_F32, 2, -2);
    EXPECT_OUTPUT(t, wf_where(wf_gt(mixed, WEAK(0)), mixed, WEAK(NAN)), 2, NAN);
    EXPECT_OUTPUT(t, wf_add(GIVEN(WF_F64, 1), WEAK(2e50)), 2e50);
    EXPECT_OUTPUT(t, wf_maximum(mixed, WEAK(-INFINITY)), 2, -2);
    trial_check(t, device);

    /* Loading a kernel must not have turned on flush-to-zero in the host. */
    volatile double subnormal = 1e-310, one = 1;
    cr_expect(subnormal * one > 0);
}

DEVICE_TEST(pitfalls, integers) {
    trial *t = trial_new(0);
    wf_node *a = GIVEN(WF_I32, INT32_MIN, 7, 1), *b = GIVEN(WF_I32, -1, 0, -3);
    EXPECT_OUTPUT(t, wf_floor_div(a, b), INT32_MIN, 0, -1);
    EXPECT_OUTPUT(t, wf_mod(a, b), 0, 0, -2);
    EXPECT_OUTPUT(t, wf_floor_div(a, WEAK_INT(-1)), INT32_MIN, -7, -1);
    EXPECT_OUTPUT(t, wf_mod(a, WEAK_INT(0)), 0);
    EXPECT_OUTPUT(t, wf_floor_div(wf_full(t->graph, WF_I32, 0, NULL, INT32_MIN), WEAK_INT(-1)), INT32_MIN);

    wf_node *wide = GIVEN(WF_I64, 1000, -8), *count = GIVEN(WF_I64, 64);
    EXPECT_OUTPUT(t, wf_shift_right(wide, count), 0, -1);
    EXPECT_OUTPUT(t, wf_shift_left(wide, count), 0);
    EXPECT_OUTPUT(t, wf_shift_right(wide, WEAK_INT(64)), 0, -1);
    EXPECT_OUTPUT(t, wf_mul(wf_arange(t->graph, WF_I64, 0, 4, 1), WEAK_INT(1500000000)), 0, 1.5e9, 3e9,
                  4.5e9);

    wf_node *limits = GIVEN(WF_I64, -0x1p63, 0x1p53);
    EXPECT_OUTPUT(t, wf_eq(limits, WEAK_INT(INT64_MIN)), 1, 0);
    EXPECT_OUTPUT(t, wf_lt(limits, WEAK_INT((INT64_C(1) << 53) + 1)), 1, 1);
    trial_check(t, device);
}

static char *source_with_a_fraction(const wf_target *target) {
    wf_graph *graph = wf_graph_new();
    wf_output(graph, "y", wf_mul(wf_input(graph, "x", WF_F64, DIMS(3)), wf_scalar(graph, 1234.5678)));
    wf_program *program = wf_program_new(graph, target, NULL);
    cr_assert_not_null(program, "%s", wf_last_error());
    char *source = strdup(program->kernels.items[0].source);
    wf_program_free(program);
    wf_graph_free(graph);
    return source;
}

Test(pitfalls, source_ignores_the_locale) {
    const wf_target targets[] = {wf_cpu_target(), gpu_target(90)};
    setenv("LOCPATH", TEST_LOCALES, 1);
    for (int i = 0; i < WF_COUNT(targets); i++) {
        char *plain = source_with_a_fraction(&targets[i]);
        cr_assert(setlocale(LC_NUMERIC, "comma") && *localeconv()->decimal_point == ',');
        char *localised = source_with_a_fraction(&targets[i]);
        setlocale(LC_NUMERIC, "C");
        cr_expect_str_eq(localised, plain);
        free(plain);
        free(localised);
    }
}

DEVICE_TEST(pitfalls, views_and_aliasing) {
    trial *t = trial_new(0);
    wf_node *line = GIVEN(WF_F32, 0, 1, 2, 3, 4, 5, 6, 7, 8);
    EXPECT_OUTPUT(t, wf_add(wf_slice(line, 0, 1, INT64_MAX, 1), WEAK(1)), 2, 3, 4, 5, 6, 7, 8, 9);

    wf_node *x = GIVEN(WF_F32, 1, 2);
    trial_assign(t, x, WEAK(9), EXACT);
    trial_expect(t, NUMBERS(9));
    EXPECT_OUTPUT(t, wf_add(x, WEAK(10)), 11, 12);
    EXPECT_OUTPUT(t, x, 1, 2);

    wf_node *a = GIVEN(WF_I32, 1, 2), *b = GIVEN(WF_I32, 3, 4);
    trial_assign(t, a, b, EXACT);
    trial_expect(t, NUMBERS(3, 4));
    trial_assign(t, b, a, EXACT);
    trial_expect(t, NUMBERS(1, 2));

    wf_node *flags = GIVEN(WF_BOOL, 0, 1, 0, 1);
    trial_assign(t, flags, wf_lt(GIVEN(WF_BOOL, 0, 0, 1, 1), flags), EXACT);
    trial_expect(t, NUMBERS(0, 1, 0, 0));

    wf_node *divided = GIVEN(WF_F32, 7, -7), *left_over = GIVEN(WF_F32, 7, -7),
            *divisor = GIVEN(WF_F32, 2, 4);
    trial_assign(t, divided, wf_div(divided, divisor), EXACT);
    trial_expect(t, NUMBERS(3.5, -1.75));
    trial_assign(t, left_over, wf_mod(left_over, divisor), EXACT);
    trial_expect(t, NUMBERS(1, 1));

    /* Unfused, the later values would be glad of the first one's memory. */
    wf_node *first = wf_mul(divisor, divisor);
    EXPECT_OUTPUT(t, first, 4, 16);
    EXPECT_OUTPUT(t, wf_neg(wf_add(wf_sqrt(first), WEAK(1))), -3, -5);
    trial_check(t, device);
}

KERNEL_TEST(pitfalls, assigning_a_view_of_the_input_itself) {
    trial *t = trial_new(0);
    wf_node *x = trial_input(t, WF_U8, WHOLE(0, 255), DIMS(1 << 20));
    trial_assign(t, x, wf_flip(x, 0), EXACT);
    wf_node *y = trial_input(t, WF_F32, BETWEEN(1, 2), DIMS(300, 70));
    trial_assign(t, y, wf_div(y, wf_select(y, 0, 150)), EXACT);
    trial_check(t, device);
}

DEVICE_TEST(pitfalls, an_input_is_not_also_an_output) {
    wf_graph *graph = wf_graph_new();
    wf_output(graph, "y", wf_flip(wf_input(graph, "x", WF_F32, DIMS(8)), 0));
    wf_plan *plan = wf_compile(graph, device, NULL);
    cr_assert_eq(wf_plan_bind(plan, "y", wf_plan_tensor(plan, "x")), WF_OK, "%s", wf_last_error());
    cr_expect_eq(wf_plan_run(plan), WF_ERROR_ARGUMENT);
    cr_expect_not_null(strstr(wf_last_error(), "overlap"), "%s", wf_last_error());
    wf_plan_free(plan);
    wf_graph_free(graph);
}

DEVICE_TEST(pitfalls, empty_and_rank_zero) {
    trial *t = trial_new(0);
    wf_node *empty = trial_input(t, WF_F32, WHOLE(1, 1), DIMS(3, 0, 5));
    trial_output(t, wf_exp(empty), EXACT, "no elements");
    EXPECT_OUTPUT(t, wf_pad(empty, DIMS(0, 1, 0), (int64_t[]){0, 0, 0}, WEAK(7)), 7);
    EXPECT_OUTPUT(t, wf_add(trial_input(t, WF_F32, WHOLE(2, 2), 0, NULL), WEAK(1)), 3);
    trial_check(t, device);
}
