/* Maps that are large enough for a CPU to cut into pieces or unroll, and functions of whole strips. */
#include "tests/support/trial.h"

#define CPU_TEST(name)                                                                                       \
    TEST_ON(cpu, false, cpu_pieces, name)                                                                    \
    static void cpu_pieces_##name(wf_device *device)

static wf_node *gradient_of_steps(trial *t, wf_node *x, int64_t step) {
    wf_node *picked = wf_slice(wf_slice(x, 0, 1, INT64_MAX, step), 1, 0, INT64_MAX, step), *gradient = NULL;
    cr_assert_eq(wf_grad(wf_sum(wf_mul(picked, picked), AXES(0, 1), false), 1, &x, &gradient), WF_OK);
    trial_note(t, "a step of %d", (int)step);
    return gradient;
}

CPU_TEST(joins_pads_and_steps) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_F32, WHOLE(-9, 9), DIMS(131, 127));
    wf_node *y = trial_input_in(t, COLUMN_MAJOR, WF_F32, WHOLE(-9, 9), DIMS(131, 127));
    wf_node *edge = wf_slice(y, 1, 0, 3, 1);
    trial_output(t, wf_neg(wf_concat(NODES(x, edge, wf_abs(y)), 1)), EXACT, "joined");
    trial_output(t, wf_stack(NODES(x, y, wf_neg(x)), 2), EXACT, "interleaved");
    trial_output(t, wf_pad(x, 2, (int64_t[]){1, 2}, (int64_t[]){2, 1}, WEAK(7)), EXACT, "padded");
    trial_output(t, gradient_of_steps(t, x, 2), EXACT, "every other");
    trial_output(t, gradient_of_steps(t, y, 3), EXACT, "every third");
    trial_check(t, device);
}

CPU_TEST(gathers_and_state_in_pieces) {
    trial *t = trial_new_large(0);
    wf_node *table = trial_input(t, WF_F16, WHOLE(-9, 9), DIMS(20, 70));
    wf_node *rows = wf_take(table, trial_input(t, WF_I32, WHOLE(-20, 19), DIMS(130)), 0);
    wf_node *state = trial_input(t, WF_F16, WHOLE(-9, 9), DIMS(130, 140));
    trial_assign(t, state, wf_add(state, wf_concat(NODES(rows, wf_flip(rows, 1)), 1)), EXACT);
    trial_check(t, device);
}

CPU_TEST(remainders_of_any_quotient) {
    trial *t = trial_new_large(0);
    for (wf_dtype dtype = WF_F32; dtype <= WF_F64; dtype++) {
        wf_node *a = trial_input(t, dtype, ANY_VALUES, DIMS(4099)),
                *b = trial_input(t, dtype, ANY_VALUES, DIMS(4099));
        wf_node *near_multiple = wf_mul(b, trial_input(t, dtype, WHOLE(-9000000, 9000000), DIMS(4099)));
        trial_output(t, wf_fmod(a, b), EXACT, "fmod");
        trial_output(t, wf_mod(near_multiple, b), EXACT, "mod");
        trial_output(t, wf_floor_div(near_multiple, b), EXACT, "floor_div");
    }
    trial_check(t, device);
}

CPU_TEST(random_words_at_each_spacing) {
    trial *t = trial_new_large(0);
    wf_node *state = trial_random_state(t);
    trial_output(t, wf_uniform(state, WF_F32, DIMS(1103)), EXACT, "neighbours");
    trial_output(t, wf_uniform(state, WF_F64, DIMS(1103)), EXACT, "every other");
    trial_output(t, wf_integers(state, WF_I64, DIMS(301), 0, INT64_C(1) << 40), EXACT, "every third");
    trial_output(t, wf_flip(wf_uniform(state, WF_F32, DIMS(301)), 0), EXACT, "backwards");
    trial_check(t, device);
}

CPU_TEST(triangles) {
    static const int64_t shapes[][3] = {
        {37, 901, 0}, {901, 37, -3}, {5, 7001, 3000}, {181, 181, 90}, {181, 181, 1}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(shapes); i++) {
        int64_t rows = shapes[i][0], columns = shapes[i][1];
        wf_node *x =
            trial_input_in(t, i % 2 ? PACKED : COLUMN_MAJOR, WF_F32, WHOLE(1, 9), DIMS(rows, columns));
        wf_node *row = wf_reshape(wf_arange(t->graph, WF_I64, 0, rows, 1), DIMS(rows, 1)),
                *column = wf_arange(t->graph, WF_I64, 0, columns, 1);
        wf_node *shift = WEAK_INT(shapes[i][2]);
        wf_node *kept = i % 2 ? wf_lt(row, wf_sub(column, shift)) : wf_ge(wf_add(row, shift), column);
        trial_output(t, wf_where(kept, x, WEAK(0)), EXACT, "triangle %d", i);
    }
    trial_check(t, device);
}

CPU_TEST(short_rows) {
    trial *t = trial_new_large(0);
    wf_node *parts[11];
    for (int i = 0; i < WF_COUNT(parts); i++) parts[i] = trial_input(t, WF_F32, WHOLE(-9, 9), DIMS(3001, 2));
    trial_output(t, wf_stack(WF_COUNT(parts), parts, 2), EXACT, "stacked");
    trial_output(t, wf_concat(7, parts, 1), EXACT, "joined");
    wf_node *x = trial_input(t, WF_F16, WHOLE(-9, 9), DIMS(9001, 5));
    trial_output(t, wf_pad(x, 2, (int64_t[]){1, 2}, (int64_t[]){2, 1}, WEAK(7)), EXACT, "padded");
    trial_check(t, device);
}

CPU_TEST(short_broadcast_rows) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input_in(t, PADDED_ROWS, WF_I32, ANY_VALUES, DIMS(20001, 7));
    trial_output(t, wf_add(x, trial_input(t, WF_I32, ANY_VALUES, DIMS(7))), EXACT, "sum");
    trial_check(t, device);
}
