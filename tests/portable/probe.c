/* Runs a little of each CPU schedule beside the reference evaluator. It needs only the core library, so it
 * can be built for another processor. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

enum { SIDE = 37, MOST_OUTPUTS = 64 };

static double tolerances[MOST_OUTPUTS];
static int outputs;

static const char *name_of(int output) {
    static char name[16];
    snprintf(name, sizeof name, "%d", output);
    return name;
}

static void add_output(wf_graph *graph, wf_node *value, double tolerance) {
    tolerances[outputs] = tolerance;
    wf_node *flat = wf_reshape(wf_cast(value, WF_F64), 1, (int64_t[]){-1});
    wf_output(graph, name_of(outputs++), flat);
}

static void add_cases(wf_graph *graph, wf_node *state, wf_dtype dtype, double tolerance) {
    wf_node *x = wf_uniform(state, dtype, 2, (int64_t[]){SIDE, SIDE}), *y = wf_transpose(x, 0, 1);
    wf_node *image = wf_reshape(x, 4, (int64_t[]){1, 1, SIDE, SIDE});
    wf_node *filters = wf_uniform(state, dtype, 4, (int64_t[]){20, 1, 3, 3});
    add_output(graph, wf_mod(wf_add(x, y), x), 0);
    add_output(graph, wf_argsort(x, 1, false), 0);
    add_output(graph, wf_max_pool2d(image, 3), 0);
    add_output(graph, wf_gelu(wf_sin(wf_tanh(x))), tolerance);
    add_output(graph, wf_softmax(x, 1), tolerance);
    add_output(graph, wf_cumsum(x, 0), tolerance);
    add_output(graph, wf_matmul(x, y), tolerance);
    add_output(graph, wf_matmul(wf_select(x, 0, 0), y), tolerance);
    add_output(graph, wf_matmul(wf_slice(x, 0, 0, 8, 1), y), tolerance);
    add_output(graph, wf_conv2d(image, filters, NULL, 2, 1), tolerance);
    add_output(graph, wf_conv2d(image, wf_slice(filters, 0, 0, 3, 1), NULL, 1, 1), tolerance);
    wf_node *small = wf_reshape(filters, 3, (int64_t[]){20, 3, 3});
    add_output(graph, wf_matmul(small, wf_transpose(small, 1, 2)), tolerance);
    add_output(graph, wf_attention(image, image, image, NULL, NULL, NULL, 0, true), tolerance);
}

static wf_plan *run_on(const wf_graph *graph, const char *name) {
    wf_device *device = wf_device_open(name);
    wf_plan *plan = device ? wf_compile(graph, device, NULL) : NULL;
    wf_device_close(device);
    if (plan && wf_plan_tensor(plan, "state") && !wf_plan_run(plan) && !wf_plan_wait(plan)) return plan;
    fprintf(stderr, "%s\n", wf_last_error());
    exit(1);
}

int main(void) {
    wf_graph *graph = wf_graph_new();
    wf_node *state = wf_random_state(graph, "state");
    add_cases(graph, state, WF_F64, 1e-13);
    add_cases(graph, state, WF_F32, 1e-5);
    add_cases(graph, state, WF_F16, 4e-3);
    add_cases(graph, state, WF_BF16, 3e-2);
    wf_plan *plan = run_on(graph, "cpu"), *oracle = run_on(graph, "reference");
    int wrong = 0;
    for (int i = 0; i < outputs; i++) {
        wf_tensor *result = wf_plan_tensor(plan, name_of(i));
        const double *got = wf_tensor_data(result),
                     *wanted = wf_tensor_data(wf_plan_tensor(oracle, name_of(i)));
        for (size_t at = 0; at < wf_tensor_bytes(result) / sizeof *got; at++) {
            if (fabs(got[at] - wanted[at]) <= tolerances[i] * fabs(wanted[at]) ||
                (isnan(got[at]) && isnan(wanted[at])))
                continue;
            printf("output %d is %.17g at %zu, not %.17g\n", i, got[at], at, wanted[at]);
            wrong++;
            break;
        }
    }
    printf("%d of %d outputs are right\n", outputs - wrong, outputs);
    wf_plan_free(plan);
    wf_plan_free(oracle);
    wf_graph_free(graph);
    return wrong != 0;
}
