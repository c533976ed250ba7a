/* The forms that a product takes: each way of splitting k, each layout, and the library. Whole numbers make
 * every sum exact. */
#include <inttypes.h>

#include "kernels/program.h"
#include "tests/support/program_check.h"
#include "tests/support/trial.h"

typedef struct product {
    wf_dtype dtype;
    int64_t batch, m, k, n;
} product;

static wf_node *matrices(trial *t, wf_dtype dtype, bool transposed, int64_t batch, int64_t rows,
                         int64_t columns) {
    wf_node *x = trial_input(t, dtype, WHOLE(-2, 2),
                             DIMS(batch, transposed ? columns : rows, transposed ? rows : columns));
    return transposed ? wf_transpose(x, 1, 2) : x;
}

static void check_in_every_layout(wf_device *device, int count, const product *cases) {
    for (const product *c = cases; c < cases + count; c++) {
        trial *t = trial_new_large(0);
        for (int layout = 0; layout < 4; layout++) {
            wf_node *y = wf_matmul(matrices(t, c->dtype, layout & 1, c->batch, c->m, c->k),
                                   matrices(t, c->dtype, layout & 2, c->batch, c->k, c->n));
            trial_output(t, wf_abs(y), EXACT, "%s from k = %" PRId64 ", layout %d", trial_type_of(t, y), c->k,
                         layout);
        }
        trial_check(t, device);
    }
}

#define CHECK_IN_EVERY_LAYOUT(...) check_in_every_layout(device, LIST_OF(product, __VA_ARGS__))

SCHEDULE_TEST(matmul, thin) {
    CHECK_IN_EVERY_LAYOUT({WF_F16, 1, 3, 200, 72}, {WF_F32, 2, 300, 12, 3}, {WF_I16, 1, 4, 36, 520});
}

SCHEDULE_TEST(matmul, tiles_with_ragged_edges) {
    CHECK_IN_EVERY_LAYOUT({WF_BF16, 1, 72, 104, 136}, {WF_F32, 1, 132, 76, 68}, {WF_F64, 2, 5, 50, 18});
}

/* These split k across a cluster or, when it is longest, into chunks. */
KERNEL_TEST(matmul, long_sums) {
    CHECK_IN_EVERY_LAYOUT({WF_BF16, 1, 1, 4104, 16}, {WF_F64, 1, 8, 3000, 2}, {WF_F32, 1, 2, 40000, 3},
                          {WF_F16, 1, 12, 2056, 8}, {WF_F32, 1, 9, 12004, 6});
}

KERNEL_TEST(matmul, as_reductions) {
    CHECK_IN_EVERY_LAYOUT({WF_F16, 70, 3, 3, 3}, {WF_BF16, 1, 1, 5000, 1}, {WF_I8, 2, 9, 1, 40});
}

/* Each unit combines so many columns: `apart` from each other, or neighbours if that is 1. */
static void add_cell(trial *t, product size, int taps, bool neighbours, bool transposed) {
    wf_node *z = wf_matmul(matrices(t, size.dtype, false, size.batch, size.m, size.k),
                           matrices(t, size.dtype, transposed, size.batch, size.k, size.n * taps));
    z = wf_add(z, trial_input(t, size.dtype, WHOLE(-2, 2), DIMS(size.n * taps)));
    wf_node *cell = trial_input(t, size.dtype, WHOLE(-2, 2), DIMS(size.batch, size.m, size.n));
    for (int tap = taps - 1; tap >= 0; tap--) {
        wf_node *gate = neighbours ? wf_slice(z, 2, tap, INT64_MAX, taps)
                                   : wf_slice(z, 2, tap * size.n, (tap + 1) * size.n, 1);
        cell = wf_sub(gate, wf_add(cell, cell));
    }
    trial_output(t, cell, EXACT, "%s from %d taps, k = %" PRId64, trial_type_of(t, cell), taps, size.k);
}

SCHEDULE_TEST(matmul, gates_join_the_epilogue) {
    static const product sizes[] = {{WF_F32, 1, 8, 256, 64},  {WF_F16, 1, 1, 1500, 40},
                                    {WF_BF16, 2, 37, 40, 21}, {WF_F32, 1, 3, 50, 7},
                                    {WF_F64, 1, 70, 9, 1},    {WF_F16, 1, 16, 2048, 16}};
    for (int i = 0; i < WF_COUNT(sizes); i++) {
        trial *t = trial_new_large(0);
        for (int taps = 2; taps <= 4; taps++)
            add_cell(t, sizes[i], taps, (i + taps) % 3 == 0, (i + taps) % 2);
        trial_check(t, device);
    }
}

/* 257 is no bf16, so rounding the product first would give 256, and then 0. */
KERNEL_TEST(matmul, a_bias_is_added_before_rounding) {
    trial *t = trial_new(0);
    t->fused_only = true;
    for (int64_t rows = 1; rows <= 9; rows += 8) {
        wf_node *y = wf_matmul(trial_input(t, WF_BF16, WHOLE(1, 1), DIMS(rows, 257)),
                               trial_input(t, WF_BF16, WHOLE(1, 1), DIMS(257, 6)));
        y = wf_add(y, trial_input(t, WF_BF16, WHOLE(-256, -256), DIMS(6)));
        EXPECT_OUTPUT(t, wf_max(y, AXES(1), false), 1);
    }
    trial_check(t, device);
}

/* A tile reaches past the end of k, where 0 must not meet what a prologue or a broadcast leaves there. */
KERNEL_TEST(matmul, nothing_leaks_in_past_the_end) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 4; i++) {
        wf_dtype dtype = i & 1 ? WF_F32 : WF_F16;
        int64_t rows = i & 2 ? 19 : 1;
        wf_node *x = trial_input(t, dtype, WHOLE(1, 2), DIMS(rows, 21)),
                *w = trial_input(t, dtype, WHOLE(1, 2), DIMS(21, 10));
        trial_output(t, wf_matmul(wf_div(WEAK(2), x), wf_div(WEAK(2), w)), EXACT, "reciprocals, case %d", i);
        wf_node *column = trial_input(t, dtype, WHOLE(1, 2), DIMS(rows, 1));
        trial_set(t, column, 0, INFINITY);
        trial_output(t, wf_matmul(wf_broadcast(column, DIMS(rows, 21)), w), EXACT, "a broadcast, case %d", i);
    }
    trial_check(t, device);
}

/* Rules alone: these need no device. */

static int count_library_calls(wf_graph *graph, wf_node *result, int launches) {
    wf_output(graph, "y", result);
    wf_target target = gpu_target(90);
    target.library = WF_LIBRARY_MATMUL;
    wf_program *program = wf_program_new(graph, &target, NULL);
    cr_assert_not_null(program, "%s", wf_last_error());
    cr_expect_eq(program->launches.count, launches, "%d launches", program->launches.count);
    int calls = 0;
    WF_EACH (launch, program->launches) calls += launch->library != NULL;
    wf_program_free(program);
    wf_graph_free(graph);
    return calls;
}

Test(matmul, small_products_fuse_and_large_ones_go_to_the_library) {
    for (int64_t size = 64; size <= 4096; size *= 64) {
        wf_graph *g = wf_graph_new();
        wf_node *x = wf_input(g, "x", WF_BF16, DIMS(size, size));
        wf_node *y = wf_relu(wf_matmul(x, wf_transpose(x, 0, 1)));
        cr_expect_eq(count_library_calls(g, y, size == 64 ? 1 : 2), size != 64);
    }
}

Test(matmul, an_operand_that_the_library_cannot_read_is_copied) {
    wf_graph *g = wf_graph_new();
    wf_node *heads = wf_input(g, "heads", WF_F16, DIMS(32, 4096, 64)),
            *w = wf_input(g, "w", WF_F16, DIMS(2048, 2048));
    wf_node *joined = wf_reshape(wf_transpose(heads, 0, 1), DIMS(4096, 2048));
    cr_expect_eq(count_library_calls(g, wf_relu(wf_matmul(joined, w)), 3), 1);
}

Test(matmul, a_large_convolution_stores_no_windows) {
    wf_graph *g = wf_graph_new();
    wf_node *x = wf_input(g, "x", WF_F16, DIMS(32, 256, 56, 56)),
            *w = wf_input(g, "w", WF_F16, DIMS(256, 256, 3, 3));
    cr_expect_eq(count_library_calls(g, wf_relu(wf_conv2d(x, w, NULL, 1, 1)), 1), 0);
}

Test(matmul, many_dilated_f32_filters_share_stored_windows) {
    wf_graph *g = wf_graph_new();
    wf_node *x = wf_input(g, "x", WF_F32, DIMS(32, 128, 28, 28)),
            *w = wf_input(g, "w", WF_F32, DIMS(128, 128, 3, 3));
    cr_expect_eq(count_library_calls(g, wf_conv(x, w, NULL, 2, NULL, NULL, (int64_t[]){2, 2}, 1), 2), 1);
}
