/* The GPU's direct kernel for f32 convolutions. A device that claims one processor takes even small ones. */
#include <string.h>

#include "runtime/plan.h"
#include "tests/support/program_check.h"
#include "tests/support/trial.h"

#define GPU_TEST(name)                                                                                       \
    TEST_ON(shim, false, gpu_correlation, name)                                                              \
    TEST_ON(cuda, false, gpu_correlation, name)                                                              \
    static void gpu_correlation_##name(wf_device *device)

static int count_direct(const wf_graph *graph, const wf_target *target) {
    wf_program *program = wf_program_new(graph, target, NULL);
    cr_assert_not_null(program, "%s", wf_last_error());
    int count = 0;
    WF_EACH (launch, program->launches)
        WF_EACH (task, launch->tasks) count += strstr(task->schedule, "correlation,") == task->schedule;
    wf_program_free(program);
    return count;
}

static void check(trial *t, wf_device *device, int direct) {
    device->target.processors = 1;
    cr_expect_eq(count_direct(t->graph, &device->target), direct, "%d",
                 count_direct(t->graph, &device->target));
    trial_check(t, device);
}

typedef struct convolution_case {
    layout order;
    int32_t spatial;
    int64_t x[4], weight[4], strides[2], padding[4], dilations[2];
} convolution_case;

static wf_node *convolve(trial *t, const convolution_case *c, wf_node **x) {
    *x = trial_input_in(t, c->order, WF_F32, WHOLE(-3, 3), 2 + c->spatial, c->x);
    wf_node *weight = trial_input_in(t, c->order, WF_F32, WHOLE(-2, 2), 2 + c->spatial, c->weight);
    return wf_conv(*x, weight, NULL, c->spatial, c->strides, c->padding, c->dilations, 1);
}

GPU_TEST(ragged_runs_lines_and_filters) {
    static const convolution_case cases[] = {
        {PACKED, 2, {2, 8, 4, 14}, {64, 8, 3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}},
        {MISALIGNED, 2, {4, 7, 7, 24}, {31, 7, 3, 2}, {1, 1}, {2, 0, 0, 0}, {2, 1}},
        {COLUMN_MAJOR, 2, {2, 9, 15, 19}, {122, 9, 2, 3}, {2, 2}, {0, 1, 1, 1}, {1, 1}},
        {REVERSED, 1, {5, 17, 35}, {90, 17, 7}, {1}, {6, 0}, {1}},
    };
    trial *t = trial_new_large(0);
    for (const convolution_case *c = cases; c < cases + WF_COUNT(cases); c++) {
        wf_node *x;
        trial_output(t, convolve(t, c, &x), EXACT, "case %td", c - cases);
    }
    check(t, device, WF_COUNT(cases));
}

GPU_TEST(gradients_of_images) {
    static const convolution_case cases[] = {
        {PACKED, 2, {2, 60, 8, 7}, {6, 60, 3, 4}, {1, 1}, {2, 1, 0, 3}, {2, 1}},
        {PACKED, 2, {4, 15, 6, 12}, {9, 15, 4, 4}, {2, 2}, {1, 1, 1, 1}, {1, 1}},
        {PADDED_ROWS, 1, {4, 32, 61}, {16, 32, 5}, {1}, {1, 2}, {1}},
    };
    trial *t = trial_new_large(0);
    for (const convolution_case *c = cases; c < cases + WF_COUNT(cases); c++) {
        wf_node *x, *y = convolve(t, c, &x), *gradient;
        wf_node *cotangent = trial_input(t, WF_F32, WHOLE(-3, 3), wf_node_rank(y), wf_node_shape(y));
        cr_assert_eq(wf_vjp(1, &y, &cotangent, 1, &x, &gradient), WF_OK);
        trial_output(t, gradient, EXACT, "case %td", c - cases);
    }
    check(t, device, WF_COUNT(cases));
}

/* The prologues are not zero at zero, and no window but its own may see the infinity. */
GPU_TEST(work_fuses_before_and_after) {
    trial *t = trial_new(0);
    t->most_kernels = 1;
    wf_node *x = trial_input(t, WF_F32, WHOLE(0, 3), DIMS(3, 6, 5, 7)),
            *w = trial_input(t, WF_F32, WHOLE(0, 3), DIMS(60, 6, 3, 3));
    wf_node *state = trial_input(t, WF_F32, WHOLE(-9, 9), DIMS(3, 60, 5, 7));
    trial_set(t, x, 5 * 35 + 13, INFINITY);
    wf_node *y = wf_conv2d(wf_add(x, WEAK(1)), wf_add(w, WEAK(1)),
                           trial_input(t, WF_F32, WHOLE(-999, 0), DIMS(60)), 1, 1);
    trial_assign(t, state, wf_add(state, wf_relu(y)), EXACT);
    check(t, device, 1);
}

Test(gpu_correlation, takes_only_what_fills_the_device) {
    wf_target target = gpu_target(90);
    for (int64_t batch = 1; batch <= 32; batch *= 32) {
        wf_graph *graph = wf_graph_new();
        wf_output(graph, "y",
                  wf_conv2d(wf_input(graph, "x", WF_F32, DIMS(batch, 64, 32, 32)),
                            wf_input(graph, "w", WF_F32, DIMS(64, 64, 3, 3)), NULL, 1, 1));
        cr_expect_eq(count_direct(graph, &target), batch > 1);
        wf_graph_free(graph);
    }
}
