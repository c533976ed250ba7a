/* Maps that read some of a product's columns, and on a GPU join its epilogue. */
#include "runtime/device.h"
#include "tests/support/trial.h"

static wf_node *small(trial *t, wf_dtype dtype, int32_t rank, const int64_t *shape) {
    return trial_input(t, dtype, WHOLE(-2, 2), rank, shape);
}

static trial *trial_of_one_kernel(const wf_device *device) {
    trial *t = trial_new(0);
    t->most_kernels = device->target.dialect == WF_DIALECT_CUDA;
    return t;
}

/* The last position is out of range. */
KERNEL_TEST(followers, a_projection_updates_its_caches) {
    static const double positions[] = {4, -1, 5};
    for (int i = 0; i < WF_COUNT(positions); i++) {
        trial *t = trial_of_one_kernel(device);
        t->bad_index = i == 2;
        wf_dtype dtype = i ? WF_F32 : WF_BF16;
        int64_t rows = 1 + 4 * i;
        wf_node *all = wf_matmul(small(t, dtype, DIMS(rows, 24)), small(t, dtype, DIMS(24, 3 * 30)));
        wf_node *position = trial_given(t, WF_I32, 1, &positions[i]);
        for (int64_t first = 30; first <= 60; first += 30) {
            wf_node *cache = trial_input(t, dtype, WHOLE(50, 99), DIMS(rows, 3, 5, 10));
            wf_node *heads = wf_reshape(wf_slice(all, 1, first, first + 30, 1), DIMS(rows, 3, 1, 10));
            trial_assign(t, cache, wf_scatter(cache, position, heads, 2), EXACT);
        }
        trial_output(t, all, EXACT, "all the columns");
        trial_check(t, device);
    }
}

KERNEL_TEST(followers, ragged_slices_with_loads_and_gathers_of_their_own) {
    trial *t = trial_of_one_kernel(device);
    wf_node *all = wf_matmul(small(t, WF_F32, DIMS(2, 37, 40)), small(t, WF_F32, DIMS(2, 40, 132)));
    wf_node *state = small(t, WF_F32, DIMS(2, 37, 61));
    trial_assign(t, state, wf_add(state, wf_slice(all, 2, 3, 64, 1)), EXACT);
    wf_node *places = wf_cast(wf_abs(wf_slice(all, 2, 64, 128, 1)), WF_I32);
    trial_output(t, wf_take(trial_input(t, WF_I8, ANY_VALUES, DIMS(161)), places, 0), EXACT, "looked up");
    trial_output(t, all, EXACT, "all the columns");
    trial_check(t, device);
}

/* Other blocks would still be reading the operand, or would not yet have made the mirrored columns. */
KERNEL_TEST(followers, what_other_blocks_need_or_make_must_wait) {
    for (int mirrored = 0; mirrored < 2; mirrored++) {
        trial *t = trial_new(0);
        wf_node *x = small(t, WF_F32, DIMS(3, 64)), *all = wf_matmul(x, small(t, WF_F32, DIMS(64, 200)));
        wf_node *part = wf_slice(all, 1, 100, 164, 1);
        if (mirrored)
            trial_output(t, wf_add(part, wf_flip(part, 1)), EXACT, "mirrored");
        else
            trial_assign(t, x, part, EXACT);
        trial_output(t, all, EXACT, "all the columns");
        wf_plan *plan = wf_compile(t->graph, device, NULL);
        cr_expect_gt(wf_plan_kernel_count(plan), 1);
        wf_plan_free(plan);
        trial_check(t, device);
    }
}

/* The other columns, and the position once it has moved on, are out of range. */
KERNEL_TEST(followers, a_map_of_one_point_checks_only_its_own_indices) {
    trial *t = trial_of_one_kernel(device);
    wf_node *weights = trial_input(t, WF_I32, WHOLE(7, 9), DIMS(2, 300)), *position = GIVEN(WF_I32, 2);
    for (int row = 0; row < 2; row++) trial_set(t, weights, row * 300 + 5, 0);
    wf_node *all = wf_matmul(GIVEN(WF_I32, 1, 1), weights), *table = GIVEN(WF_I32, 10, 20, 30);
    wf_node *found = wf_add(wf_take(table, wf_slice(all, 0, 5, 6, 1), 0), wf_take(table, position, 0));
    EXPECT_OUTPUT(t, found, 40);
    trial_assign(t, position, wf_add(position, found), EXACT);
    trial_output(t, all, EXACT, "all the columns");
    trial_check(t, device);
}
