/* Products and attention at the edges of the CPU's own tiles, chunks and register blocks. */
#include "tests/support/trial.h"

#define CPU_TEST(name)                                                                                       \
    TEST_ON(cpu, false, cpu_products, name)                                                                  \
    static void cpu_products_##name(wf_device *device)

typedef struct product_case {
    int64_t batch, m, k, n;
} product_case;

/* The last two axes are exchanged in memory if `across`. */
static wf_node *matrices(trial *t, wf_dtype dtype, bool across, int64_t batch, int64_t rows,
                         int64_t columns) {
    if (!across) return trial_input(t, dtype, WHOLE(-2, 2), DIMS(batch, rows, columns));
    return wf_transpose(trial_input(t, dtype, WHOLE(-2, 2), DIMS(batch, columns, rows)), 1, 2);
}

/* Each case takes all four layouts. With `computed`, operands have to be evaluated into tiles. */
static void check_products(wf_device *device, wf_dtype dtype, bool computed, int count,
                           const product_case *cases) {
    trial *t = trial_new_large(0);
    for (const product_case *c = cases; c < cases + count; c++) {
        for (int across = 0; across < 4; across++) {
            wf_node *a = matrices(t, computed ? WF_I8 : dtype, across & 1, c->batch, c->m, c->k);
            wf_node *b = matrices(t, computed ? WF_I8 : dtype, across & 2, c->batch, c->k, c->n);
            trial_output(t, wf_abs(wf_matmul(wf_cast(a, dtype), wf_cast(b, dtype))), EXACT,
                         "case %td, layout %d", c - cases, across);
        }
    }
    trial_check(t, device);
}

/* Whole lines are read in place, and anything else is copied and padded. */
static const product_case few_rows[] = {{1, 1, 48, 1168}, {2, 2, 1072, 80}, {1, 3, 1029, 67},
                                        {1, 8, 144, 48},  {1, 16, 31, 27},  {1, 70, 35, 5}};
static const product_case panels[] = {{1, 197, 9, 199}, {1, 19, 261, 41}, {2, 24, 16, 112}};

#define CHECK_PRODUCTS(dtype, computed, cases) check_products(device, dtype, computed, WF_COUNT(cases), cases)

CPU_TEST(few_rows) {
    CHECK_PRODUCTS(WF_F32, false, few_rows);
    CHECK_PRODUCTS(WF_F16, false, few_rows);
}

CPU_TEST(panels) {
    CHECK_PRODUCTS(WF_F32, false, panels);
    CHECK_PRODUCTS(WF_BF16, false, panels);
}

CPU_TEST(bf16_in_pairs) {
    static const product_case cases[] = {
        {1, 7, 1090, 21}, {1, 6, 35, 9}, {1, 25, 33, 50}, {1, 26, 34, 24}, {2, 19, 2, 77}};
    CHECK_PRODUCTS(WF_BF16, false, cases);
    CHECK_PRODUCTS(WF_BF16, true, ((product_case[]){{1, 8, 67, 33}, {1, 18, 262, 45}}));
}

/* An instruction for pairs of bf16 would flush them. They lie last, in each factor and layout in turn. */
CPU_TEST(bf16_denormals) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 8; i++) {
        int64_t rows = i & 4 ? 8 : 33, depth = i & 1 ? 64 : 35, columns = 41;
        bool across = i & 2;
        wf_node *a = trial_input(t, WF_BF16, WHOLE(0, 0), DIMS(across ? depth : rows, across ? rows : depth));
        wf_node *b =
            trial_input(t, WF_BF16, WHOLE(0, 0), DIMS(across ? depth : columns, across ? columns : depth));
        trial_set(t, a, rows * depth - 1, i % 3 ? 0x1p-130 : 0x1p100);
        trial_set(t, b, columns * depth - 1, i % 3 ? 0x1p100 : -0x1p-130);
        trial_output(t, across ? wf_matmul(wf_transpose(a, 0, 1), b) : wf_matmul(a, wf_transpose(b, 0, 1)),
                     EXACT, "case %d", i);
    }
    trial_check(t, device);
}

/* Another instruction rounds results, and would flush these. */
CPU_TEST(bf16_denormal_results) {
    trial *t = trial_new_large(0);
    wf_node *a = trial_input(t, WF_BF16, WHOLE(-60, 60), DIMS(20, 2));
    wf_node *b = trial_input(t, WF_BF16, WHOLE(-60, 60), DIMS(2, 96));
    trial_set(t, b, 57, 0x1p-133);
    trial_set(t, b, 96 + 57, 0);
    trial_output(t, wf_matmul(a, b), EXACT, "product");
    trial_check(t, device);
}

CPU_TEST(computed_operands_and_other_types) {
    static const product_case cases[] = {{1, 3, 523, 35}, {1, 21, 131, 99}};
    CHECK_PRODUCTS(WF_F64, true, cases);
    CHECK_PRODUCTS(WF_I32, false, cases);
}

/* Lanes run past the end of such rows, where the epilogue must neither load, check an index nor store. */
CPU_TEST(short_rows_of_halves) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 3; i++) {
        wf_dtype dtype = i ? WF_BF16 : WF_F16;
        int64_t n = i < 2 ? 11 : 41;
        wf_node *y = wf_matmul(matrices(t, dtype, false, 1, 43, 5), matrices(t, dtype, false, 1, 5, n));
        wf_node *places = wf_cast(wf_abs(y), WF_I64), *table = trial_input(t, dtype, WHOLE(-2, 2), DIMS(21));
        y = wf_add(wf_take(table, places, 0), trial_input(t, dtype, WHOLE(-2, 2), DIMS(43, n)));
        trial_output(t, y, EXACT, "case %d", i);
    }
    trial_check(t, device);
}

/* Runs of the batch end raggedly, and rows are shorter and longer than a register. */
CPU_TEST(small_products) {
    static const product_case cases[] = {{117, 3, 3, 3}, {7, 11, 2, 19}, {30, 9, 5, 1}};
    CHECK_PRODUCTS(WF_F16, false, cases);
    CHECK_PRODUCTS(WF_I64, true, ((product_case[]){{23, 8, 6, 5}}));
}

/* One first factor makes a batch of narrow products into one. */
CPU_TEST(joined_batches) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 3; i++) {
        wf_dtype dtype = i == 1 ? WF_BF16 : WF_F32;
        wf_node *a = trial_input(t, dtype, WHOLE(-2, 2), DIMS(19, 22));
        wf_node *y = wf_matmul(a, matrices(t, dtype, i == 2, 23, 22, i ? 13 : 3));
        trial_output(t, wf_mul(y, trial_input(t, dtype, WHOLE(-2, 2), DIMS(23, 19, 1))), EXACT, "case %d", i);
    }
    trial_check(t, device);
}

/* Images whose rows fill a tile's exactly, are narrow, are cut by tiles, or are not contiguous and so are
 * copied first. From the fifth on, groups have few filters and are correlations: in one tile, in ragged ones,
 * and in two phases. */
CPU_TEST(windows) {
    static const struct {
        wf_dtype dtype;
        layout order;
        int64_t samples, channels, groups, filters, height, width, window, stride;
    } cases[] = {
        {WF_F64, PACKED, 1, 3, 1, 35, 11, 28, 5, 2},    {WF_BF16, PACKED, 5, 30, 1, 18, 7, 7, 3, 1},
        {WF_F16, PACKED, 1, 2, 1, 17, 3, 211, 3, 1},    {WF_F32, COLUMN_MAJOR, 2, 6, 2, 36, 9, 20, 3, 2},
        {WF_F16, EVERY_OTHER, 2, 5, 5, 5, 6, 37, 3, 1}, {WF_F32, PACKED, 1, 2, 1, 7, 29, 275, 3, 1},
        {WF_F64, PACKED, 2, 6, 2, 4, 95, 45, 4, 2}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        __typeof__(*cases) c = cases[i];
        wf_node *operands[] = {
            trial_input_in(t, c.order, c.dtype, WHOLE(-1, 1), DIMS(c.samples, c.channels, c.height, c.width)),
            trial_input(t, c.dtype, WHOLE(-1, 1),
                        DIMS(c.filters, c.channels / c.groups, c.window, c.window))};
        int64_t margin = c.window / 2;
        wf_node *y = wf_conv(operands[0], operands[1], NULL, 2, (int64_t[]){c.stride, c.stride},
                             (int64_t[]){margin, margin, margin, margin}, NULL, c.groups);
        wf_node *cotangent = trial_input(t, c.dtype, WHOLE(-1, 1), 4, wf_node_shape(y)), *gradients[2];
        cr_assert_eq(wf_vjp(1, &y, &cotangent, 2, operands, gradients), WF_OK);
        trial_output(t, y, EXACT, "case %d", i);
        for (int j = 0; j < 2; j++) trial_output(t, gradients[j], EXACT, "case %d, gradient %d", i, j);
    }
    trial_check(t, device);
}

/* Heads wider than a tile take several chunks for their scores, and several units for their values. */
CPU_TEST(attention_tiles) {
    static const struct {
        wf_dtype dtype;
        int64_t heads, queries, keys, depth, width;
    } cases[] = {{WF_F32, 1, 35, 37, 260, 258}, {WF_F64, 2, 2, 37, 131, 130}, {WF_F32, 6, 1, 130, 32, 48},
                 {WF_F16, 7, 1, 65, 16, 16},    {WF_F64, 5, 15, 33, 8, 8},    {WF_BF16, 1, 257, 257, 4, 4}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        __typeof__(*cases) c = cases[i];
        wf_node *q = trial_input(t, c.dtype, BETWEEN(-2, 2), DIMS(1, c.heads, c.queries, c.depth));
        wf_node *k = trial_input_in(t, i % 2 ? COLUMN_MAJOR : PACKED, c.dtype, BETWEEN(-2, 2),
                                    DIMS(1, 1, c.keys, c.depth));
        wf_node *v = trial_input(t, c.dtype, BETWEEN(-1, 1), DIMS(1, 1, c.keys, c.width));
        wf_node *mask = trial_input(t, i % 2 ? WF_BOOL : wf_compute_dtype(c.dtype), WHOLE(0, 2),
                                    DIMS(1, c.heads, c.queries, c.keys));
        wf_node *offset = GIVEN(WF_I64, (double)(c.keys - c.queries - 1));
        trial_output(t, wf_attention(q, k, v, mask, offset, NULL, 0.125, true),
                     SUMMED(wf_is_half(c.dtype) ? 2 : 64, 0.5), "case %d", i);
    }
    trial_check(t, device);
}
