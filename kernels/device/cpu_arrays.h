/* What CPU kernels do to a whole array of lanes at once: guarded loads, transposes, conversions and folds. */

INLINE void prefetch(const u8 *from, int bytes) {
    for (int at = 0; at < bytes; at += LINE_BYTES) __builtin_prefetch(&from[at], 0, 2);
}
#define PREFETCH(from, count) prefetch((const u8 *)(from), (count) * (int)sizeof *(from))

/* Checks of indices. */

/* What checked_index gives, with no branch and no report. */
INLINE i64 wrapped_index(i64 index, i64 extent) {
    const i64 wrapped = index + (index >> 63 & extent);
    return (u64)wrapped < (u64)extent ? wrapped : -1;
}

#define ANY_NEGATIVE(T)                                                                                      \
    INLINE bool any_negative_##T(const T *x, int count) {                                                    \
        T all = 0;                                                                                           \
        for (int i = 0; i < count; i++) all |= x[i];                                                         \
        return all < 0;                                                                                      \
    }
ANY_NEGATIVE(i32)
ANY_NEGATIVE(i64)

/* Loads under a guard. */

/* With a step up from `base` in each lane, how many come before it reaches 0; or down, before it passes 0. */
INLINE i64 lanes_below(i64 base, i64 step) { return (step - 1 - base) / step; }
INLINE i64 lanes_above(i64 base, i64 step) { return (base + step) / step; }

typedef u32 register_bytes __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));

/* A register with the bytes from `first` up to `end`, and zeros. It touches no other memory. */
INLINE register_u32 load_bytes(const u8 *from, i64 first, i64 end, const int SIZE) {
#ifdef __AVX512BW__
    const u64 mask = __builtin_ia32_bzhi_di(~0ull, (u64)least(most(end, 0), 64)) &
                     ~__builtin_ia32_bzhi_di(~0ull, (u64)least(most(first, 0), 64));
    return (register_u32)__builtin_ia32_loaddquqi512_mask((const void *)from, (register_chars){0}, mask);
#else
    if (first <= 0 && end >= REGISTER_BYTES) return *(const register_bytes *)from;
#if defined __AVX2__ && !defined __AVX512F__
    typedef int words __attribute__((vector_size(32)));
    const words at = {0, 4, 8, 12, 16, 20, 24, 28};
    if (SIZE >= 4)
        return (register_u32)__builtin_ia32_maskloadd256((const void *)from,
                                                         (at >= (int)first) & (at < (int)end));
    if (SIZE == 2) { /* whole words, and then the element at each end */
        typedef short shorts __attribute__((vector_size(32)));
        const shorts place = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
        first = most(first, 0), end = least(end, REGISTER_BYTES);
        if (first >= end) return (register_u32){0};
        shorts some = (shorts)__builtin_ia32_maskloadd256((const void *)from,
                                                          (at >= (int)first) & (at + 4 <= (int)end));
        if (first & 2) some |= (place == (short)first) & *(const short *)&from[first];
        if (end & 2) some |= (place == (short)(end - 2)) & *(const short *)&from[end - 2];
        return (register_u32)some;
    }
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

/* Takes every other element of two registers. */
INLINE register_u32 even_elements(register_u32 first, register_u32 second, const int SIZE) {
#define EVEN_ELEMENTS(T)                                                                                     \
    if (SIZE == sizeof(T)) {                                                                                 \
        T both[2 * WIDTH_OF(T)], even[WIDTH_OF(T)];                                                          \
        memcpy(both, &first, REGISTER_BYTES), memcpy(both + WIDTH_OF(T), &second, REGISTER_BYTES);           \
        EACH (i, WIDTH_OF(T)) even[i] = both[2 * i];                                                         \
        memcpy(&first, even, REGISTER_BYTES);                                                                \
    }
    EVEN_ELEMENTS(u8) EVEN_ELEMENTS(u16) EVEN_ELEMENTS(u32) EVEN_ELEMENTS(u64) return first;
}

INLINE void load_stretch(u8 *to, int count, const u8 *from, const i64 STRIDE, i64 first, i64 end, bool wanted,
                         const int SIZE) {
    first = least(first, count) * SIZE, end = most(end, 0) * SIZE;
    if (STRIDE == 1 && count * SIZE > 4 * REGISTER_BYTES)
        return load_long_stretch(to, count * SIZE, from, first, wanted ? end : 0, SIZE);
    const bool in_vectors = STRIDE == 1 || (STRIDE == 2 && REGISTER_BYTES >= 32);
    for (int at = 0; at < count * SIZE; at += REGISTER_BYTES) {
        register_u32 some = {0};
        const i64 low = STRIDE * (first - at), high = STRIDE * (end - SIZE - at) + SIZE;
        if (in_vectors && wanted) some = load_bytes(&from[STRIDE * at], low, high, SIZE);
        if (in_vectors && wanted && STRIDE == 2)
            some = even_elements(
                some,
                load_bytes(&from[2 * at + REGISTER_BYTES], low - REGISTER_BYTES, high - REGISTER_BYTES, SIZE),
                SIZE);
        *(register_bytes *)&to[at] = some;
    }
    for (i64 at = first; !in_vectors && wanted && at < end; at += SIZE)
        memcpy(&to[at], &from[at * STRIDE], SIZE);
}

/* to[lane] is from[lane * stride] from `first` up to `end` if wanted, and else 0, as far as a whole register.
 */
#define LOAD_STRETCH(to, count, from, stride, first, end, wanted)                                            \
    load_stretch((u8 *)(to), count, (const u8 *)(from), stride, first, end, wanted, sizeof *(to))

/* from[at], for elements of one or two bytes. Gather instructions take nothing narrower than a word, so this
 * takes the aligned word that holds the element. The rest of that is on the same page. */
#ifdef __AVX512F__ /* compilers avoid the gathers of many older processors */
INLINE u32 gather_from_word(u64 address, i32 at, const int SIZE) {
    typedef u32 word __attribute__((may_alias));
    const u32 place = (u32)at + (u32)address % 4 / SIZE;
    return ((const word *)(address & ~3ull))[(i32)place >> (3 - SIZE)] >> (place * 8 * SIZE & 31);
}
#define GATHER(from, at) gather_from_word((u64)(from), at, sizeof *(from))
#else
#define GATHER(from, at) (from)[at]
#endif

/* Transposes a tile of 2^bits rows and `count` elements, a power of two too, between two arrays. It gives the
 * one that has the result. Interleaving an array's halves rotates the bits of each position by one. */
#define TRANSPOSE_OF(T)                                                                                      \
    typedef T any_##T __attribute__((may_alias));                                                            \
    INLINE void interleave_##T(any_##T *restrict to, const any_##T *restrict from, int half) {               \
        EACH (i, half) to[2 * i] = from[i], to[2 * i + 1] = from[half + i];                                  \
    }                                                                                                        \
    INLINE void *turn_tile_##T(void *tile, void *other, int bits, int count) {                               \
        _Pragma("GCC unroll 1") for (int round = 0; round < bits; round++) {                                 \
            void *from = tile;                                                                               \
            tile = other, other = from;                                                                      \
            interleave_##T(tile, from, count / 2);                                                           \
        }                                                                                                    \
        return tile;                                                                                         \
    }
TRANSPOSE_OF(u8)
TRANSPOSE_OF(u16)
TRANSPOSE_OF(u32)
TRANSPOSE_OF(u64)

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
/* Whole registers of f32 and of halves, whatever part of them an operand is. */
#if REGISTER_BYTES == 64
#define WIDE "%g"
#define NARROW "%t"
#else
#define WIDE "%t"
#define NARROW "%x"
#endif
#define CONVERT(TO, FROM, INSTRUCTION, COUNT)                                                                \
    do {                                                                                                     \
        __asm__(INSTRUCTION : "=x"(*(TO *)&to[at]) : "x"(*(const FROM *)&x[at]));                            \
        at += (COUNT);                                                                                       \
    } while (0)
typedef f32 eight_f32 __attribute__((vector_size(32), aligned(4), may_alias));
typedef u16 eight_f16 __attribute__((vector_size(16), aligned(2), may_alias));
typedef f64 four_f16 __attribute__((aligned(2), may_alias));
typedef register_f16 register_bf16;
typedef eight_f16 eight_bf16;
typedef four_f16 four_bf16;

/* A known tail goes in the pieces that a compiler's loops take, since a load that spans two recent stores
 * stalls. */
#define CONVERSION(name, TO, FROM, INSTRUCTION)                                                              \
    INLINE void each_##name(TO *to, const FROM *x, int count) {                                              \
        int at = 0;                                                                                          \
        while (at + WIDTH_OF(f32) <= count)                                                                  \
            CONVERT(register_##TO, register_##FROM, INSTRUCTION, WIDTH_OF(f32));                             \
        if (__builtin_constant_p(count) && at + 8 <= count)                                                  \
            CONVERT(eight_##TO, eight_##FROM, INSTRUCTION, 8);                                               \
        if (__builtin_constant_p(count) && at + 4 == count) CONVERT(four_##TO, four_##FROM, INSTRUCTION, 4); \
        if (at == count) return;                                                                             \
        const register_u32 few =                                                                             \
            load_bytes((const u8 *)&x[at], 0, (count - at) * sizeof(FROM), sizeof(FROM));                    \
        register_u32 converted;                                                                              \
        __asm__(INSTRUCTION : "=x"(converted) : "x"(few));                                                   \
        store_tail((u8 *)&to[at], &converted, (count - at) * sizeof(TO));                                    \
    }
#else
#define CONVERSION CONVERSION_BY_COMPILER
#endif
#define CONVERSION_BY_COMPILER(name, TO, FROM, ...)                                                          \
    SHARED void each_##name(TO *to, const FROM *x, int count) {                                              \
        EACH (i, count) to[i] = name(x[i]);                                                                  \
    }
CONVERSION(widen_f16, f32, f16, "vcvtph2ps " NARROW "1, " WIDE "0")
CONVERSION(narrow_f16, f16, f32, "vcvtps2ph $0, " WIDE "1, " NARROW "0")
#ifdef __AVX512BW__
CONVERSION(widen_bf16, f32, bf16, "vpmovzxwd %t1, %g0; vpslld $16, %g0, %g0")
CONVERSION(narrow_bf16, bf16, f32, "vpsrld $16, %g1, %g0; vpmovdw %g0, %t0")
#else
CONVERSION_BY_COMPILER(widen_bf16, f32, bf16)
CONVERSION_BY_COMPILER(narrow_bf16, bf16, f32)
#endif

#if defined __AVX2__ && defined __F16C__
INLINE register_f32 load_f16(const f16 *from) {
    register_f32 wide;
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "xm"(*(const register_f16 *)from));
    return wide;
}
INLINE register_f32 load_bf16(const bf16 *from) {
    register_u32 wide;
    __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "xm"(*(const register_f16 *)from));
    return (register_f32)(wide << 16);
}
#else
#define LOAD_BY_ELEMENT(B)                                                                                   \
    INLINE register_f32 load_##B(const B *from) {                                                            \
        f32 wide[WIDTH_OF(f32)];                                                                             \
        EACH (i, WIDTH_OF(f32)) wide[i] = widen_##B(from[i]);                                                \
        return load_f32(wide);                                                                               \
    }
LOAD_BY_ELEMENT(f16)
LOAD_BY_ELEMENT(bf16)
#endif

/* Rounds as it narrows. The instruction for that flushes denormals, so an array that has any is done again.
 */
SHARED void each_round_bf16(bf16 *to, const f32 *x, int count) {
    int at = 0;
#if defined __AVX512BF16__ && defined __AVX512DQ__
    u32 denormals = 0;
    for (; at + 32 <= count; at += 32) {
        u32 found;
        __asm__("vcvtne2ps2bf16 %2, %3, %0; vfpclassps $32, %2, %%k1; vfpclassps $32, %3, %%k2; korw %%k1, "
                "%%k2, %%k1; kmovw %%k1, %1"
                : "=&v"(*(register_bytes *)&to[at]), "=r"(found)
                : "v"(load_f32(&x[at])), "v"(load_f32(&x[at + 16]))
                : "k1", "k2");
        denormals |= found;
    }
    if (denormals) at = 0;
#endif
    EACH (i, count - at) to[at + i] = narrow_bf16(round_bf16(x[at + i]));
}

#define WIDEN_REGISTERS(B)                                                                                   \
    INLINE void widen_registers_##B(f32 *to, const B *from, int count) {                                     \
        for (int at = 0; at < count; at += WIDTH_OF(f32)) *(register_f32 *)&to[at] = load_##B(&from[at]);    \
    }
WIDEN_REGISTERS(f16)
WIDEN_REGISTERS(bf16)

/* Widens the low half of each word. */
INLINE register_f32 widen_low_bf16(register_u32 words) { return (register_f32)(words << 16); }
INLINE register_f32 widen_low_f16(register_u32 words) {
    typedef f16 halves __attribute__((vector_size(REGISTER_BYTES / 2)));
    const halves low = __builtin_convertvector(words, halves);
    return load_f16((const f16 *)&low);
}

/* As LOAD_STRETCH with a stride of 2, and widened. Each element is already in the word that it widens into.
 */
#define WIDEN_ALTERNATE(B)                                                                                   \
    INLINE void widen_alternate_##B(f32 *to, int count, const B *from, i64 first, i64 end, bool wanted) {    \
        first = least(first, count) * 4, end = most(end, 0) * 4 - 2;                                         \
        for (int at = 0; at < count * 4; at += REGISTER_BYTES) {                                             \
            register_u32 words = {0};                                                                        \
            if (wanted) words = load_bytes((const u8 *)from + at, first - at, end - at, 2);                  \
            *(register_f32 *)&to[at / 4] = widen_low_##B(words);                                             \
        }                                                                                                    \
    }
WIDEN_ALTERNATE(f16)
WIDEN_ALTERNATE(bf16)

/* Running totals of f32, kept in f64. Four at a time are totalled apart, so that each four, and not each one,
 * waits for the total before it. */
#ifdef __clang__
#define SHUFFLE_FOUR __builtin_shufflevector
#else
#define SHUFFLE_FOUR(a, b, ...) __builtin_shuffle(a, b, (four_u64){__VA_ARGS__})
#endif
#define SCAN_BY(name, OPERATOR, identity)                                                                    \
    INLINE f64 scan_##name##_f32(f32 *to, const f32 *x, int count, f64 total) {                              \
        const four_f64 none = {identity, identity, identity, identity};                                      \
        four_f64 before = {total, total, total, total};                                                      \
        int at = 0;                                                                                          \
        for (; at + 4 <= count; at += 4) {                                                                   \
            four_f64 own = {x[at], x[at + 1], x[at + 2], x[at + 3]};                                         \
            own = own OPERATOR SHUFFLE_FOUR(own, none, 4, 0, 6, 2);                                          \
            own = own OPERATOR SHUFFLE_FOUR(own, none, 4, 5, 1, 1);                                          \
            *(four_f32 *)&to[at] = __builtin_convertvector(before OPERATOR own, four_f32);                   \
            before = before OPERATOR SHUFFLE_FOUR(own, own, 3, 3, 3, 3);                                     \
        }                                                                                                    \
        for (total = before[0]; at < count; at++) to[at] = total = total OPERATOR x[at];                     \
        return total;                                                                                        \
    }
SCAN_BY(add, +, -0.0)
SCAN_BY(mul, *, 1)

/* Folds of floats. Partial results are spelt out, since a compiler may not reorder a sum to make them. */

#define FOLD_BY(T, name, OPERATOR, identity)                                                                 \
    /* Folds four registers of partial results, and the elements that were too few to fill them again. */    \
    INLINE T finish_fold_##name##_##T(const register_##T *partial, const T *x, int count) {                  \
        int at = 0;                                                                                          \
        register_##T whole = (partial[0] OPERATOR partial[1])OPERATOR(partial[2] OPERATOR partial[3]);       \
        for (; at + WIDTH_OF(T) <= count; at += WIDTH_OF(T)) whole = whole OPERATOR load_##T(&x[at]);        \
        four_##T fours[(WIDTH_OF(T) + 3) / 4] = {identity + (four_##T){0}};                                  \
        memcpy(fours, &whole, sizeof whole);                                                                 \
        UNROLLED (i, WIDTH_OF(T) / 4 - 1) fours[0] = fours[0] OPERATOR fours[i + 1];                         \
        for (; at + 4 <= count; at += 4) fours[0] = fours[0] OPERATOR * (const four_##T *)&x[at];            \
        T tail = identity;                                                                                   \
        for (; at < count; at++) tail = tail OPERATOR x[at];                                                 \
        return (fours[0][0] OPERATOR fours[0][2])OPERATOR(fours[0][1] OPERATOR fours[0][3]) OPERATOR tail;   \
    }                                                                                                        \
    INLINE T inline_fold_##name##_##T(const T *x, int count) {                                               \
        register_##T partial[4];                                                                             \
        UNROLLED (i, 4) partial[i] = identity + (register_##T){0};                                           \
        int at = 0;                                                                                          \
        for (; at + 4 * WIDTH_OF(T) <= count; at += 4 * WIDTH_OF(T))                                         \
            UNROLLED (i, 4) partial[i] = partial[i] OPERATOR load_##T(&x[at + i * WIDTH_OF(T)]);             \
        return finish_fold_##name##_##T(partial, &x[at], count - at);                                        \
    }                                                                                                        \
    SHARED T long_fold_##name##_##T(const T *x, int count) { return inline_fold_##name##_##T(x, count); }    \
    /* A short row stays in registers. */                                                                    \
    INLINE T fold_##name##_##T(const T *x, int count) {                                                      \
        return __builtin_constant_p(count) && count < 4 * WIDTH_OF(T) ? inline_fold_##name##_##T(x, count)   \
                                                                      : long_fold_##name##_##T(x, count);    \
    }
FOLD_BY(f32, add, +, 0)
FOLD_BY(f64, add, +, 0)
FOLD_BY(f32, mul, *, 1)
FOLD_BY(f64, mul, *, 1)

/* What fold_add_f32 gives for the widened elements of x, or for their products with those of y. */
#define SUMS_OF(B)                                                                                           \
    INLINE f32 sum_terms_##B(const B *x, const B *y, int count, const bool PRODUCTS) {                       \
        enum { WIDTH = WIDTH_OF(f32) };                                                                      \
        register_f32 partial[4] = {0};                                                                       \
        for (; count >= 4 * WIDTH; count -= 4 * WIDTH)                                                       \
            UNROLLED (i, 4) {                                                                                \
                register_f32 terms = load_##B(x);                                                            \
                if (PRODUCTS) terms *= load_##B(y);                                                          \
                partial[i] += terms;                                                                         \
                x += WIDTH, y += WIDTH;                                                                      \
            }                                                                                                \
        LINE_ALIGNED f32 rest[4 * WIDTH], factors[4 * WIDTH];                                                \
        each_widen_##B(rest, x, count);                                                                      \
        if (PRODUCTS) {                                                                                      \
            each_widen_##B(factors, y, count);                                                               \
            EACH (i, count) rest[i] *= factors[i];                                                           \
        }                                                                                                    \
        return finish_fold_add_f32(partial, rest, count);                                                    \
    }                                                                                                        \
    INLINE f32 sum_##B(const B *x, int count) { return sum_terms_##B(x, x, count, 0); }                      \
    INLINE f32 dot_##B(const B *x, const B *y, int count) { return sum_terms_##B(x, y, count, 1); }
SUMS_OF(f16)
SUMS_OF(bf16)

/* Extremes are found among integer keys. That vectorises, and orders -0 below +0. Flipping all but the sign
 * of a negative float orders it as an integer, with NaNs beyond either infinity; counting from above the
 * lower ones wraps them to the top. */
#define EXTREMES_OF(T, U, S, NANS, RESULT, AS_RESULT)                                                        \
    INLINE U flipped_##T(U bits) { return bits ^ (U)((S)bits >> (8 * sizeof bits - 1)) >> 1; }               \
    SHARED RESULT fold_extreme_##T(const T *x, int count, bool highest) {                                    \
        const U sign = (U)1 << (8 * sizeof sign - 1), negation = highest ? 0 : sign;                         \
        S best = (S)sign;                                                                                    \
        for (int i = 0; i < count; i++) {                                                                    \
            const S key = (S)(flipped_##T(((const any_##U *)x)[i] ^ negation) - NANS);                       \
            best = key > best ? key : best;                                                                  \
        }                                                                                                    \
        return AS_RESULT(flipped_##T((U)best + NANS) ^ negation);                                            \
    }                                                                                                        \
    INLINE RESULT fold_max_##T(const T *x, int count) { return fold_extreme_##T(x, count, 1); }              \
    INLINE RESULT fold_min_##T(const T *x, int count) { return fold_extreme_##T(x, count, 0); }
EXTREMES_OF(f16, u16, i16, 0x3ff, f32, widen_f16)
EXTREMES_OF(bf16, u16, i16, 0x7f, f32, widen_bf16)
EXTREMES_OF(f32, u32, i32, 0x7fffff, f32, u32_as_f32)
EXTREMES_OF(f64, u64, i64, 0xfffffffffffff, f64, u64_as_f64)

/* Factors near 1 round the same way more often than not, so a long product of f32 is taken in f64. */
SHARED f64 fold_long_mul_f32(const f32 *x, int count) {
    enum { WIDTH = WIDTH_OF(f64) };
    register_f64 partial[8];
    UNROLLED (i, 8) partial[i] = 1 + (register_f64){0};
    int at = 0;
    for (; at + 8 * WIDTH <= count; at += 8 * WIDTH)
        UNROLLED (i, 8) {
            register_f64 wide;
#ifdef __AVX2__
            __asm__("vcvtps2pd %1, %0" : "=v"(wide) : "m"(*(const f32(*)[WIDTH]) & x[at + i * WIDTH]));
#else
            UNROLLED (j, WIDTH) wide[j] = x[at + i * WIDTH + j];
#endif
            partial[i] *= wide;
        }
    return inline_fold_mul_f64((const f64 *)partial, 8 * WIDTH) * inline_fold_mul_f32(&x[at], count - at);
}
