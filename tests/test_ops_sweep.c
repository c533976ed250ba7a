/* Every op in the public table, on every type and in every layout, against the reference evaluator. */
#include <string.h>

#include "tests/support/op_bounds.h"
#include "tests/support/trial.h"

/* Rows of odd length, with more elements than one block has threads. */
enum { ROWS = 11, COLUMNS = 67, MOST_OPERANDS = 3 };

typedef struct operand_layouts {
    const char *name;
    layout layouts[MOST_OPERANDS];
} operand_layouts;

static const operand_layouts arrangements[] = {
    {"packed", {PACKED, PACKED, PACKED}},
    {"strided", {REVERSED, REPEATED, EVERY_OTHER}},
    {"transposed", {COLUMN_MAJOR, MISALIGNED, PADDED_ROWS}},
};

/* At the least effort each pair of op and type gets one arrangement, and each op and each type gets all. */
static bool is_swept(int32_t op, wf_dtype dtype, int arrangement) {
    return test_effort() > 1 || (op + dtype) % WF_COUNT(arrangements) == arrangement;
}

static void sweep_ops(wf_device *device, wf_dtype dtype) {
    for (int arrangement = 0; arrangement < WF_COUNT(arrangements); arrangement++) {
        trial *t = trial_new(dtype * WF_COUNT(arrangements) + arrangement);
        t->fused_only = test_effort() < 2 || arrangement > 0;
        wf_node *operands[MOST_OPERANDS];
        for (int i = 0; i < MOST_OPERANDS; i++)
            operands[i] = trial_input_in(t, arrangements[arrangement].layouts[i], dtype, ANY_VALUES,
                                         DIMS(ROWS, COLUMNS));

        for (int32_t op = 0; op < wf_elementwise_count(); op++) {
            if (!(wf_elementwise_kinds(op) & wf_dtype_kind(dtype)) || !is_swept(op, dtype, arrangement))
                continue;
            wf_node *result = wf_apply(op, wf_elementwise_arity(op), operands);
            trial_output(t, result, op_bound(wf_elementwise_name(op), wf_node_dtype(result)), "%s of %s, %s",
                         wf_elementwise_name(op), wf_dtype_name(dtype), arrangements[arrangement].name);
        }
        trial_check(t, device);
    }
}

static void sweep_conversions(wf_device *device, wf_dtype from) {
    trial *t = trial_new_large(from);
    values mostly_special = {-300, 300, false, 2};
    wf_node *x = trial_input(t, from, mostly_special, DIMS(ROWS * COLUMNS));
    wf_node *other = trial_input(t, from, mostly_special, DIMS(ROWS * COLUMNS));
    trial_output(t, wf_where(other, x, wf_flip(x, 0)), EXACT, "where");

    /* A bitcast would show the payload of a NaN, which is not specified. */
    wf_node *number = wf_where(wf_isnan(x), wf_full(t->graph, from, 0, NULL, 1), x);
    for (wf_dtype to = 0; to < WF_DTYPE_COUNT; to++) {
        trial_output(t, wf_cast(x, to), EXACT, "cast from %s", wf_dtype_name(from));
        if (from != WF_BOOL && to != WF_BOOL && wf_dtype_size(from) == wf_dtype_size(to))
            trial_output(t, wf_bitcast(number, to), EXACT, "bitcast from %s", wf_dtype_name(from));
    }
    trial_check(t, device);
}

static void sweep(wf_device *device, wf_kind kinds, int least_size, int most_size) {
    for (wf_dtype dtype = 0; dtype < WF_DTYPE_COUNT; dtype++) {
        int size = wf_dtype_size(dtype);
        if (!(wf_dtype_kind(dtype) & kinds) || size < least_size || size > most_size) continue;
        sweep_ops(device, dtype);
        sweep_conversions(device, dtype);
    }
}

KERNEL_TEST(sweep, signed) { sweep(device, WF_KIND_SIGNED, 1, 8); }
KERNEL_TEST(sweep, unsigned_and_bool) { sweep(device, WF_KIND_UNSIGNED | WF_KIND_BOOL, 1, 8); }
KERNEL_TEST(sweep, half) { sweep(device, WF_KIND_FLOAT, 2, 2); }
KERNEL_TEST(sweep, single_and_double) { sweep(device, WF_KIND_FLOAT, 4, 8); }

/* Each has so few values that all can be tried. */
KERNEL_TEST(sweep, every_half_value) {
    trial *t = trial_new(0);
    t->fused_only = true;
    for (wf_dtype half = WF_F16; half <= WF_BF16; half++) {
        wf_node *x = wf_bitcast(wf_arange(t->graph, WF_U16, 0, 1 << 16, 1), half);
        wf_node *wide = wf_cast(x, WF_F32);
        wf_node *next =
            wf_cast(wf_bitcast(wf_add(wf_bitcast(x, WF_U16), wf_scalar_int(t->graph, 1)), half), WF_F32);
        wf_node *tie = wf_add(wide, wf_mul(wf_sub(next, wide), wf_scalar(t->graph, 0.5)));
        wf_node *past_tie = wf_mul(wf_cast(tie, WF_F64), wf_scalar(t->graph, 1 + 0x1p-40));
        trial_output(t, wide, EXACT, "widened");
        trial_output(t, wf_cast(tie, half), EXACT, "a tie, rounded to even");
        trial_output(t, wf_cast(past_tie, half), EXACT, "just past a tie, rounded once from f64");
    }
    trial_check(t, device);
}

Test(sweep, other_kinds_are_refused) {
    wf_graph *graph = wf_graph_new();
    for (wf_dtype dtype = 0; dtype < WF_DTYPE_COUNT; dtype++) {
        wf_node *x = wf_input(graph, wf_dtype_name(dtype), dtype, DIMS(3));
        for (int32_t op = 0; op < wf_elementwise_count(); op++) {
            if (wf_elementwise_kinds(op) & wf_dtype_kind(dtype)) continue;
            const char *name = wf_elementwise_name(op);
            cr_expect_null(wf_apply(op, wf_elementwise_arity(op), (wf_node *[]){x, x, x}), "%s", name);
            cr_expect_not_null(strstr(wf_last_error(), name), "%s", wf_last_error());
        }
    }
    wf_graph_free(graph);
}
