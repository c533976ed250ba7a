/* What attention promises about hidden keys and run-time limits, in each of a GPU's forms. A device that
 * claims few processors stages the larger cases, and one that claims many shares out their keys. */
#include "runtime/device.h"
#include "tests/support/program_check.h"
#include "tests/support/trial.h"

typedef struct sizes {
    int64_t batch, heads, key_heads, queries, keys, depth, width;
} sizes;

typedef struct operands {
    wf_node *q, *k, *v, *mask, *offsets, *lengths;
    bool causal;
} operands;

static operands operands_in(trial *t, layout order, wf_dtype dtype, sizes s) {
    return (operands){
        .q = trial_input_in(t, order, dtype, BETWEEN(-2, 2), DIMS(s.batch, s.heads, s.queries, s.depth)),
        .k = trial_input_in(t, order, dtype, BETWEEN(-2, 2), DIMS(s.batch, s.key_heads, s.keys, s.depth)),
        .v = trial_input_in(t, order, dtype, BETWEEN(-1, 1), DIMS(s.batch, s.key_heads, s.keys, s.width))};
}

static wf_node *attend(operands o) {
    return wf_attention(o.q, o.k, o.v, o.mask, o.offsets, o.lengths, 0, o.causal);
}

static tolerance allowed_in(wf_dtype dtype) { return SUMMED(wf_is_half(dtype) ? 2 : 32, 0.5); }

static void expect_reference(trial *t, operands o) {
    trial_output(t, attend(o), allowed_in(wf_node_dtype(o.q)), "%s on %s and %s", trial_type_of(t, o.q),
                 trial_type_of(t, o.k), trial_type_of(t, o.v));
}

/* Sets the vector of one key, in every head. */
static void set_key(trial *t, const wf_node *cache, int64_t key, double number) {
    int64_t keys = wf_node_dim(cache, 2), columns = wf_node_dim(cache, 3);
    for (int64_t first = key * columns; first < wf_node_size(cache); first += keys * columns)
        for (int64_t column = 0; column < columns; column++) trial_set(t, cache, first + column, number);
}

static const wf_dtype engines[] = {WF_BF16, WF_F32};

DEVICE_TEST(attention, a_row_that_sees_nothing_is_zero) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 4; i++) {
        int64_t keys = 127 + i % 2;
        operands o = operands_in(t, PACKED, engines[i / 2], (sizes){1, 1, 1, 3, keys, 16, 16});
        bool adds = i == 0 || i == 3;
        o.mask = trial_input(t, adds ? engines[i / 2] : WF_BOOL, ANY_VALUES, DIMS(keys));
        for (int64_t key = 0; key < keys; key++) trial_set(t, o.mask, key, adds ? -INFINITY : 0);
        trial_output(t, attend(o), EXACT, "case %d", i);
        trial_expect(t, NUMBERS(0));
    }
    trial_check(t, device);
}

/* Such a mask absorbs the scores, which leaves a row of it uniform and not empty. */
KERNEL_TEST(attention, the_lowest_finite_mask_is_not_infinite) {
    trial *t = trial_new_large(0);
    operands o = operands_in(t, PACKED, WF_F32, (sizes){1, 1, 1, 2, 40, 8, 8});
    o.mask = trial_input(t, WF_F32, BETWEEN(-1, 1), DIMS(2, 40));
    for (int i = 0; i < 60; i++) trial_set(t, o.mask, i, -0x1.fffffep127);
    expect_reference(t, o);
    trial_check(t, device);
}

SCHEDULE_TEST(attention, hidden_keys_may_hold_anything) {
    static const sizes cases[] = {{1, 2, 1, 1, 90, 16, 32}, {1, 1, 1, 70, 70, 16, 16}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < 4; i++) {
        sizes s = cases[i % 2];
        operands o = operands_in(t, PACKED, engines[i / 2], s);
        o.causal = s.queries > 1;
        o.mask = trial_input(t, WF_BOOL, ANY_VALUES, DIMS(s.keys));
        for (int key = 0; key < s.keys; key++) trial_set(t, o.mask, key, key % 23 != 0);
        for (int key = 0; key < s.keys; key += 23) {
            set_key(t, o.k, key, key % 2 ? NAN : INFINITY);
            set_key(t, o.v, key, key % 2 ? -INFINITY : NAN);
        }
        /* Only later queries see these. */
        trial_set(t, o.v, 35 * s.width + 1, NAN);
        trial_set(t, o.v, 50 * s.width + 2, INFINITY);
        if (o.causal) set_key(t, o.k, 66, NAN);
        expect_reference(t, o);
    }
    trial_check(t, device);
}

/* A tile's spare slots repeat the last key. */
SCHEDULE_TEST(attention, the_last_value_may_be_infinite) {
    static const sizes cases[] = {{1, 1, 1, 2, 21, 16, 16}, {1, 1, 1, 70, 70, 16, 16}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < 4; i++) {
        sizes s = cases[i % 2];
        operands o = operands_in(t, i == 1 ? MISALIGNED : PACKED, engines[i / 2], s);
        trial_set(t, o.v, s.keys * s.width - 3, INFINITY);
        expect_reference(t, o);
    }
    trial_check(t, device);
}

SCHEDULE_TEST(attention, limits_may_be_any_numbers) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 2; i++) {
        operands o = operands_in(t, PACKED, engines[i], (sizes){6, 1, 1, 35, 66, 16, 8});
        o.lengths = GIVEN(WF_I64, -0x1p63, 0, 0x1p63, 0x1p32, 65, 66);
        o.offsets = GIVEN(WF_I64, 0, 0, 0x1p63, -0x1p63, 0x1p32, -20);
        o.causal = true;
        expect_reference(t, o);
    }
    trial_check(t, device);
}

KERNEL_TEST(attention, long_caches_at_every_fill) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 4; i++) {
        int64_t group = i % 2 ? 11 : 1;
        operands o = operands_in(t, PACKED, engines[i / 2], (sizes){4, group, 1, 1, 2100, 16, 16});
        o.lengths = GIVEN(WF_I32, 0, 100, 1025, 2100);
        expect_reference(t, o);
    }
    trial_check(t, device);
}

static void check_sizes(wf_device *device, wf_dtype dtype) {
    static const sizes cases[] = {
        {1, 2, 1, 9, 17, 1, 1},     {1, 3, 1, 23, 67, 40, 72}, {1, 1, 1, 34, 65, 81, 131},
        {1, 1, 1, 3, 19, 530, 600}, {1, 1, 1, 130, 70, 8, 24},
    };
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        operands o = operands_in(t, PACKED, dtype, cases[i]);
        o.causal = i % 3 == 1;
        expect_reference(t, o);
    }
    trial_check(t, device);
}

SCHEDULE_TEST(attention, odd_sizes_f16) { check_sizes(device, WF_F16); }
SCHEDULE_TEST(attention, odd_sizes_f32) { check_sizes(device, WF_F32); }
KERNEL_TEST(attention, odd_sizes_f64) { check_sizes(device, WF_F64); }

/* As on a device that such a problem fills many times over. */
KERNEL_TEST(attention, the_largest_tiles) {
    device->target.processors = 1;
    trial *t = trial_new_large(0);
    for (int i = 0; i < 2; i++) {
        operands o = operands_in(t, PACKED, engines[i], (sizes){1, 2, 1, 135, 135, 32, 32});
        o.causal = true;
        expect_reference(t, o);
    }
    trial_check(t, device);
}

KERNEL_TEST(attention, many_rows_of_a_deep_head) {
    device->target.processors = 1;
    trial *t = trial_new_large(0);
    operands o = operands_in(t, PACKED, WF_F32, (sizes){1, 2, 1, 90, 21, 100, 72});
    o.mask = trial_input(t, WF_F32, BETWEEN(-2, 2), DIMS(90, 21));
    expect_reference(t, o);
    trial_check(t, device);
}

/* The shim plans as for sm_90, though its products are those of any GPU. */
static void need_sm_90(wf_device *device) {
    if (!strcmp(device->backend->name, "shim")) {
        device->target.shared_bytes = gpu_target(90).shared_bytes;
        device->target.group_products = true;
    }
    if (!device->target.group_products) cr_skip_test("this GPU is not sm_90");
}

static void check_schedules(trial *t, wf_device *device, const char *wanted, const char *unwanted) {
    wf_plan *plan = wf_compile(t->graph, device, NULL);
    cr_assert_not_null(plan, "%s", wf_last_error());
    char *report = wf_plan_explain(plan, 0);
    cr_expect(strstr(report, wanted) && !strstr(report, unwanted), "%s", report);
    wf_free(report);
    wf_plan_free(plan);
    trial_check(t, device);
}

#define GPU_TEST(name)                                                                                       \
    TEST_ON(shim, false, attention, name)                                                                    \
    TEST_ON(cuda, false, attention, name)                                                                    \
    static void attention_##name(wf_device *device)

GPU_TEST(groups_of_warps) {
    static const sizes cases[] = {
        {2, 2, 1, 70, 150, 32, 16}, {1, 1, 1, 40, 70, 72, 200}, {1, 1, 1, 130, 67, 9, 24}};
    need_sm_90(device);
    device->target.processors = 1;
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        operands o = operands_in(t, i == 2 ? MISALIGNED : PACKED, i % 2 ? WF_BF16 : WF_F16, cases[i]);
        if (i == 0) {
            o.causal = true;
            o.offsets = GIVEN(WF_I32, 80, -40);
            o.lengths = GIVEN(WF_I32, 140, 150);
            trial_set(t, o.v, 100 * 16 + 1, NAN);
        }
        if (i == 1) trial_set(t, o.v, 70 * 200 - 1, INFINITY);
        if (i == 2) o.mask = trial_input(t, WF_BOOL, ANY_VALUES, DIMS(130, 67));
        expect_reference(t, o);
    }
    check_schedules(t, device, "groups of warps", "on tensor cores");
}

SCHEDULE_TEST(attention, layouts_prologues_and_epilogues) {
    static const layout layouts[] = {MISALIGNED, COLUMN_MAJOR, REVERSED, PACKED};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(layouts); i++) {
        wf_dtype dtype = engines[i % 2];
        operands o = operands_in(t, layouts[i], dtype, (sizes){1, 2, 2, 40, 70, 24, 24});
        /* These are not zero where a tile is padded. */
        if (i >= 2) o.q = wf_add(o.q, WEAK(0.5)), o.k = wf_sub(o.k, WEAK(0.5));
        wf_node *state = trial_input(t, dtype, BETWEEN(-0.5, 0.5), DIMS(1, 40, 2, 24));
        trial_assign(t, state, wf_add(state, wf_transpose(attend(o), 1, 2)), allowed_in(dtype));
    }
    trial_check(t, device);
}

static void expect_gradients(trial *t, operands o) {
    wf_node *y = attend(o), *x[] = {o.q, o.k, o.v}, *gradients[3];
    wf_node *cotangent = trial_input(t, wf_node_dtype(y), BETWEEN(-1, 1), 4, wf_node_shape(y));
    cr_assert_eq(wf_vjp(1, &y, &cotangent, 3, x, gradients), WF_OK, "%s", wf_last_error());
    for (int i = 0; i < 3; i++)
        trial_output(t, gradients[i], SUMMED(4, 1), "gradient %d of %s on %s", i, trial_type_of(t, o.q),
                     trial_type_of(t, o.k));
}

/* Where launches claim to cost nothing, even these sizes get the kernels that store no scores. */
static void check_fused_gradients(trial *t, wf_device *device) {
    device->target.launch_ns = 0;
    device->target.library = 0;
    check_schedules(t, device, "key_gradients", "tiled");
}

GPU_TEST(gradients_at_odd_sizes) {
    static const sizes cases[] = {
        {1, 1, 1, 130, 130, 16, 16}, {2, 3, 1, 23, 67, 24, 9}, {1, 1, 1, 65, 35, 40, 72}};
    static const layout layouts[] = {PACKED, MISALIGNED, PACKED};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        operands o = operands_in(t, layouts[i], i % 2 ? WF_F16 : WF_BF16, cases[i]);
        o.causal = i == 0;
        if (i == 1) o.mask = trial_input(t, WF_BOOL, ANY_VALUES, DIMS(3, 23, 67));
        if (i == 2) {
            o.mask = trial_input(t, WF_F32, BETWEEN(-2, 2), DIMS(65, 35));
            for (int at = 0; at < 3 * 35 + 9; at++)
                trial_set(t, o.mask, at, at < 35 ? -0x1.fffffep127 : -INFINITY);
        }
        expect_gradients(t, o);
    }
    check_fused_gradients(t, device);
}

/* The first has parts that overlap. */
GPU_TEST(gradients_of_deep_heads) {
    static const sizes cases[] = {{1, 1, 1, 66, 70, 136, 24}, {1, 1, 1, 64, 33, 200, 256}};
    need_sm_90(device);
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) expect_gradients(t, operands_in(t, PACKED, WF_F16, cases[i]));
    check_fused_gradients(t, device);
}

GPU_TEST(gradients_at_any_limits) {
    device->target.processors = 1; /* so that the heads stay together */
    trial *t = trial_new_large(0);
    operands o = operands_in(t, PACKED, WF_F16, (sizes){6, 2, 1, 35, 70, 8, 8});
    o.lengths = GIVEN(WF_I64, -0x1p63, 66, 66, 3, 65, 64);
    o.offsets = GIVEN(WF_I64, 0, 40, 0x1p63, -0x1p63, 0, -20);
    o.causal = true;
    set_key(t, o.k, 66, NAN);
    set_key(t, o.v, 69, INFINITY);
    expect_gradients(t, o);
    check_fused_gradients(t, device);
}

/* Offsets that are not known to be zero keep it in one piece. */
NATIVE_TEST(attention, a_long_causal_gradient_is_the_same_in_bands) {
    trial *t = trial_new_large(0);
    operands o = operands_in(t, PACKED, WF_F64, (sizes){1, 1, 1, 1030, 400, 2, 2});
    o.causal = true;
    o.lengths = GIVEN(WF_I32, 350);
    wf_node *x[] = {o.q, o.k, o.v}, *gradients[2][3];
    wf_node *cotangent = trial_input(t, WF_F64, BETWEEN(-1, 1), DIMS(1, 1, 1030, 2));
    for (int whole = 0; whole < 2; whole++) {
        if (whole) o.offsets = GIVEN(WF_I32, 0);
        wf_vjp(1, (wf_node *[]){attend(o)}, &cotangent, 3, x, gradients[whole]);
    }
    for (int i = 0; i < 3; i++) {
        trial_output(t, wf_sub(gradients[0][i], gradients[1][i]), SUMMED(1000, 1), "gradient %d", i);
        trial_expect(t, NUMBERS(0));
    }
    trial_check(t, device);
}

KERNEL_TEST(attention, half_rows_at_an_odd_offset_and_pitch) {
    trial *t = trial_new_large(0);
    operands o = operands_in(t, PACKED, WF_F16, (sizes){4, 5, 5, 1, 4, 67, 67});
    expect_reference(t, (operands){wf_slice(o.q, 3, 1, 65, 1), wf_slice(o.k, 3, 1, 65, 1),
                                   .v = wf_slice(o.v, 3, 1, 65, 1)});
    trial_check(t, device);
}
