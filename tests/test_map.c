/* Elementwise kernels at the edges of their vectors, blocks and tiles. */
#include <inttypes.h>

#include "tests/support/trial.h"

static const wf_dtype one_of_each_size[] = {WF_U8, WF_BF16, WF_F32, WF_I64};

static wf_node *combine(wf_node *a, wf_node *b) { return wf_add(wf_mul(a, b), a); }

static wf_node *matrix(trial *t, layout order, wf_dtype dtype, int64_t rows, int64_t columns) {
    return trial_input_in(t, order, dtype, BETWEEN(0, 100), DIMS(rows, columns));
}

SCHEDULE_TEST(map, lengths) {
    static const int64_t lengths[] = {1, 3, 15, 16, 17, 255, 257, 1024, 4095, 4097, 32768, 32769, 131071};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(lengths); i++) {
        wf_dtype dtype = one_of_each_size[i % WF_COUNT(one_of_each_size)];
        wf_node *a = matrix(t, PACKED, dtype, 1, lengths[i]), *b = matrix(t, PACKED, dtype, 1, lengths[i]);
        trial_output(t, combine(a, b), EXACT, "arithmetic");
        trial_output(t, wf_lt(a, b), EXACT, "a comparison");
    }
    trial_check(t, device);
}

SCHEDULE_TEST(map, rows_with_broadcast_operands) {
    static const int64_t shapes[][2] = {{5000, 1}, {3001, 3}, {1025, 7}, {513, 16},
                                        {300, 33}, {65, 264}, {9, 4099}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(shapes); i++) {
        wf_dtype dtype = one_of_each_size[(i + 3) % WF_COUNT(one_of_each_size)];
        int64_t rows = shapes[i][0], columns = shapes[i][1];
        wf_node *sum = wf_add(matrix(t, PACKED, dtype, rows, columns), matrix(t, PACKED, dtype, 1, columns));
        trial_output(t, wf_mul(sum, matrix(t, PACKED, dtype, rows, 1)), EXACT, "by row and by column");
    }
    trial_check(t, device);
}

SCHEDULE_TEST(map, transposed_operands) {
    static const int64_t shapes[][2] = {{2, 700},  {700, 3},   {31, 33},   {32, 32},  {65, 63},
                                        {64, 128}, {129, 127}, {136, 264}, {256, 256}};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(shapes); i++) {
        wf_dtype dtype = one_of_each_size[(i + 1) % WF_COUNT(one_of_each_size)];
        int64_t rows = shapes[i][0], columns = shapes[i][1];
        wf_node *turned = wf_transpose(matrix(t, PACKED, dtype, columns, rows), 0, 1);
        trial_output(t, combine(matrix(t, PACKED, dtype, rows, columns), turned), EXACT, "a transpose");
    }
    wf_node *batch = trial_input(t, WF_F16, BETWEEN(-9, 9), DIMS(3, 70, 5, 66));
    trial_output(t, wf_permute(batch, AXES(2, 3, 0, 1)), EXACT, "a batched transpose");
    wf_node *square = matrix(t, PACKED, WF_F32, 97, 97);
    trial_assign(t, square, wf_sub(square, wf_transpose(square, 0, 1)), EXACT);
    trial_check(t, device);
}

SCHEDULE_TEST(map, every_layout) {
    trial *t = trial_new_large(0);
    for (layout order = 0; order < LAYOUT_COUNT; order++) {
        wf_dtype dtype = one_of_each_size[order % WF_COUNT(one_of_each_size)];
        wf_node *x = matrix(t, order, dtype, 72 + order, 136),
                *wide = matrix(t, PACKED, WF_F64, 72 + order, 136);
        t->misalign_outputs = order % 2;
        trial_output(t, combine(x, wide), EXACT, "%s", layout_names[order]);
        if (order != REPEATED) trial_assign(t, x, combine(x, x), EXACT);
    }
    trial_check(t, device);
}

SCHEDULE_TEST(map, guarded_loads) {
    trial *t = trial_new_large(0);
    for (int64_t shift = 1; shift <= 4; shift += 3) {
        wf_node *x = matrix(t, PACKED, WF_F32, 67, 132), *y = matrix(t, PACKED, WF_F32, 67, shift);
        wf_node *padded = wf_pad(x, DIMS(1, shift), (int64_t[]){0, shift}, NULL);
        trial_output(t, padded, EXACT, "padded by %" PRId64, shift);
        trial_output(t, wf_concat(NODES(y, x, y), 1), EXACT, "joined at %" PRId64, shift);
        trial_output(t, wf_sub(wf_slice(padded, 1, 2 * shift, INT64_MAX, 1), wf_slice(padded, 1, 0, 132, 1)),
                     EXACT, "a stencil of radius %" PRId64, shift);
        trial_assign(t, x, wf_replace_slice(x, DIMS(0, 8), (int64_t[]){67, 8 + shift}, NULL, y), EXACT);
    }
    trial_check(t, device);
}

SCHEDULE_TEST(map, equal_pieces_and_ragged_stencils) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 6; i++) {
        wf_dtype dtype = one_of_each_size[i % WF_COUNT(one_of_each_size)];
        int64_t width = i % 2 ? 48 : 1;
        wf_node *x = matrix(t, PACKED, dtype, 3001 / width, width),
                *pieces[] = {x, combine(x, x), wf_flip(x, 0), x, x};
        trial_output(t, wf_concat(2 + i * 2 / 3, pieces, i != 5), EXACT, "pieces of %s", trial_type_of(t, x));
        x = matrix(t, PACKED, dtype, 41, 301);
        wf_node *inner = wf_slice(x, 1, 1, 300, 1);
        trial_output(t, combine(combine(inner, wf_slice(x, 1, 0, 299, 1)), wf_slice(x, 1, 2, 301, 1)), EXACT,
                     "a stencil on %s", trial_type_of(t, x));
    }
    trial_check(t, device);
}

KERNEL_TEST(map, eight_axes) {
    trial *t = trial_new_large(0);
    wf_node *x = trial_input(t, WF_I16, ANY_VALUES, DIMS(2, 3, 2, 5, 2, 3, 2, 4));
    wf_node *y = trial_input(t, WF_I16, ANY_VALUES, DIMS(4, 1, 3, 1, 5, 1, 3, 1));
    trial_output(t, combine(wf_permute(x, AXES(7, 6, 5, 4, 3, 2, 1, 0)), y), EXACT, "reversed axes");
    trial_check(t, device);
}

SCHEDULE_TEST(map, interleaved_channels) {
    static const wf_dtype dtypes[] = {WF_U8, WF_F16, WF_F32, WF_I64};
    trial *t = trial_new_large(0);
    for (int i = 0; i < 8; i++) {
        int64_t channels = 2 + i % 3, pixels = i < 6 ? 1400 : 1401;
        wf_node *x = trial_input_in(t, i == 5 ? MISALIGNED : PACKED, dtypes[i % 4], WHOLE(0, 9),
                                    DIMS(5, pixels, channels));
        wf_node *planes =
            wf_transpose(wf_mul(x, trial_input(t, x->dtype, WHOLE(0, 9), DIMS(channels))), 1, 2);
        trial_output(t, planes, EXACT, "planes of %s", trial_type_of(t, x));
        trial_output(t, wf_add(wf_slice(x, 2, 0, 1, 1), wf_slice(x, 2, -1, INT64_MAX, 1)), EXACT,
                     "fields of %s", trial_type_of(t, x));
    }
    trial_check(t, device);
}

KERNEL_TEST(map, bytes_that_share_a_word) {
    trial *t = trial_new_large(0);
    for (int i = 0; i < 4; i++) {
        wf_node *x = trial_input_in(t, i == 3 ? MISALIGNED : PACKED, i % 2 ? WF_I8 : WF_U8, ANY_VALUES,
                                    DIMS(43, 2, 7, 2, 3 + i % 3));
        wf_node *mix = trial_input(t, WF_I32, WHOLE(1, 99), DIMS(3 + i % 3));
        trial_output(t, wf_sum(wf_sum(wf_mul(x, mix), AXES(4), false), AXES(1, 3), false), EXACT,
                     "blocks of %s", trial_type_of(t, x));
        wf_node *pixels = wf_reshape(x, DIMS(43 * 14, -1));
        trial_output(t, wf_sub(wf_select(pixels, 1, 1), wf_select(pixels, 1, -2)), EXACT, "fields of %s",
                     trial_type_of(t, x));
    }
    trial_check(t, device);
}

/* Each length leaves the compiler another tail to vectorise. */
KERNEL_TEST(map, narrowing_rounds_in_every_tail) {
    static const int64_t lengths[] = {6, 11, 35, 75, 396};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(lengths); i++) {
        wf_node *x = trial_input(t, WF_F64, BETWEEN(1, 2), DIMS(lengths[i]));
        trial_output(t, wf_cast(wf_cast(x, WF_F32), WF_F64), EXACT, "through f32");
        /* Just past a tie of bf16, but not in f32. */
        wf_node *near_tie = trial_input(t, WF_F64, BETWEEN(1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-8 + 0x1p-30),
                                        DIMS(1, lengths[i] + 16));
        trial_output(t, wf_cast(near_tie, WF_BF16), EXACT, "to bf16");
    }
    trial_check(t, device);
}

/* The strided operand keeps the loop scalar, where the compiler sees through the saturation. */
KERNEL_TEST(map, a_float_through_an_integer_is_never_minus_zero) {
    trial *t = trial_new_large(0);
    for (wf_dtype whole = WF_I8; whole <= WF_I64; whole++) {
        wf_dtype real = whole == WF_I64 ? WF_F64 : WF_F32;
        wf_node *x = wf_cast(trial_input(t, real, BETWEEN(-2, 2), DIMS(12, 129 + whole)), whole);
        wf_node *other = trial_input_in(t, COLUMN_MAJOR, real, BETWEEN(-2, 2), DIMS(12, 129 + whole));
        trial_output(t, wf_cast(x, real), EXACT, "through %s", wf_dtype_name(whole));
        trial_output(t, wf_where(wf_gt(x, WEAK_INT(0)), other, WEAK(2)), EXACT, "beside it");
    }
    trial_check(t, device);
}

KERNEL_TEST(map, a_choice_among_extremes_of_small_integers) {
    static const wf_dtype types[] = {WF_I8, WF_I16};
    trial *t = trial_new_large(0);
    for (int i = 0; i < WF_COUNT(types); i++) {
        wf_node *x = trial_input(t, types[i], ANY_VALUES, DIMS(5, 2, 16, 3)), *positive = wf_relu(x);
        trial_output(t, wf_concat(NODES(positive, x, wf_flip(positive, -1)), 1), EXACT, "concat");
    }
    trial_check(t, device);
}
