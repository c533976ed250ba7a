/* Sorts and selections, at lengths around each tile's edge and with each size of key. */
#include "runtime/device.h"
#include "tests/support/trial.h"

typedef struct sort_case {
    wf_dtype dtype;
    int64_t rows, length, wanted;
} sort_case;

/* Few distinct values make many ties, which only a stable sort gets right. */
static void check_orders(wf_device *device, int count, const sort_case *cases) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < count; i++) {
        const sort_case *c = &cases[i];
        wf_node *x = trial_input(t, c->dtype, (values){-100, 100, i % 2, 20}, DIMS(c->rows, c->length));
        trial_output(t, wf_arg_top_k(x, c->wanted, 1, i % 3 == 0), EXACT, "%d of %s", (int)c->wanted,
                     trial_type_of(t, x));
    }
    trial_check(t, device);
}

SCHEDULE_TEST(sort, short_rows) {
    static const sort_case cases[] = {{WF_F32, 515, 2, 2},    {WF_U8, 300, 7, 7},   {WF_F64, 70, 64, 64},
                                      {WF_I64, 9, 33, 33},    {WF_BF16, 33, 65, 8}, {WF_I32, 5, 513, 513},
                                      {WF_F32, 2, 4096, 4096}};
    check_orders(device, WF_COUNT(cases), cases);
}

SCHEDULE_TEST(sort, long_rows) {
    static const sort_case cases[] = {
        {WF_F32, 2, 4097, 4097}, {WF_I64, 1, 6145, 6145}, {WF_I8, 1, 20001, 20001}};
    check_orders(device, WF_COUNT(cases), cases);
}

KERNEL_TEST(sort, rows_that_go_by_digits) {
    static const sort_case cases[] = {{WF_F16, 2, 70001, 70001}, {WF_BOOL, 3, 17000, 17000}};
    check_orders(device, WF_COUNT(cases), cases);
}

/* These would need rows of millions, so the GPU claims that launches save time. */
KERNEL_TEST(sort, wide_keys_that_go_by_digits) {
    if (device->target.dialect == WF_DIALECT_CUDA) device->target.launch_ns = -1e6;
    check_orders(device, 1, &(sort_case){WF_F64, 2, 4099, 4099});
}

SCHEDULE_TEST(sort, first_few_of_long_rows) {
    static const sort_case cases[] = {{WF_F32, 1, 50257, 50},
                                      {WF_F16, 3, 1024, 128},
                                      {WF_F64, 2, 4099, 1},
                                      {WF_F32, 1, 20000, 129},
                                      {WF_I16, 1, 13000, 4500}};
    check_orders(device, WF_COUNT(cases), cases);
}

/* Rising, level and periodic rows put the wanted keys where a selection's filter does least. */
KERNEL_TEST(sort, selection_from_regular_rows) {
    trial *t = trial_new_large(0);
    wf_node *periods = wf_reshape(GIVEN(WF_I32, 1, 256, 1000, 100000), DIMS(4, 1));
    wf_node *x = wf_mod(wf_cumsum(trial_input(t, WF_I32, WHOLE(1, 1), DIMS(9000)), 0), periods);
    trial_output(t, wf_arg_top_k(wf_cast(x, WF_F32), 100, 1, true), EXACT, "largest");
    trial_output(t, wf_arg_top_k(wf_cast(x, WF_F32), 100, 1, false), EXACT, "smallest");
    trial_check(t, device);
}

/* The last of 65,536 keys that are all ones packs to the same bits as padding. */
KERNEL_TEST(sort, the_highest_key_is_not_lost) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_U16, WHOLE(65534, 65535), DIMS(65536));
    trial_set(t, x, 65535, 65535);
    trial_output(t, wf_argsort(x, 0, false), EXACT, "positions");
    trial_check(t, device);
}

/* The other threads of its block hold padding, whose positions are out of range. */
KERNEL_TEST(sort, a_single_result_reports_no_bad_index) {
    trial *t = trial_new(0);
    trial_output(t, wf_top_k(trial_input(t, WF_I64, ANY_VALUES, DIMS(7)), 1, 0, true), EXACT, "the largest");
    wf_node *place = wf_arg_top_k(trial_input(t, WF_F64, BETWEEN(0, 1), DIMS(5)), 1, 0, false);
    wf_node *marks = trial_input(t, WF_F32, WHOLE(1, 9), DIMS(5));
    trial_assign(t, marks, wf_scatter(marks, place, GIVEN(WF_F32, 0), 0), EXACT);
    trial_check(t, device);
}

KERNEL_TEST(sort, values_and_positions_share_a_kernel) {
    trial *t = trial_new(0);
    t->most_kernels = 1;
    wf_node *x = wf_abs(trial_input(t, WF_F32, WHOLE(-99, 99), DIMS(37, 60)));
    trial_output(t, wf_top_k(x, 4, 1, true), EXACT, "values");
    trial_output(t, wf_arg_top_k(x, 4, 1, true), EXACT, "positions");
    trial_check(t, device);
}

NATIVE_TEST(sort, large_sorts) {
    static const sort_case cases[] = {{WF_F32, 1, 1100003, 1100003},
                                      {WF_I64, 1, 2200001, 2200001},
                                      {WF_F32, 70000, 5, 5},
                                      {WF_F32, 1, 700000, 100}};
    check_orders(device, WF_COUNT(cases), cases);
}
