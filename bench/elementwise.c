/* Times the elementwise workloads through the C API: in the steady state, and to the first result.
 *
 * usage: elementwise [DEVICE] */
#define _GNU_SOURCE
#include <ftw.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../examples/example.h"

enum { MOST_INPUTS = 3 };

static wf_node *chain(wf_graph *g, wf_node *const *inputs) {
    wf_node *a = inputs[0], *b = inputs[1], *c = inputs[2], *one = wf_scalar(g, 1);
    wf_node *x = wf_where(wf_gt(a, b), wf_add(wf_mul(a, b), c), wf_sub(a, wf_mul(wf_scalar(g, 0.5), c)));
    wf_node *y = wf_add(wf_mul(wf_tanh(x), wf_exp(wf_neg(wf_abs(b)))), wf_sqrt(wf_add(wf_mul(a, a), one)));
    wf_node *high = wf_bitwise_and(wf_ge(y, wf_scalar(g, 0.25)), wf_ne(c, wf_scalar(g, 0)));
    wf_node *keep = wf_bitwise_or(high, wf_lt(x, wf_scalar(g, -1)));
    return wf_where(keep, wf_div(y, wf_add(one, wf_abs(x))), wf_floor(y));
}

static wf_node *compare_mask(wf_graph *g, wf_node *const *inputs) {
    wf_node *a = inputs[0], *b = inputs[1];
    return wf_bitwise_or(wf_bitwise_and(wf_lt(a, b), wf_ge(a, wf_scalar(g, -0.5))),
                         wf_eq(b, wf_scalar(g, 1)));
}

static wf_node *transpose_add(wf_graph *g, wf_node *const *inputs) {
    (void)g;
    return wf_relu(wf_add(inputs[0], wf_transpose(inputs[1], 0, 1)));
}

typedef struct workload {
    const char *name;
    wf_node *(*build)(wf_graph *g, wf_node *const *inputs);
    const char *inputs[MOST_INPUTS + 1]; /* names, then NULL */
    wf_dtype dtype;
    int32_t rank;
    int64_t shape[2];
} workload;

static const workload workloads[] = {
    {"chain_4k", chain, {"a", "b", "c"}, WF_F32, 1, {4096}},
    {"chain_64m", chain, {"a", "b", "c"}, WF_F32, 1, {1 << 26}},
    {"compare_mask", compare_mask, {"a", "b"}, WF_F16, 1, {1 << 27}},
    {"transpose_add", transpose_add, {"a", "b"}, WF_BF16, 2, {8192, 8192}},
};
enum { WORKLOADS = sizeof workloads / sizeof *workloads };

static wf_plan *compile_workload(const workload *w, wf_device *device) {
    wf_graph *g = wf_graph_new();
    wf_node *inputs[MOST_INPUTS];
    for (int i = 0; w->inputs[i]; i++) inputs[i] = wf_input(g, w->inputs[i], w->dtype, w->rank, w->shape);
    wf_output(g, "result", w->build(g, inputs));
    wf_plan *plan = checked(wf_compile(g, device, NULL));
    wf_graph_free(g);
    return plan;
}

static void fill_with_normals(const workload *w, wf_plan *plan, wf_device *device) {
    wf_graph *g = wf_graph_new();
    wf_output(g, "values", wf_normal(wf_random_state(g, "state"), w->dtype, w->rank, w->shape));
    wf_plan *draw = checked(wf_compile(g, device, NULL));
    checked(wf_plan_tensor(draw, "state"));
    for (int i = 0; w->inputs[i]; i++) {
        check(wf_plan_bind(draw, "values", wf_plan_tensor(plan, w->inputs[i])));
        check(wf_plan_run(draw));
    }
    wf_plan_free(draw);
    wf_graph_free(g);
}

/* From an open device that holds the inputs: building, compiling, one run and the wait for it. */
static double first_result_milliseconds(const workload *w, const char *device_name) {
    wf_device *device = checked(wf_device_open(device_name));
    wf_tensor *inputs[MOST_INPUTS] = {0};
    for (int i = 0; w->inputs[i]; i++)
        inputs[i] = checked(wf_tensor_new(device, w->dtype, w->rank, w->shape));
    check(wf_device_wait(device));

    double start = seconds_now();
    wf_plan *plan = compile_workload(w, device);
    for (int i = 0; w->inputs[i]; i++) check(wf_plan_bind(plan, w->inputs[i], inputs[i]));
    check(wf_plan_run(plan));
    check(wf_plan_wait(plan));
    return 1e3 * (seconds_now() - start);
}

static void require(bool succeeded, const char *what) {
    if (succeeded) return;
    fprintf(stderr, "error: cannot %s\n", what);
    exit(EXIT_FAILURE);
}

/* The caller must not have opened a device yet, or the child would inherit it. */
static double in_a_new_process(const workload *w, const char *device_name, const char *cache) {
    int ends[2];
    require(pipe(ends) == 0, "make a pipe");
    double milliseconds;
    if (fork() == 0) {
        setenv("WEFT_CACHE_DIR", cache, 1);
        setenv("CUDA_CACHE_DISABLE", "1", 1); /* NVRTC has a cache of its own */
        milliseconds = first_result_milliseconds(w, device_name);
        _exit(write(ends[1], &milliseconds, sizeof milliseconds) < 0);
    }
    close(ends[1]);
    require(read(ends[0], &milliseconds, sizeof milliseconds) == sizeof milliseconds,
            "time the first result");
    close(ends[0]);
    wait(NULL);
    return milliseconds;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(int argc, char **argv) {
    const char *device_name = argc > 1 ? argv[1] : "auto";
    double cold[WORKLOADS], warm[WORKLOADS];
    for (int i = 0; i < WORKLOADS; i++) {
        char cache[] = P_tmpdir "/weft-bench-XXXXXX";
        require(mkdtemp(cache), "make a folder for the cache");
        cold[i] = in_a_new_process(&workloads[i], device_name, cache);
        warm[i] = in_a_new_process(&workloads[i], device_name, cache);
        nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }

    wf_device *device = open_device(argc, argv);
    printf("%-14s %8s %12s %9s %15s %15s\n", "workload", "kernels", "us a step", "GB/s", "first, cold ms",
           "first, warm ms");
    for (int i = 0; i < WORKLOADS; i++) {
        wf_plan *plan = compile_workload(&workloads[i], device);
        fill_with_normals(&workloads[i], plan, device);
        double time;
        check(wf_plan_benchmark(plan, 0.5, &time, NULL, NULL));
        printf("%-14s %8d %12.2f %9.1f %15.1f %15.1f\n", workloads[i].name, wf_plan_kernel_count(plan), time,
               (double)wf_plan_traffic_bytes(plan) / time / 1e3, cold[i], warm[i]);
        wf_plan_free(plan);
    }
    wf_device_close(device);
    return EXIT_SUCCESS;
}
