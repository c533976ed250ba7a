/* The scalar ops that C has no operator for. None has undefined behaviour, whatever its operands. */

/* NVRTC passes over a template sooner than over a function that it does not need. */
#ifdef __cplusplus
#define SELDOM template <int = 0> INLINE
#else
#define SELDOM INLINE
#endif

#define INTEGER_OPS(T, U, BITS, SIGNED)                                                                      \
    SELDOM T trunc_div_##T(T a, T b) {                                                                       \
        return b == 0 ? 0 : SIGNED && b == (T)-1 ? (T)(0 - (U)a) : (T)(a / b);                               \
    }                                                                                                        \
    SELDOM T fmod_##T(T a, T b) { return b == 0 || (SIGNED && b == (T)-1) ? 0 : (T)(a % b); }                \
    SELDOM bool rounded_up_##T(T a, T b) { return fmod_##T(a, b) != 0 && (a > 0) != (b > 0); }               \
    SELDOM T floor_div_##T(T a, T b) { return (T)(trunc_div_##T(a, b) - rounded_up_##T(a, b)); }             \
    SELDOM T mod_##T(T a, T b) { return (T)(fmod_##T(a, b) + (rounded_up_##T(a, b) ? b : 0)); }              \
    SELDOM T shift_left_##T(T a, T count) { return (U)count < BITS ? (T)((U)a << count) : 0; }               \
    SELDOM T shift_right_##T(T a, T count) {                                                                 \
        return (U)count < BITS ? (T)(a >> count) : SIGNED ? (T)(a >> (BITS - 1)) : 0;                        \
    }                                                                                                        \
    SELDOM T pow_##T(T base, T exponent) {                                                                   \
        if (SIGNED && exponent >> (BITS - 1))                                                                \
            return base != 1 && base != (T)-1 ? 0 : exponent & 1 ? base : 1;                                 \
        U result = 1, square = (U)base;                                                                      \
        for (U rest = (U)exponent; rest; rest >>= 1, square *= square)                                       \
            if (rest & 1) result *= square;                                                                  \
        return (T)result;                                                                                    \
    }                                                                                                        \
    SATURATE(f32, T, BITS, SIGNED)                                                                           \
    SATURATE(f64, T, BITS, SIGNED)

/* The bounds are powers of two, which both float types hold exactly. A fraction is made 0 first,
 * since GCC 12 turns a conversion to an integer and back into trunc, which would give -0. */
#define SATURATE(F, T, BITS, SIGNED)                                                                         \
    SELDOM T F##_to_##T(F x) {                                                                               \
        const F above = (F)(1ull << (BITS - 1)) * (SIGNED ? 1 : 2), lowest = SIGNED ? -above : 0;            \
        const F size = SIGNED ? (F)fabs(x) : x;                                                              \
        const T whole = (T)((size >= 1) & (size < above) ? x : x <= lowest ? lowest : 0);                    \
        return x >= above ? (T)(~0ull >> (64 - BITS + SIGNED)) : whole;                                      \
    }

INTEGER_OPS(i8, u32, 8, 1)
INTEGER_OPS(i16, u32, 16, 1)
INTEGER_OPS(i32, u32, 32, 1)
INTEGER_OPS(i64, u64, 64, 1)
INTEGER_OPS(u8, u32, 8, 0)
INTEGER_OPS(u16, u32, 16, 0)
INTEGER_OPS(u32, u32, 32, 0)
INTEGER_OPS(u64, u64, 64, 0)

/* The quotient comes from the exact remainder, since floor(a / b) can be one too high. */
#define FLOORED_DIVISION(F, f)                                                                               \
    SELDOM F mod_from_##F(F rest, F b) {                                                                     \
        return rest == 0 ? copysign##f((F)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                   \
    }                                                                                                        \
    SELDOM F floor_div_from_##F(F rest, F a, F b) {                                                          \
        const F nearly = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), whole = floor##f(nearly);    \
        const F quotient = a / b, rounded = whole + (nearly - whole > (F)0.5);                               \
        return b == 0 ? quotient : nearly == 0 ? copysign##f((F)0, quotient) : rounded;                      \
    }                                                                                                        \
    SELDOM F mod_##F(F a, F b) { return mod_from_##F(fmod##f(a, b), b); }                                    \
    SELDOM F floor_div_##F(F a, F b) { return floor_div_from_##F(fmod##f(a, b), a, b); }
FLOORED_DIVISION(f32, f)
FLOORED_DIVISION(f64, )

/* Equal operands differ at most in the sign of zero, which their bits settle. These choose by masks, since
 * gcc turns two choices in a row, as in a clip, into branches that it cannot vectorise. */
#define EXTREMES(F, U)                                                                                       \
    INLINE F min_##F(F a, F b) {                                                                             \
        const U wins = -(U)((a < b) | (a != a)), ties = -(U)(a == b);                                        \
        return U##_as_##F((F##_as_##U(a) & (wins | ties)) | (F##_as_##U(b) & ~wins));                        \
    }                                                                                                        \
    INLINE F max_##F(F a, F b) {                                                                             \
        const U wins = -(U)((a > b) | (a != a)), ties = -(U)(a == b);                                        \
        return U##_as_##F((F##_as_##U(a) | ~(wins | ties)) & (F##_as_##U(b) | wins));                        \
    }
EXTREMES(f64, u64)

#ifndef HAS_NATIVE_FLOATS
EXTREMES(f32, u32)

INLINE u32 high_product(u32 a, u32 b) { return (u32)((u64)a * b >> 32); }

/* These have no branches, so that loops over them vectorise. */
INLINE f32 widen_f16(f16 bits) {
    const u32 moved = (u32)(bits & 0x7fff) << 13;
    const u32 subnormal = f32_as_u32(u32_as_f32(moved + 0x38800000) - 0x1p-14f);
    const u32 normal = moved + (moved >= 0x0f800000 ? 0x70000000 : 0x38000000);
    return u32_as_f32((moved < 0x00800000 ? subnormal : normal) | (u32)(bits & 0x8000) << 16);
}

INLINE f16 narrow_f16(f32 value) {
    const u32 size = f32_as_u32(value) & 0x7fffffff;
    const u32 subnormal = f32_as_u32(u32_as_f32(size) + 0.5f) - 0x3f000000; /* 0.5 has an ulp of 2^-24 */
    const u32 normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    const u32 special = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    const u32 bits = size < 0x38800000 ? subnormal : size < 0x47800000 ? normal : special;
    return (f16)(bits | (f32_as_u32(value) >> 16 & 0x8000));
}

INLINE f16 divide_f16(f32 a, f32 b) { return narrow_f16(a / b); }
INLINE f32 short_to_f32(i32 value) { return (f32)value; }

/* Marking a NaN hides the conversion from GCC 12, which in some vectors cancels it against a later widening.
 */
INLINE f32 f64_to_f32(f64 value) {
    const f32 nearest = (f32)value;
    return u32_as_f32(f32_as_u32(nearest) | (nearest != nearest));
}

INLINE f32 round_bf16(f32 value) {
    const u32 bits = f32_as_u32(value);
    return u32_as_f32((value == value ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) & 0xffff0000);
}
#endif

INLINE f32 round_f16(f32 value) { return widen_f16(narrow_f16(value)); }
INLINE f32 widen_bf16(bf16 bits) { return u32_as_f32((u32)bits << 16); }

/* Only for a value that is already rounded. */
INLINE bf16 narrow_bf16(f32 value) { return (bf16)(f32_as_u32(value) >> 16); }

/* Rounds to odd, after which rounding to a half type is as good as rounding once. */
INLINE f32 f64_to_odd_f32(f64 value) {
    const f32 nearest = f64_to_f32(value);
    const u32 toward_zero = f32_as_u32(nearest) - (fabs(nearest) > fabs(value));
    return u32_as_f32(toward_zero | (nearest != value));
}

/* An index wrapped into [0, extent), or -1. If it is bad and `used`, leaves `code` for the host, unless an
 * earlier fault is still there. */
INLINE i64 checked_index(i64 index, i64 extent, bool used, i32 *fault, i32 code) {
    const i64 wrapped = index < 0 ? index + extent : index;
    if ((u64)wrapped < (u64)extent) return wrapped;
    if (used && !*fault) *fault = code;
    return -1;
}

/* Four neighbouring indices share their rounds, which the compiler sees once lanes are unrolled. */
INLINE u32 philox(u64 key, u64 stream, u64 index) {
    u32 a = (u32)(index >> 2), b = (u32)(index >> 34), c = (u32)stream, d = (u32)(stream >> 32);
    u32 key_low = (u32)key, key_high = (u32)(key >> 32);
#ifdef __CUDACC_RTC__
#pragma unroll
#else
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; round++, key_low += 0x9e3779b9, key_high += 0xbb67ae85) {
        const u32 first = a, second = c;
        a = high_product(second, 0xcd9e8d57) ^ b ^ key_low;
        b = second * 0xcd9e8d57;
        c = high_product(first, 0xd2511f53) ^ d ^ key_high;
        d = first * 0xd2511f53;
    }
    const u32 word = (u32)index & 3;
    return word == 0 ? a : word == 1 ? b : word == 2 ? c : d;
}
