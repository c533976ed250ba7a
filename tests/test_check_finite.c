/* The option that names the first op to make a NaN or an infinity. */
#include <math.h>

#include "tests/runtime_helpers.h"

enum { LENGTH = 4 };

static wf_node *vector(wf_graph *graph, const char *name) {
    return wf_input(graph, name, WF_F32, 1, (int64_t[]){LENGTH});
}

static wf_plan *checking(wf_graph *graph, wf_device *device, bool fuse) {
    wf_options *options = wf_options_new();
    SUCCEEDS(wf_options_set_check_finite(options, true));
    SUCCEEDS(wf_options_set_fuse(options, fuse));
    wf_plan *plan = compiled_on(graph, wf_device_queue(device), options);
    wf_options_free(options);
    return plan;
}

/* Runs with these values of "x". A report, less its prefix, comes once; "" is none. */
static void expect_report(wf_plan *plan, const char *report, int runs, const float *x) {
    SUCCEEDS(wf_tensor_write(wf_plan_tensor(plan, "x"), x, LENGTH * sizeof *x));
    while (runs--) SUCCEEDS(wf_plan_run(plan));
    wf_status status = wf_plan_wait(plan);
    cr_expect_eq(status, *report ? WF_ERROR_NOT_FINITE : WF_OK, "%s", status ? wf_last_error() : report);
    if (status) cr_expect_str_eq(wf_last_error() + strlen("check_finite: "), report);
    SUCCEEDS(wf_plan_wait(plan));
}

#define EXPECT_REPORT(plan, report, ...) expect_report(plan, report, 1, (float[LENGTH]){__VA_ARGS__})

DEVICE_TEST(check_finite, names_the_first_op) {
    for (int fuse = 0; fuse < 2; fuse++) {
        wf_graph *graph = wf_graph_new();
        wf_node *logarithms = wf_log(vector(graph, "x"));
        wf_node *halves = wf_cast(wf_log(wf_add(logarithms, wf_scalar(graph, 1))), WF_F16);
        wf_output(graph, "y", wf_tanh(wf_mul(halves, wf_scalar(graph, 30000))));
        wf_plan *original = checking(graph, device, fuse), *plan = wf_plan_clone(original, NULL);
        wf_plan_free(original);
        cr_expect_eq(wf_plan_tensor_count(plan), 2);

        EXPECT_REPORT(plan, "log (1 of 2) produced a NaN in f32[4], near the input \"x\"", 1, 0.1f, -1, 1);
        EXPECT_REPORT(plan, "log (1 of 2) produced an infinity in f32[4], near the input \"x\"", 1, 0.1f, 0,
                      1);
        EXPECT_REPORT(plan, "log (2 of 2) produced a NaN in f32[4], near the input \"x\"", 1, 1, 1, 0.1f);
        EXPECT_REPORT(plan, "mul produced an infinity in f16[4], near the input \"x\"", 1e30f, 1, 1, 1);
        EXPECT_REPORT(plan, "the input \"x\" holds a NaN", -1, NAN, 1, 1);
        EXPECT_REPORT(plan, "", 1, 1, 2, 1);
        expect_bytes(wf_plan_tensor(plan, "y"), LIST(uint16_t, 0, 0, 0x3C00, 0));
        wf_plan_free(plan);
    }
}

DEVICE_TEST(check_finite, passes_infinities_that_are_meant) {
    wf_graph *graph = wf_graph_new();
    wf_node *x = vector(graph, "x"), *mask = vector(graph, "mask");
    wf_node *masked = wf_where(wf_gt(x, wf_scalar(graph, 0)), x, wf_scalar(graph, -INFINITY));
    wf_node *column = wf_reshape(x, 2, (int64_t[]){LENGTH, 1}),
            *signal = wf_reshape(x, 3, (int64_t[]){1, 1, -1});
    wf_node *unseeing = wf_lt(column, wf_scalar(graph, 0)); /* other queries see no key */
    wf_node *terms[] = {
        wf_softmax(masked, 0),
        wf_exp(wf_log_softmax(wf_add(x, mask), 0)),
        wf_softplus(wf_mul(x, wf_scalar(graph, 1000))),
        wf_sigmoid(wf_mul(x, wf_scalar(graph, -1000))),
        wf_reshape(wf_attention(column, column, column, unseeing, NULL, NULL, 0, true), 1, (int64_t[]){-1}),
        wf_select(
            wf_select(wf_max_pool(signal, 1, (int64_t[]){3}, (int64_t[]){1}, (int64_t[]){1, 1}, NULL), 0, 0),
            0, 0),
    };
    wf_node *loss = wf_sum(wf_square(wf_stack(6, terms, 0)), 0, NULL, false), *gradient;
    SUCCEEDS(wf_grad(loss, 1, &x, &gradient));
    wf_output(graph, "loss", loss);
    wf_output(graph, "gradient", gradient);
    wf_plan *plan = checking(graph, device, true);
    SUCCEEDS(wf_tensor_write(wf_plan_tensor(plan, "mask"), LIST(float, 0, -INFINITY, 0, -INFINITY)));
    EXPECT_REPORT(plan, "", 1, -2, 3, 4);
    EXPECT_REPORT(plan, "softmax produced a NaN in f32[4], near the input \"x\"", -1, -2, -3, -4);
    wf_plan_free(plan);
}

DEVICE_TEST(check_finite, names_gradients) {
    wf_graph *graph = wf_graph_new();
    wf_node *x = vector(graph, "x"), *gradient;
    SUCCEEDS(wf_grad(wf_sum(wf_sqrt(wf_sin(x)), 0, NULL, false), 1, &x, &gradient));
    wf_output(graph, "gradient", gradient);
    wf_plan *plan = checking(graph, device, true);
    EXPECT_REPORT(plan, "the gradient of sqrt produced an infinity in f32[4], near the input \"x\"", 1, 0, 1,
                  1);
    EXPECT_REPORT(plan, "sqrt produced a NaN in f32[4], near the input \"x\"", 1, -1, 1, 1);
    wf_plan_free(plan);
}

/* By the time that the host waits, later runs have spread the NaN to every op. */
DEVICE_TEST(check_finite, keeps_the_report_of_the_first_run) {
    wf_graph *graph = wf_graph_new();
    wf_node *x = vector(graph, "x");
    wf_assign(x, wf_sqrt(wf_sub(x, wf_scalar(graph, 1))));
    wf_plan *plan = checking(graph, device, true);
    expect_report(plan, "sqrt produced a NaN in f32[4], near the input \"x\"", 20,
                  (float[]){1e9f, 1e9f, 1e9f, 1e9f});
    wf_plan_free(plan);
}

NATIVE_TEST(check_finite, finds_one_element_among_many_ops) {
    enum { COUNT = 1 << 20, OPS = 40 };
    wf_graph *graph = wf_graph_new();
    wf_node *y =
        wf_concat(2, (wf_node *[]){wf_full(graph, WF_F32, 1, (int64_t[]){COUNT}, 1), vector(graph, "x")}, 0);
    for (int i = 0; i < OPS; i++) y = wf_mul(y, wf_scalar(graph, 2));
    wf_output(graph, "y", y);
    wf_plan *plan = checking(graph, device, true);
    EXPECT_REPORT(plan, "mul (28 of 40) produced an infinity in f32[1048580], near the input \"x\"", 0, 0,
                  0x1p100f);
    wf_plan_free(plan);
}
