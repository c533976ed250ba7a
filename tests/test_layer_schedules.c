/* Products, convolutions and attention at the edges of their tiles. */
#include <inttypes.h>

#include "tests/support/trial.h"

typedef struct product_case {
    int64_t batch, m, k, n;
} product_case;

/* Whole numbers make every sum exact, and the cases take turns at the four operand layouts. */
static void check_products(wf_device *device, wf_dtype dtype, int count, const product_case *cases) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < count; i++) {
        product_case c = cases[i];
        int turn = i + dtype;
        layout left = turn & 1 ? COLUMN_MAJOR : PACKED, right = turn & 2 ? COLUMN_MAJOR : PACKED;
        wf_node *a = trial_input_in(t, left, dtype, WHOLE(-2, 2), DIMS(c.batch, c.m, c.k));
        wf_node *b = trial_input_in(t, right, dtype, WHOLE(-2, 2), DIMS(c.k, c.n));
        if (c.batch > 1) b = trial_input(t, dtype, WHOLE(-2, 2), DIMS(c.batch, c.k, c.n));
        trial_output(t, wf_abs(wf_matmul(a, b)), EXACT, "%s %s by %s %s", layout_names[left],
                     trial_type_of(t, a), layout_names[right], trial_type_of(t, b));
    }
    trial_check(t, device);
}

static const product_case thin[] = {{1, 1, 64, 256}, {1, 1, 257, 33}, {1, 1, 1000, 1}, {1, 130, 96, 1},
                                    {1, 2, 33, 129}, {1, 8, 256, 72}, {3, 7, 40, 9},   {1, 1, 2056, 24}};

static const product_case tiled[] = {{1, 16, 16, 16}, {1, 17, 15, 9},    {1, 33, 65, 31}, {1, 64, 128, 64},
                                     {1, 65, 1, 63},  {1, 129, 40, 136}, {5, 32, 24, 40}, {1, 24, 1032, 16}};

#define CHECK_PRODUCTS(dtype, cases) check_products(device, dtype, WF_COUNT(cases), cases)

SCHEDULE_TEST(matmul_schedules, thin_f32) { CHECK_PRODUCTS(WF_F32, thin); }
SCHEDULE_TEST(matmul_schedules, thin_bf16) { CHECK_PRODUCTS(WF_BF16, thin); }
SCHEDULE_TEST(matmul_schedules, tiled_f32) { CHECK_PRODUCTS(WF_F32, tiled); }
SCHEDULE_TEST(matmul_schedules, tiled_f16) { CHECK_PRODUCTS(WF_F16, tiled); }

KERNEL_TEST(matmul_schedules, other_types) {
    static const product_case cases[] = {{1, 1, 70, 33}, {2, 33, 40, 24}};
    static const wf_dtype dtypes[] = {WF_I8, WF_I64, WF_U16, WF_BF16, WF_F64};
    for (int i = 0; i < WF_COUNT(dtypes); i++) CHECK_PRODUCTS(dtypes[i], cases);
}

SCHEDULE_TEST(matmul_schedules, prologues_and_epilogues) {
    trial *t = trial_new_large(0);
    for (int64_t rows = 1; rows < 100; rows += 39) {
        wf_dtype dtype = rows % 2 ? WF_F32 : WF_F16;
        wf_node *x = trial_input_in(t, MISALIGNED, WF_I8, WHOLE(-2, 2), DIMS(rows, 47));
        wf_node *w = trial_input_in(t, PADDED_ROWS, dtype, WHOLE(-2, 2), DIMS(50, 50));
        wf_node *bias = trial_input(t, dtype, WHOLE(1, 9), DIMS(50));
        wf_node *state = trial_input(t, dtype, WHOLE(1, 2), DIMS(rows, 50));
        /* The prologue is not zero at zero, so lanes past the end must be masked after it. */
        wf_node *padded = wf_pad(wf_cast(x, dtype), DIMS(0, 1), (int64_t[]){0, 2}, NULL);
        wf_node *hidden = wf_add(wf_matmul(wf_add(padded, wf_scalar(t->graph, 1)), w), bias);
        trial_output(t, wf_transpose(wf_relu(hidden), 0, 1), EXACT, "%" PRId64 " rows", rows);
        trial_assign(t, state, wf_add(wf_matmul(state, w), bias), EXACT);
    }
    trial_check(t, device);
}

KERNEL_TEST(matmul_schedules, f32_keeps_its_precision) {
    trial *t = trial_new_large(0);
    wf_node *a = trial_input(t, WF_F32, BETWEEN(0.5, 1), DIMS(64, 32));
    trial_output(t, wf_matmul(a, wf_transpose(a, 0, 1)), SUMMED(8, 0), "a product");
    trial_check(t, device);
}

static wf_node *small(trial *t, wf_dtype dtype, int32_t rank, const int64_t *shape) {
    return trial_input(t, dtype, WHOLE(-2, 2), rank, shape);
}

SCHEDULE_TEST(conv_schedules, convolutions) {
    static const struct {
        int64_t batch, channels, height, width, filters, window, stride, padding, dilation, groups;
    } cases[] = {
        {1, 3, 16, 16, 32, 3, 1, 1, 1, 1}, {2, 16, 9, 7, 17, 3, 2, 1, 1, 1}, {1, 32, 4, 4, 64, 3, 1, 1, 1, 1},
        {3, 8, 5, 13, 8, 1, 1, 0, 1, 1},   {1, 6, 12, 11, 4, 3, 1, 2, 2, 2}, {2, 9, 10, 10, 9, 5, 1, 2, 1, 9},
    };
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(cases); i++) {
        __typeof__(*cases) c = cases[i];
        wf_dtype dtype = i % 2 ? WF_F32 : WF_F16;
        const int64_t strides[] = {c.stride, c.stride}, dilations[] = {c.dilation, c.dilation};
        const int64_t padding[] = {c.padding, c.padding, c.padding, c.padding};
        wf_node *x = small(t, dtype, DIMS(c.batch, c.channels, c.height, c.width));
        wf_node *w = small(t, dtype, DIMS(c.filters, c.channels / c.groups, c.window, c.window));
        wf_node *bias = trial_input(t, dtype, WHOLE(1, 9), DIMS(c.filters));
        wf_node *y = wf_conv(x, w, bias, 2, strides, padding, dilations, c.groups);
        trial_output(t, wf_max_pool2d(wf_relu(y), 2), EXACT, "case %d, pooled", i);
        wf_node *back = wf_conv_transpose(small(t, dtype, wf_node_rank(y), wf_node_shape(y)), w, NULL, 2,
                                          strides, padding, dilations, c.groups, NULL);
        if (i % 3 == 1) trial_output(t, wf_abs(back), EXACT, "case %d, transposed", i);
    }
    trial_check(t, device);
}

KERNEL_TEST(conv_schedules, depthwise_is_the_same_with_channels_last) {
    trial *t = trial_new_large(0);
    for (int64_t multiple = 1; multiple <= 2; multiple++) {
        wf_node *x =
            wf_permute(small(t, multiple == 1 ? WF_F16 : WF_F32, DIMS(2, 9, 7, 6)), AXES(0, 3, 1, 2));
        wf_node *w = small(t, x->dtype, DIMS(6 * multiple, 1, 3, 2));
        wf_node *images[] = {wf_abs(x), wf_reshape(wf_abs(wf_reshape(x, DIMS(-1))), 4, wf_node_shape(x))};
        for (int i = 0; i < 2; i++)
            images[i] =
                wf_conv(images[i], w, NULL, 2, (int64_t[]){multiple, 1}, (int64_t[]){1, 1, 0, 2}, NULL, 6);
        cr_assert_neq(images[0], images[1], "%s", wf_last_error());
        EXPECT_OUTPUT(t, wf_eq(images[0], images[1]), 1);
    }
    trial_check(t, device);
}

KERNEL_TEST(conv_schedules, signals_pools_and_norms) {
    trial *t = trial_new_large(0);
    wf_node *signal = small(t, WF_F32, DIMS(2, 5, 131)), *image = small(t, WF_F32, DIMS(2, 6, 13, 9));
    wf_node *filtered =
        wf_conv(signal, small(t, WF_F32, DIMS(7, 5, 4)), NULL, 1, NULL, (int64_t[]){3, 0}, NULL, 1);
    const int64_t window[] = {3, 2}, strides[] = {2, 1}, padding[] = {1, 1, 0, 1};
    trial_output(t, wf_abs(filtered), EXACT, "a causal filter");
    trial_output(t, wf_max_pool(image, 2, window, strides, padding, NULL), EXACT, "max_pool");
    trial_output(t, wf_abs(wf_avg_pool(image, 2, window, strides, padding, false)), EXACT, "avg_pool");
    trial_output(t, wf_group_norm(image, NULL, NULL, 3, 1e-5), SUMMED(16, 1), "group_norm");
    trial_output(t, wf_resize(image, DIMS(20, 5), WF_RESIZE_LINEAR), SUMMED(4, 1), "resize");
    trial_check(t, device);
}

typedef struct attention_case {
    int64_t heads, key_heads, queries, keys, depth, width;
    enum { PLAIN, CAUSAL, MASKED, BIASED, CACHED } form;
} attention_case;

/* Keys and values from each sequence's length on are NaN, which any read would spread. */
static void spoil_past(trial *t, const wf_node *cache, const double *lengths) {
    int64_t size = wf_node_size(cache), keys = wf_node_dim(cache, 2), width = wf_node_dim(cache, 3);
    for (int64_t i = 0; i < size; i++)
        if ((double)(i / width % keys) >= lengths[i / (size / 2)]) trial_set(t, cache, i, NAN);
}

static void check_attention(wf_device *device, wf_dtype dtype, int count, const attention_case *cases) {
    trial *t = trial_new_large(0);
    for (const attention_case *c = cases; c < cases + count; c++) {
        wf_node *q = trial_input(t, dtype, BETWEEN(-2, 2), DIMS(2, c->heads, c->queries, c->depth));
        wf_node *k = trial_input(t, dtype, BETWEEN(-2, 2), DIMS(2, c->key_heads, c->keys, c->depth));
        wf_node *v = trial_input(t, dtype, BETWEEN(-1, 1), DIMS(2, c->key_heads, c->keys, c->width));
        wf_node *mask = NULL, *offsets = NULL, *lengths = NULL;
        if (c->form == MASKED || c->form == BIASED)
            mask = trial_input(t, c->form == MASKED ? WF_BOOL : dtype, BETWEEN(-2, 2),
                               DIMS(c->queries, c->keys));
        if (c->form == CACHED) {
            const double used[] = {(double)c->keys - 1, (double)c->queries + 2};
            lengths = trial_given(t, WF_I32, 2, used);
            offsets = wf_sub(lengths, wf_scalar_int(t->graph, c->queries));
            spoil_past(t, k, used);
            spoil_past(t, v, used);
        }
        wf_node *mixed =
            wf_attention(q, k, v, mask, offsets, lengths, 0, c->form == CAUSAL || c->form == CACHED);
        trial_output(t, wf_transpose(mixed, 1, 2), SUMMED(wf_is_half(dtype) ? 2 : 32, 0.5), "case %td",
                     c - cases);
    }
    trial_check(t, device);
}

static const attention_case many_queries[] = {
    {2, 2, 32, 32, 32, 32, PLAIN}, {4, 2, 65, 65, 16, 16, CAUSAL}, {1, 1, 17, 129, 64, 64, MASKED},
    {2, 1, 15, 63, 24, 7, BIASED}, {2, 2, 5, 200, 32, 32, CACHED}, {1, 1, 33, 20, 128, 128, CAUSAL},
};

static const attention_case one_query[] = {
    {3, 3, 1, 1, 8, 8, PLAIN},
    {4, 1, 1, 256, 64, 64, MASKED},
    {2, 2, 1, 1025, 32, 32, CACHED},
    {2, 1, 1, 33, 5, 19, BIASED},
};

SCHEDULE_TEST(attention_schedules, f32) {
    check_attention(device, WF_F32, WF_COUNT(many_queries), many_queries);
}
SCHEDULE_TEST(attention_schedules, f16) {
    check_attention(device, WF_F16, WF_COUNT(many_queries), many_queries);
}

SCHEDULE_TEST(attention_schedules, one_query) {
    check_attention(device, WF_BF16, WF_COUNT(one_query), one_query);
    check_attention(device, WF_F64, 2, one_query + 2);
}

/* The weights' gradient sums over one sample at a time, over runs of them, or over the whole batch. */
SCHEDULE_TEST(conv_schedules, gradients) {
    trial *t = trial_new_large(0);
    for (int64_t side = 2; side <= 6; side += 2) {
        wf_node *operands[] = {trial_input(t, WF_F32, WHOLE(1, 3), DIMS(6, 8, side, side)),
                               trial_input(t, WF_F32, WHOLE(1, 3), DIMS(8, 8, 3, 3))};
        wf_node *y = wf_conv2d(operands[0], operands[1], NULL, 1, 1), *gradients[2];
        wf_node *cotangent = trial_input(t, WF_F32, WHOLE(1, 3), DIMS(6, 8, side, side));
        wf_vjp(1, &y, &cotangent, 2, operands, gradients);
        for (int i = 0; i < 2; i++) trial_output(t, gradients[i], EXACT, "operand %d, side %d", i, (int)side);
    }
    trial_check(t, device);
}
