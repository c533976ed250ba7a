/* Three storage types, each with a decoding to f32 and an encoding that rounds to nearest even and saturates.
 */
#ifndef NUMBER_FORMATS_H
#define NUMBER_FORMATS_H

#include <math.h>

#include <weft/weft.h>

static inline wf_node *real(wf_node *beside, double value) { return wf_scalar(wf_node_graph(beside), value); }
static inline wf_node *whole(wf_node *beside, int64_t value) {
    return wf_scalar_int(wf_node_graph(beside), value);
}

/* fp8 as E4M3: a sign, four bits of exponent and three of fraction. It has no infinity, and 0x7f is NaN.
 * Moved to their places in an f16, the bits read as the value over 256, subnormals included. */
static inline wf_node *decode_fp8(void *context, wf_node *byte) {
    (void)context;
    wf_node *extended = wf_cast(wf_bitcast(byte, WF_I8), WF_I16);
    wf_node *bits = wf_bitwise_and(wf_shift_left(extended, whole(byte, 7)), whole(byte, ~0x4000));
    wf_node *value = wf_mul(wf_cast(wf_bitcast(bits, WF_F16), WF_F32), real(byte, 256));
    return wf_where(wf_gt(wf_abs(value), real(byte, 448)), real(byte, NAN), value);
}

static inline wf_node *encode_fp8(void *context, wf_node *x) {
    (void)context;
    wf_node *size = wf_minimum(wf_abs(x), real(x, 448)), *bits = wf_bitcast(size, WF_U32);
    wf_node *odd = wf_bitwise_and(wf_shift_right(bits, whole(x, 20)), whole(x, 1));
    wf_node *rounded = wf_shift_right(wf_add(wf_add(bits, odd), whole(x, (1 << 19) - 1)), whole(x, 20));
    wf_node *normal = wf_cast(wf_sub(rounded, whole(x, (127 - 7) << 3)), WF_U8);
    wf_node *subnormal = wf_cast(wf_round(wf_mul(size, real(x, 0x1p9))), WF_U8);
    wf_node *code = wf_where(wf_lt(size, real(x, 0x1p-6)), subnormal, normal);
    wf_node *sign = wf_cast(wf_shift_right(wf_bitcast(x, WF_U32), whole(x, 24)), WF_U8);
    return wf_where(wf_ne(x, x), whole(x, 0x7f), wf_bitwise_or(code, wf_bitwise_and(sign, whole(x, 0x80))));
}

static inline wf_dtype fp8_type(void) {
    return wf_dtype_register("fp8", 1, 1, WF_F32, decode_fp8, encode_fp8, NULL);
}

/* Fixed point in 16 bits. The context is the value of the lowest bit. */
static inline wf_node *decode_fixed(void *step, wf_node *word) {
    return wf_mul(wf_cast(wf_bitcast(word, WF_I16), WF_F32), real(word, *(double *)step));
}

static inline wf_node *encode_fixed(void *step, wf_node *x) {
    return wf_bitcast(wf_cast(wf_round(wf_div(x, real(x, *(double *)step))), WF_I16), WF_U16);
}

static inline wf_dtype q8_8_type(void) {
    static double step = 0x1p-8;
    return wf_dtype_register("q8_8", 2, 2, WF_F32, decode_fixed, encode_fixed, &step);
}

/* Audio samples in [-1, 1), packed into three bytes, lowest first. */
static inline wf_node *decode_pcm24(void *context, wf_node *bytes) {
    (void)context;
    wf_node *bits = whole(bytes, 0);
    for (int i = 0; i < 3; i++) {
        wf_node *byte = wf_cast(wf_squeeze(wf_slice(bytes, -1, i, i + 1, 1), -1), WF_I32);
        bits = wf_bitwise_or(bits, wf_shift_left(byte, whole(bytes, 8 + 8 * i)));
    }
    return wf_mul(wf_cast(bits, WF_F32), real(bytes, 0x1p-31));
}

static inline wf_node *encode_pcm24(void *context, wf_node *x) {
    (void)context;
    wf_node *level = wf_clip(wf_round(wf_mul(x, real(x, 0x1p23))), real(x, -0x1p23), real(x, 0x1p23 - 1));
    wf_node *shifts = wf_arange(wf_node_graph(x), WF_I32, 0, 24, 8);
    return wf_cast(wf_shift_right(wf_unsqueeze(wf_cast(level, WF_I32), -1), shifts), WF_U8);
}

static inline wf_dtype pcm24_type(void) {
    return wf_dtype_register("pcm24", 3, 1, WF_F32, decode_pcm24, encode_pcm24, NULL);
}

#endif
