/* Seeded random graphs: fused against unfused, and both against the reference evaluator.
 *
 * A failure prints its seed and its graph. WEFT_TEST_SEED=N runs that seed alone. */
#include <stdlib.h>

#include "tests/support/steps.h"

#define STEPS(...) LIST_OF(generator_step *const, __VA_ARGS__)
#define ARITHMETIC step_elementwise, step_elementwise, step_elementwise, step_where, step_cast
#define SIMPLE_VIEWS step_reshape, step_permute, step_broadcast, step_slice
#define VIEWS SIMPLE_VIEWS, step_windows, step_pad, step_concat, step_replace_slice

static void check_graphs(wf_device *device, uint64_t first_seed, int32_t count,
                         generator_step *const *steps) {
    /* NVRTC is quick, and a real GPU is the authority. */
    int graphs = test_effort() * (wf_device_get_kind(device) == WF_DEVICE_CUDA ? 8 : 2);
    const char *chosen = getenv("WEFT_TEST_SEED");
    for (int i = 0; i < (chosen ? 1 : graphs); i++) {
        trial *t = trial_new(chosen ? strtoull(chosen, NULL, 10) : first_seed + i);
        generate(t, 12, count, steps);
        trial_check(t, device);
    }
}

KERNEL_TEST(random_graphs, arithmetic) {
    check_graphs(device, 10000, STEPS(ARITHMETIC, ARITHMETIC, ARITHMETIC, SIMPLE_VIEWS));
}

SCHEDULE_TEST(random_graphs, views) { check_graphs(device, 20000, STEPS(ARITHMETIC, VIEWS)); }

SCHEDULE_TEST(random_graphs, reductions) {
    check_graphs(device, 30000,
                 STEPS(ARITHMETIC, VIEWS, step_reduce, step_reduce, step_reduce_and_reuse,
                       step_reduce_and_reuse, step_reduce_and_reuse, step_normalise));
}

KERNEL_TEST(random_graphs, indexing) {
    check_graphs(device, 40000,
                 STEPS(ARITHMETIC, SIMPLE_VIEWS, step_take, step_take, step_scatter, step_scatter,
                       step_slice_at, step_draw, step_scan, step_sort, step_reduce));
}

SCHEDULE_TEST(random_graphs, layers) {
    check_graphs(device, 50000,
                 STEPS(ARITHMETIC, SIMPLE_VIEWS, step_pad, step_matmul, step_matmul, step_matmul,
                       step_convolve, step_convolve, step_pool, step_attend, step_reduce_and_reuse,
                       step_take));
}

KERNEL_TEST(random_graphs, cells_and_stencils) {
    check_graphs(device, 60000,
                 STEPS(step_elementwise, step_matmul, step_matmul, step_gates, step_gates, step_stencil,
                       step_stencil, step_reduce, step_reduce_and_reuse, step_permute));
}
