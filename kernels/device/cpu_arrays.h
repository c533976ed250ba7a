/* What CPU kernels do to a whole array of lanes at once: math functions, conversions of f16, and folds.
 * An element's result never depends on its place in the array. */

/* Math functions. each_sin_f32(to, x, count) and the like allow `to` to be an operand. */

#if defined __AVX512F__
#define SYMBOL_f32(name, operands) "_ZGVeN16" operands "_" #name "f"
#define SYMBOL_f64(name, operands) "_ZGVeN8" operands "_" #name
#elif defined __AVX2__
#define SYMBOL_f32(name, operands) "_ZGVdN8" operands "_" #name "f"
#define SYMBOL_f64(name, operands) "_ZGVdN4" operands "_" #name
#elif defined __x86_64__
#define SYMBOL_f32(name, operands) "_ZGVbN4" operands "_" #name "f"
#define SYMBOL_f64(name, operands) "_ZGVbN2" operands "_" #name
#else
#define SYMBOL_f32(name, operands) #name "f"
#define SYMBOL_f64(name, operands) #name
#endif

#ifdef __x86_64__
#define ARGUMENT(T) register_##T
#else
#define ARGUMENT(T) T
#endif

/* A tail goes through the vector function too, since the scalar one gives other bits. It repeats its first
 * element, which takes no slow path that the others do not. */
#define OVER_VECTORS(T, CALL)                                                                                \
    enum { WIDTH = sizeof(ARGUMENT(T)) / sizeof(T) };                                                        \
    ARGUMENT(T) a, b;                                                                                        \
    int at = 0;                                                                                              \
    for (; at + WIDTH <= count; at += WIDTH) {                                                               \
        memcpy(&a, x + at, sizeof a);                                                                        \
        memcpy(&b, y + at, sizeof b);                                                                        \
        a = CALL;                                                                                            \
        memcpy(to + at, &a, sizeof a);                                                                       \
    }                                                                                                        \
    if (at == count) return;                                                                                 \
    T tail[2][WIDTH];                                                                                        \
    for (int i = 0; i < WIDTH; i++) {                                                                        \
        tail[0][i] = x[at + i < count ? at + i : at];                                                        \
        tail[1][i] = y[at + i < count ? at + i : at];                                                        \
    }                                                                                                        \
    memcpy(&a, tail[0], sizeof a);                                                                           \
    memcpy(&b, tail[1], sizeof b);                                                                           \
    a = CALL;                                                                                                \
    memcpy(to + at, &a, (unsigned)(count - at) * sizeof(T));

/* The brackets round a name let a macro of that name stand in for the function. */
#define UNARY_OF(T, name)                                                                                    \
    ARGUMENT(T) library_##name##_##T(ARGUMENT(T)) __asm__(SYMBOL_##T(name, "v"));                            \
    SHARED void(each_##name##_##T)(T * to, const T *x, int count) {                                          \
        const T *y = x;                                                                                      \
        OVER_VECTORS(T, library_##name##_##T(a))                                                             \
    }
#define BINARY_OF(T, name)                                                                                   \
    ARGUMENT(T) library_##name##_##T(ARGUMENT(T), ARGUMENT(T)) __asm__(SYMBOL_##T(name, "vv"));              \
    SHARED void each_##name##_##T(T *to, const T *x, const T *y, int count) {                                \
        OVER_VECTORS(T, library_##name##_##T(a, b))                                                          \
    }

/* The generated code declares the functions that it calls. */
#define LIBRARY_FUNCTION_1(name) UNARY_OF(f32, name) UNARY_OF(f64, name)
#define LIBRARY_FUNCTION_2(name) BINARY_OF(f32, name) BINARY_OF(f64, name)

/* exp and tanh are the commonest, and the library's are slow: ten times so on the -inf of a masked softmax.
 */
#define each_exp_f32(...) exponentials_f32(__VA_ARGS__)
#define each_exp_f64(...) exponentials_f64(__VA_ARGS__)
#define each_tanh_f32(...) hyperbolic_tangents_f32(__VA_ARGS__)
#define each_tanh_f64(...) hyperbolic_tangents_f64(__VA_ARGS__)

#if defined __FMA__ || defined __aarch64__
#define MULTIPLY_ADD(f, a, b, c) fma##f(a, b, c)
#else
#define MULTIPLY_ADD(f, a, b, c) ((a) * (b) + (c))
#endif

/* Chebyshev fits of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, from the highest power down. */
static const f32 exp_series_f32[] = {0.0013926204f, 0.008363195f, 0.041666556f, 0.16666576f, 0.5f};
static const f64 exp_series_f64[] = {2.51004110820149e-08,   2.7620121717381933e-07, 2.7557268406190795e-06,
                                     2.4801521225986432e-05, 0.00019841269863088255, 0.0013888888917258759,
                                     0.008333333333330055,   0.04166666666662404,    0.16666666666666669,
                                     0.5000000000000001};

/* log(2) is LOG_HIGH + LOG_LOW, and the first has so few bits that its multiples are exact. exp is 0 below
 * -LIMIT and infinite above LIMIT. */
#define EXPONENTIALS_OF(T, f, U, S, FRACTION_BITS, LOG_HIGH, LOG_LOW, LIMIT)                                 \
    /* exp(x) is (1 + the result) * 2^power. Adding `rounder` leaves the nearest integer in the low bits. */ \
    INLINE T split_exp_##T(T x, U *power) {                                                                  \
        const T rounder = (T)(3ull << (FRACTION_BITS - 1));                                                  \
        const T shifted = MULTIPLY_ADD(f, x, (T)1.4426950408889634, rounder), whole = shifted - rounder;     \
        const T r = MULTIPLY_ADD(f, whole, -LOG_LOW, MULTIPLY_ADD(f, whole, -LOG_HIGH, x));                  \
        T series = exp_series_##T[0];                                                                        \
        UNROLLED (i, (int)(sizeof exp_series_##T / sizeof(T)) - 1)                                           \
            series = MULTIPLY_ADD(f, series, r, exp_series_##T[i + 1]);                                      \
        *power = T##_as_##U(shifted) - T##_as_##U(rounder);                                                  \
        return MULTIPLY_ADD(f, series, r * r, r);                                                            \
    }                                                                                                        \
    INLINE T two_to_##T(U power) { return U##_as_##T((power << FRACTION_BITS) + T##_as_##U(1)); }            \
                                                                                                             \
    /* The power comes in two factors, so that results overflow and become denormal as they should. */       \
    INLINE T exp_##T(T x) {                                                                                  \
        const U wanted = x < -LIMIT ? 0 : ~(U)0;                                                             \
        U power;                                                                                             \
        const T rest = split_exp_##T(U##_as_##T(T##_as_##U(x > LIMIT ? LIMIT : x) & wanted), &power);        \
        const U half = (U)((S)power >> 1);                                                                   \
        const T first = two_to_##T(half);                                                                    \
        return MULTIPLY_ADD(f, rest, first, first) *                                                         \
               U##_as_##T(T##_as_##U(two_to_##T(power - half)) & wanted);                                    \
    }                                                                                                        \
    INLINE T tanh_##T(T x) {                                                                                 \
        const T twice = 2 * fabs##f(x);                                                                      \
        U power;                                                                                             \
        const T rest = split_exp_##T(twice > 40 ? 40 : twice, &power), scale = two_to_##T(power);            \
        const T less_one = MULTIPLY_ADD(f, rest, scale, scale - 1);                                          \
        return copysign##f(less_one / (less_one + 2), x);                                                    \
    }                                                                                                        \
    SHARED void exponentials_##T(T *to, const T *x, int count) {                                             \
        EACH (i, count) to[i] = exp_##T(x[i]);                                                               \
    }                                                                                                        \
    SHARED void hyperbolic_tangents_##T(T *to, const T *x, int count) {                                      \
        EACH (i, count) to[i] = tanh_##T(x[i]);                                                              \
    }
EXPONENTIALS_OF(f32, f, u32, i32, 23, 0.693359375f, -2.1219444e-4f, 104.0f)
EXPONENTIALS_OF(f64, , u64, i64, 52, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 746.0)

/* Loads under a guard. */

/* With a step up from `base` in each lane, how many come before it reaches 0; or down, before it passes 0. */
INLINE i64 lanes_below(i64 base, i64 step) { return (step - 1 - base) / step; }
INLINE i64 lanes_above(i64 base, i64 step) { return (base + step) / step; }

typedef u32 register_bytes __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));

/* A register with the bytes from `first` up to `end`, and zeros. It touches no other memory. */
INLINE register_u32 load_bytes(const u8 *from, i64 first, i64 end, const int SIZE) {
#ifdef __AVX512BW__
    typedef char bytes __attribute__((vector_size(64)));
    const u64 mask = __builtin_ia32_bzhi_di(~0ull, (u64)least(most(end, 0), 64)) &
                     ~__builtin_ia32_bzhi_di(~0ull, (u64)least(most(first, 0), 64));
    return (register_u32)__builtin_ia32_loaddquqi512_mask((const void *)from, (bytes){0}, mask);
#else
    if (first <= 0 && end >= REGISTER_BYTES) return *(const register_bytes *)from;
#if defined __AVX2__ && !defined __AVX512F__
    typedef int words __attribute__((vector_size(32)));
    const words at = {0, 4, 8, 12, 16, 20, 24, 28};
    if (SIZE >= 4)
        return (register_u32)__builtin_ia32_maskloadd256((const void *)from,
                                                         (at >= (int)first) & (at < (int)end));
#endif
    u8 some[REGISTER_BYTES] = {0};
    for (i64 i = most(first, 0); i < least(end, REGISTER_BYTES); i += SIZE) memcpy(&some[i], &from[i], SIZE);
    return *(const register_bytes *)some;
#endif
}

SHARED void load_long_stretch(u8 *to, int bytes, const u8 *from, i64 first, i64 end, int size) {
    i64 at = 0;
    for (; at < first; at += REGISTER_BYTES)
        *(register_bytes *)&to[at] = load_bytes(&from[at], first - at, end - at, size);
    for (; at + REGISTER_BYTES <= end; at += REGISTER_BYTES) {
        *(register_bytes *)&to[at] = *(const register_bytes *)&from[at];
        __asm__(""); /* or the loop becomes a call to memcpy */
    }
    for (; at < bytes; at += REGISTER_BYTES)
        *(register_bytes *)&to[at] = load_bytes(&from[at], 0, end - at, size);
}

INLINE void load_stretch(u8 *to, int count, const u8 *from, const i64 STRIDE, i64 first, i64 end, bool wanted,
                         const int SIZE) {
    first = least(first, count) * SIZE, end = most(end, 0) * SIZE;
    if (STRIDE == 1 && count * SIZE > 4 * REGISTER_BYTES)
        return load_long_stretch(to, count * SIZE, from, first, wanted ? end : 0, SIZE);
    for (int at = 0; at < count * SIZE; at += REGISTER_BYTES)
        *(register_bytes *)&to[at] =
            STRIDE == 1 && wanted ? load_bytes(&from[at], first - at, end - at, SIZE) : (register_u32){0};
    for (i64 at = first; STRIDE != 1 && wanted && at < end; at += SIZE)
        memcpy(&to[at], &from[at * STRIDE], SIZE);
}

/* to[lane] is from[lane * stride] from `first` up to `end` if wanted, and else 0, as far as a whole register.
 */
#define LOAD_STRETCH(to, count, from, stride, first, end, wanted)                                            \
    load_stretch((u8 *)(to), count, (const u8 *)(from), stride, first, end, wanted, sizeof *(to))

/* Transposes 64 x 64 elements. Interleaving an array's halves rotates the bits of each position by one. */
#define TRANSPOSE_OF(T)                                                                                      \
    typedef T any_##T __attribute__((may_alias));                                                            \
    INLINE void interleave_##T(any_##T *restrict to, const any_##T *restrict from) {                         \
        EACH (i, 2048) to[2 * i] = from[i], to[2 * i + 1] = from[2048 + i];                                  \
    }                                                                                                        \
    SHARED void transpose_square_##T(void *tile) {                                                           \
        LINE_ALIGNED T other[4096];                                                                          \
        for (int round = 0; round < 3; round++) interleave_##T(other, tile), interleave_##T(tile, other);    \
    }
TRANSPOSE_OF(u8)
TRANSPOSE_OF(u16)
TRANSPOSE_OF(u32)
TRANSPOSE_OF(u64)
#define TRANSPOSE_SQUARE(tile)                                                                               \
    (sizeof *(tile) == 1   ? transpose_square_u8                                                             \
     : sizeof *(tile) == 2 ? transpose_square_u16                                                            \
     : sizeof *(tile) == 4 ? transpose_square_u32                                                            \
                           : transpose_square_u64)(tile)

/* Conversions. Compilers do not find these instructions by themselves. */

/* Adding a number 2^13 times as large pushes out the bits that an f16 lacks. */
INLINE f32 round_f16_by_adding(f32 value) {
    const i32 power = (i32)(f32_as_u32(value) & 0x7f800000), normal = power > 0x38800000 ? power : 0x38800000;
    const f32 large = u32_as_f32((u32)(normal < 0x47800000 ? normal : 0x47800000) + (13 << 23));
    const f32 size = (fabsf(value) + large) - large;
    return copysignf(size * 0x1p112f * 0x1p-112f, value); /* from 2^16 on, the first product overflows */
}
#define round_f16 round_f16_by_adding

#if defined __AVX2__ && defined __F16C__
typedef u16 register_f16 __attribute__((vector_size(REGISTER_BYTES / 2), aligned(2), may_alias));
typedef u16 few_f16 __attribute__((vector_size(16)));
typedef f32 few_f32 __attribute__((vector_size(16)));
#define CONVERSION(name, TO, FROM, INSTRUCTION)                                                              \
    INLINE void each_##name(TO *to, const FROM *x, int count) {                                              \
        enum { WIDTH = WIDTH_OF(f32) };                                                                      \
        for (int next = 0; count >= WIDTH && next < count; next += WIDTH) {                                  \
            const i64 at = least(next, count - WIDTH);                                                       \
            __asm__(INSTRUCTION : "=x"(*(register_##TO *)&to[at]) : "x"(*(const register_##FROM *)&x[at]));  \
        }                                                                                                    \
        for (int at = 0; count < WIDTH && at < count; at++) {                                                \
            few_##TO converted;                                                                              \
            __asm__(INSTRUCTION : "=x"(converted) : "x"((few_##FROM){x[at]}));                               \
            to[at] = converted[0];                                                                           \
        }                                                                                                    \
    }
#else
#define CONVERSION(name, TO, FROM, INSTRUCTION)                                                              \
    SHARED void each_##name(TO *to, const FROM *x, int count) {                                              \
        EACH (i, count) to[i] = name(x[i]);                                                                  \
    }
#endif
CONVERSION(widen_f16, f32, f16, "vcvtph2ps %1, %0")
CONVERSION(narrow_f16, f16, f32, "vcvtps2ph $0, %1, %0")

/* Folds of floats. Partial results are spelt out, since a compiler may not reorder a sum to make them. */

#define FOLD_BY(T, name, OPERATOR, identity)                                                                 \
    SHARED T fold_##name##_##T(const T *x, int count) {                                                      \
        register_##T partial[4];                                                                             \
        UNROLLED (i, 4) partial[i] = identity + (register_##T){0};                                           \
        int at = 0;                                                                                          \
        for (; at + 4 * WIDTH_OF(T) <= count; at += 4 * WIDTH_OF(T))                                         \
            UNROLLED (i, 4) partial[i] = partial[i] OPERATOR load_##T(&x[at + i * WIDTH_OF(T)]);             \
        register_##T whole = (partial[0] OPERATOR partial[1])OPERATOR(partial[2] OPERATOR partial[3]);       \
        for (; at + WIDTH_OF(T) <= count; at += WIDTH_OF(T)) whole = whole OPERATOR load_##T(&x[at]);        \
        four_##T fours[(WIDTH_OF(T) + 3) / 4] = {identity + (four_##T){0}};                                  \
        memcpy(fours, &whole, sizeof whole);                                                                 \
        UNROLLED (i, WIDTH_OF(T) / 4 - 1) fours[0] = fours[0] OPERATOR fours[i + 1];                         \
        T tail = identity;                                                                                   \
        for (; at < count; at++) tail = tail OPERATOR x[at];                                                 \
        return (fours[0][0] OPERATOR fours[0][2])OPERATOR(fours[0][1] OPERATOR fours[0][3]) OPERATOR tail;   \
    }

/* Extremes are found among the bits, as integers. That vectorises, and orders -0 below +0. Read as signed,
 * the highest is the most positive float if any is positive; as unsigned, the most negative if any is
 * negative; and if all have one sign, the lowest is the nearest to zero. NaNs lie beyond the infinities. */
#define FOLDS_OF(T, U, S)                                                                                    \
    FOLD_BY(T, add, +, 0)                                                                                    \
    FOLD_BY(T, mul, *, 1)                                                                                    \
    SHARED T fold_extreme_##T(const T *x, int count, bool highest) {                                         \
        S positive = -1;                                                                                     \
        U negative = 0, smallest = ~(U)0;                                                                    \
        for (int i = 0; i < count; i++) {                                                                    \
            const U bits = T##_as_##U(x[i]);                                                                 \
            positive = (S)bits > positive ? (S)bits : positive;                                              \
            negative = bits > negative ? bits : negative;                                                    \
            smallest = bits < smallest ? bits : smallest;                                                    \
        }                                                                                                    \
        const T high = U##_as_##T(positive >= 0 ? (U)positive : smallest);                                   \
        const T low = U##_as_##T((S)negative < 0 ? negative : smallest);                                     \
        return high != high ? high : low != low ? low : highest ? high : low;                                \
    }                                                                                                        \
    INLINE T fold_max_##T(const T *x, int count) { return fold_extreme_##T(x, count, 1); }                   \
    INLINE T fold_min_##T(const T *x, int count) { return fold_extreme_##T(x, count, 0); }
FOLDS_OF(f32, u32, i32)
FOLDS_OF(f64, u64, i64)
