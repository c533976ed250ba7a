/* Promotion, weak scalars, and the scalar rules that folding and the reference evaluator share. */
#include "graph/build.h"
#include "tests/support/building.h"

BUILDING_SUITE(types);

Test(types, tensors_promote) {
    static const wf_dtype cases[][3] = {
        {WF_BOOL, WF_I8, WF_I8},  {WF_I8, WF_U8, WF_I16},    {WF_I32, WF_U16, WF_I32},
        {WF_I16, WF_U32, WF_I64}, {WF_I8, WF_U64, WF_F64},   {WF_U8, WF_U32, WF_U32},
        {WF_I64, WF_F16, WF_F16}, {WF_F16, WF_BF16, WF_F32}, {WF_BF16, WF_F32, WF_F32},
        {WF_U64, WF_F32, WF_F32}, {WF_F32, WF_F64, WF_F64},
    };
    for (int i = 0; i < WF_COUNT(cases); i++) {
        cr_expect_eq(wf_node_dtype(wf_add(INPUT(cases[i][0], 2), INPUT(cases[i][1], 2))), cases[i][2],
                     "case %d", i);
        cr_expect_eq(wf_promote_types(cases[i][1], cases[i][0]), cases[i][2], "case %d", i);
    }
    EXPECT_TYPE(wf_clip(INPUT(WF_I64, 2), INPUT(WF_U64, 2), INPUT(WF_F32, 2)), "f32[2]");
    EXPECT_TYPE(wf_div(INPUT(WF_I64, 2), INPUT(WF_I64, 2)), "f32[2]");
    EXPECT_REFUSED(wf_sub(INPUT(WF_BOOL, 2), INPUT(WF_BOOL, 2)), "needs a number type, not bool");
    cr_expect_eq(wf_promote_types(WF_F32, WF_DTYPE_COUNT), -1);
}

Test(types, weak_scalars_give_way) {
    wf_node *rate = wf_input_scalar(built, "rate", WF_F64), *flags = INPUT(WF_BOOL, 2);
    EXPECT_TYPE(wf_mul(INPUT(WF_F16, 2), rate), "f16[2]");
    EXPECT_TYPE(wf_add(INPUT(WF_U8, 2), INTEGER(255)), "u8[2]");
    EXPECT_TYPE(wf_add(INPUT(WF_I64, 2), REAL(1)), "f32[2]");
    EXPECT_TYPE(wf_add(flags, INTEGER(1)), "i64[2]");
    EXPECT_TYPE(wf_exp(wf_mul(rate, INTEGER(2))), "weak float");
    EXPECT_TYPE(wf_flip(wf_where(flags, REAL(1), rate), 0), "weak float[2]");
    EXPECT_TYPE(wf_cast(rate, WF_F64), "f64[]");
    EXPECT_TYPE(wf_mul(rate, wf_cast(REAL(1), WF_F64)), "f64[]");
    EXPECT_TYPE(wf_sum(wf_where(flags, REAL(1), rate), ALL_AXES), "f32[]");
    EXPECT_VALUES(wf_div(INTEGER(1), INTEGER(3)), (float)(1.0 / 3));
    EXPECT_VALUES(wf_add(VECTOR(WF_F64, 0), wf_div(INTEGER(1), INTEGER(3))), 1.0 / 3);
    EXPECT_REFUSED(wf_add(INPUT(WF_U8, 2), INTEGER(256)), "256 does not fit in u8");
    EXPECT_REFUSED(wf_where(flags, INPUT(WF_U64, 2), INTEGER(-1)), "-1 does not fit in u64");
}

Test(types, a_weak_scalar_keeps_f32_precision_with_a_half) {
    EXPECT_VALUES(wf_sub(VECTOR(WF_BF16, 1), REAL(0.999)), 0x1.06p-10);
    EXPECT_VALUES(wf_sub(VECTOR(WF_BF16, 256), INTEGER(257)), -1);
    EXPECT_VALUES(wf_eq(VECTOR(WF_F16, 0.1), REAL(0.1)), 1);
}

Test(types, integers_compare_exactly) {
    wf_node *bytes = VECTOR(WF_U8, 0, 255), *huge = wf_scalar_uint(built, UINT64_MAX);
    wf_node *signs = VECTOR(WF_I64, -1, 0, 5), *naturals = VECTOR(WF_U64, 0x1p64, 0, 4);
    EXPECT_VALUES(wf_lt(bytes, INTEGER(256)), 1, 1);
    EXPECT_VALUES(wf_eq(INTEGER(-1), bytes), 0, 0);
    EXPECT_VALUES(wf_eq(signs, huge), 0, 0, 0);
    EXPECT_VALUES(wf_eq(naturals, huge), 1, 0, 0);
    EXPECT_VALUES(wf_gt(naturals, INTEGER(-1)), 1, 1, 1);
    EXPECT_VALUES(wf_lt(INTEGER(-1), huge), 1);
    EXPECT_VALUES(wf_le(signs, naturals), 1, 1, 0);
    EXPECT_VALUES(wf_le(naturals, signs), 0, 1, 1);
    EXPECT_VALUES(wf_ne(signs, naturals), 1, 0, 1);
    EXPECT_VALUES(wf_eq(VECTOR(WF_I64, 0x1p62), INTEGER((INT64_C(1) << 62) + 1)), 0);
    EXPECT_VALUES(wf_gt(VECTOR(WF_I32, 16777217), REAL(16777216)), 1);
}

static uint16_t half_bits(wf_dtype dtype, double value) {
    uint16_t bits;
    wf_element_store(dtype, wf_element_cast((wf_element){.real = value}, WF_F64, dtype), &bits);
    return bits;
}

Test(types, every_half_round_trips_and_rounds_to_even) {
    for (wf_dtype dtype = WF_F16; dtype <= WF_BF16; dtype++) {
        int wrong = 0;
        for (int i = 0; i <= UINT16_MAX; i++) {
            uint16_t bits = (uint16_t)i, next = (uint16_t)(i + 1);
            double value = wf_element_load(dtype, &bits).real, beyond = wf_element_load(dtype, &next).real;
            wrong += half_bits(dtype, value) != bits;
            if (!isfinite(value) || !isfinite(beyond)) continue;
            double middle = (value + beyond) / 2;
            wrong += half_bits(dtype, middle) != (bits % 2 ? next : bits);
            wrong += half_bits(dtype, nextafter(middle, value)) != bits;
            wrong += half_bits(dtype, nextafter(middle, beyond)) != next;
        }
        cr_expect_eq(wrong, 0, "%d mistakes in %s", wrong, wf_dtype_name(dtype));
    }
    EXPECT_VALUES(VECTOR(WF_F16, 65519.99, 65520, -1e300, 0x1p-24, 1.0 / 7), 65504, INFINITY, -INFINITY,
                  0x1p-24, 0.142822265625);
    EXPECT_VALUES(wf_bitcast(VECTOR(WF_BF16, 1, -2), WF_U16), 0x3f80, 0xc000);
}

Test(types, casts) {
    wf_node *reals = VECTOR(WF_F64, -1e30, -1.9, NAN, 200.9, INFINITY);
    EXPECT_VALUES(wf_cast(reals, WF_I8), -128, -1, 0, 127, 127);
    EXPECT_VALUES(wf_cast(reals, WF_U64), 0, 0, 0, 200, 0x1p64);
    EXPECT_VALUES(wf_cast(reals, WF_BOOL), 1, 1, 1, 1, 1);
    EXPECT_VALUES(wf_cast(VECTOR(WF_I32, 300, -1), WF_U8), 44, 255);
    /* Through f64 this would be a tie, and round down. */
    EXPECT_VALUES(wf_cast(INTEGER((INT64_C(1) << 60) + (INT64_C(1) << 36) + 1), WF_F32), 0x1p60 + 0x1p37);
    EXPECT_VALUES(wf_bitcast(wf_bitcast(VECTOR(WF_U32, 0x7f800001), WF_F32), WF_U32), 0x7f800001);
    EXPECT_REFUSED(wf_bitcast(reals, WF_I32), "another size");
}

Test(types, division_follows_numpy) {
    wf_node *a = VECTOR(WF_F64, 7, -7, 1, 0, 1, -1), *b = VECTOR(WF_F64, -2, 2, 0.1, -3, 0, INFINITY);
    EXPECT_VALUES(wf_floor_div(a, b), -4, -4, 9, -0.0, INFINITY, -1);
    EXPECT_VALUES(wf_mod(a, b), -1, 1, 0.09999999999999995, -0.0, NAN, INFINITY);
    a = VECTOR(WF_I64, 7, -7, -0x1p63, 7), b = VECTOR(WF_I64, -2, 2, -1, 0);
    EXPECT_VALUES(wf_trunc_div(a, b), -3, -3, -0x1p63, 0);
    EXPECT_VALUES(wf_fmod(a, b), 1, -1, 0, 0);
    EXPECT_VALUES(wf_pow(VECTOR(WF_I8, 2, -1, -1, 3), VECTOR(WF_I8, -1, -3, -2, 5)), 0, -1, 1, -13);
}

Test(types, composites_reach_their_limits) {
    wf_node *x = VECTOR(WF_F32, -INFINITY, -1e30, 1, 1e30, INFINITY, NAN);
    EXPECT_NEAR(wf_sigmoid(x), 1e-7, 0, 0, 0.7310585786, 1, 1, NAN);
    EXPECT_NEAR(wf_silu(x), 1e-7, 0, 0, 0.7310585786, 1e30f, INFINITY, NAN);
    EXPECT_NEAR(wf_softplus(x), 1e-7, 0, 0, 1.3132616875, 1e30f, INFINITY, NAN);
    EXPECT_NEAR(wf_gelu(x), 1e-7, 0, 0, 0.8413447461, 1e30f, INFINITY, NAN);
    EXPECT_NEAR(wf_gelu_tanh(x), 1e-7, 0, 0, 0.8411919906, 1e30f, INFINITY, NAN);
    EXPECT_VALUES(wf_sign(x), -1, -1, 1, 1, 1, NAN);
    EXPECT_VALUES(wf_isfinite(x), 0, 1, 1, 1, 0, 0);
    EXPECT_VALUES(wf_minimum(VECTOR(WF_F32, 0, -0.0, 1), VECTOR(WF_F32, -0.0, 0, NAN)), -0.0, -0.0, NAN);
    EXPECT_VALUES(wf_bitwise_not(VECTOR(WF_U8, 1, 255)), 254, 0);
}

static wf_node *philox_block(uint64_t key, uint64_t stream, uint64_t counter) {
    wf_node *indices = wf_add(COUNTING(WF_U64, 4), wf_scalar_uint(built, 4 * counter));
    return wf_make_elementwise(
        WF_OP_PHILOX, WF_NODES(wf_conform(wf_scalar_uint(built, key), WF_U64, WF_SHAPE(4)),
                               wf_conform(wf_scalar_uint(built, stream), WF_U64, WF_SHAPE(4)), indices));
}

/* The second answer is what cuRAND's Philox4x32-10 gives. */
Test(types, philox_known_answers) {
    EXPECT_VALUES(philox_block(0, 0, 0), 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8);
    EXPECT_VALUES(philox_block(0x299f31d0a4093822, 0x0370734413198a2e, 0x05a308d3243f6a88), 0x2fe11a02,
                  0x572a2f27, 0x2f88763b, 0x78d5e325);
}
