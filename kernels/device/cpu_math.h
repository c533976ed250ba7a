/* Math functions on a CPU, for a whole array of lanes at once. An element's result never depends on its place
 * in the array. each_sin_f32(to, x, count) and the like allow `to` to be an operand. */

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

#ifdef __AVX512BW__
typedef char register_chars __attribute__((vector_size(64)));
#define LOAD_TAIL(T, from, count)                                                                            \
    (register_##T) __builtin_ia32_loaddquqi512_mask((const void *)(from),                                    \
                                                    (register_chars)(*(from) - (register_##T){0}),           \
                                                    (1ull << (count) * sizeof(T)) - 1)
INLINE void store_tail(u8 *to, const void *from, int bytes) {
    if (__builtin_constant_p(bytes))
        return (void)memcpy(to, from, bytes); /* which a load can follow at once */
    __builtin_ia32_storedquqi512_mask((void *)to, (register_chars) * (const register_u32 *)from,
                                      (1ull << bytes) - 1);
}
#else
#define LOAD_TAIL(T, from, count)                                                                            \
    ({                                                                                                       \
        T tail[WIDTH];                                                                                       \
        for (int i = 0; i < WIDTH; i++) tail[i] = (from)[i < (count) ? i : 0];                               \
        *(ARGUMENT(T) *)tail;                                                                                \
    })
#define store_tail memcpy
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
    a = LOAD_TAIL(T, x + at, count - at), b = LOAD_TAIL(T, y + at, count - at);                              \
    a = CALL;                                                                                                \
    store_tail((u8 *)(to + at), &a, (count - at) * (int)sizeof(T));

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

/* These are the commonest, and the library's are slow: ten times so on the -inf of a masked softmax. */
#define each_exp_f32(...) own_each_exp_f32(__VA_ARGS__)
#define each_exp_f64(...) own_each_exp_f64(__VA_ARGS__)
#define each_exp2_f32(...) own_each_exp2_f32(__VA_ARGS__)
#define each_exp2_f64(...) own_each_exp2_f64(__VA_ARGS__)
#define each_tanh_f32(...) own_each_tanh_f32(__VA_ARGS__)
#define each_tanh_f64(...) own_each_tanh_f64(__VA_ARGS__)
#define OWN_EACH(T, name)                                                                                    \
    SHARED void own_each_##name##_##T(T *to, const T *x, int count) {                                        \
        EACH (i, count) to[i] = name##_##T(x[i]);                                                            \
    }

#if defined __FMA__ || defined __aarch64__
#define HAS_FMA 1
#define MULTIPLY_ADD(f, a, b, c) fma##f(a, b, c)
#else
#define HAS_FMA 0
#define MULTIPLY_ADD(f, a, b, c) ((a) * (b) + (c))
#endif

#define LOG_2 0.6931471805599453
#define LOG2_E 1.4426950408889634

/* Chebyshev fits of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, from the highest power down. */
static const f32 exp_series_f32[] = {0.0013926204f, 0.008363195f, 0.041666556f, 0.16666576f, 0.5f};
static const f64 exp_series_f64[] = {2.51004110820149e-08,   2.7620121717381933e-07, 2.7557268406190795e-06,
                                     2.4801521225986432e-05, 0.00019841269863088255, 0.0013888888917258759,
                                     0.008333333333330055,   0.04166666666662404,    0.16666666666666669,
                                     0.5000000000000001};

#ifdef __AVX512F__
#define PACKED_f32 "ps"
#define PACKED_f64 "pd"
/* An instruction that scales by a power of two halves the work. Its mask avoids a slow underflow. */
#define OWN_EXPONENTIALS(T, LOG_HIGH, LOG_LOW, LIMIT, FRACTION_BITS)                                         \
    INLINE register_##T fused_##T(register_##T a, register_##T b, register_##T c) {                          \
        __asm__("vfmadd213" PACKED_##T " %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));                            \
        return a;                                                                                            \
    }                                                                                                        \
    INLINE register_##T exponentials_##T(register_##T x, const bool BINARY) {                                \
        const register_##T one = 1 + (register_##T){0}, limit = one * (BINARY ? (T)1.5 * LIMIT : LIMIT);     \
        const register_##T rounder = one * (T)(3ull << (FRACTION_BITS - 1));                                 \
        __asm__("vmin" PACKED_##T " %0, %1, %0" : "+v"(x) : "v"(limit));                                     \
        register_##T whole = (x + rounder) - rounder, r = (x - whole) * (T)LOG_2;                            \
        if (!BINARY) {                                                                                       \
            whole = fused_##T(x, one * (T)LOG2_E, rounder) - rounder;                                        \
            r = fused_##T(whole, one * -LOG_LOW, fused_##T(whole, one * -LOG_HIGH, x));                      \
        }                                                                                                    \
        register_##T series = one * exp_series_##T[0];                                                       \
        UNROLLED (i, (int)(sizeof exp_series_##T / sizeof(T)) - 1)                                           \
            series = fused_##T(series, r, one * exp_series_##T[i + 1]);                                      \
        series = fused_##T(fused_##T(series, r, one), r, one);                                               \
        __asm__("vcmpnlt" PACKED_##T " %3, %2, %%k1; vscalef" PACKED_##T " %1, %0, %0%{%%k1%}%{z%}"          \
                : "+v"(series)                                                                               \
                : "v"(whole), "v"(x), "v"(-limit)                                                            \
                : "k1");                                                                                     \
        return series;                                                                                       \
    }                                                                                                        \
    OWN_VECTORS(T, exp, exponentials_##T(a, 0))                                                              \
    OWN_VECTORS(T, exp2, exponentials_##T(a, 1))
#define OWN_VECTORS(T, name, CALL)                                                                           \
    SHARED void own_each_##name##_##T(T *to, const T *x, int count) {                                        \
        const T *y = x;                                                                                      \
        OVER_VECTORS(T, CALL)                                                                                \
    }
#else
#define OWN_EXPONENTIALS(T, ...) OWN_EACH(T, exp) OWN_EACH(T, exp2)
#endif

/* log(2) is LOG_HIGH + LOG_LOW, and the first has so few bits that its multiples are exact. exp is 0 below
 * -LIMIT and infinite above LIMIT. */
#define EXPONENTIALS_OF(T, f, U, S, FRACTION_BITS, LOG_HIGH, LOG_LOW, LIMIT)                                 \
    /* e^x or 2^x is (1 + the result) * 2^power. Adding `rounder` leaves the nearest integer in the low      \
     * bits. */                                                                                              \
    INLINE T split_exp_##T(T x, const bool BINARY, U *power) {                                               \
        const T rounder = (T)(3ull << (FRACTION_BITS - 1));                                                  \
        const T shifted = BINARY ? x + rounder : MULTIPLY_ADD(f, x, (T)LOG2_E, rounder);                     \
        const T whole = shifted - rounder;                                                                   \
        const T r = BINARY ? (x - whole) * (T)LOG_2                                                          \
                           : MULTIPLY_ADD(f, whole, -LOG_LOW, MULTIPLY_ADD(f, whole, -LOG_HIGH, x));         \
        T series = exp_series_##T[0];                                                                        \
        UNROLLED (i, (int)(sizeof exp_series_##T / sizeof(T)) - 1)                                           \
            series = MULTIPLY_ADD(f, series, r, exp_series_##T[i + 1]);                                      \
        *power = T##_as_##U(shifted) - T##_as_##U(rounder);                                                  \
        return MULTIPLY_ADD(f, series, r * r, r);                                                            \
    }                                                                                                        \
    INLINE T two_to_##T(U power) { return U##_as_##T((power << FRACTION_BITS) + T##_as_##U(1)); }            \
                                                                                                             \
    /* The power comes in two factors, so that results overflow and become denormal as they should. */       \
    INLINE T exponential_##T(T x, const bool BINARY) {                                                       \
        const T limit = BINARY ? (T)1.5 * LIMIT : LIMIT;                                                     \
        const U wanted = x < -limit ? 0 : ~(U)0;                                                             \
        U power;                                                                                             \
        const T rest =                                                                                       \
            split_exp_##T(U##_as_##T(T##_as_##U(x > limit ? limit : x) & wanted), BINARY, &power);           \
        const U half = (U)((S)power >> 1);                                                                   \
        const T first = two_to_##T(half);                                                                    \
        return MULTIPLY_ADD(f, rest, first, first) *                                                         \
               U##_as_##T(T##_as_##U(two_to_##T(power - half)) & wanted);                                    \
    }                                                                                                        \
    INLINE T exp_##T(T x) { return exponential_##T(x, 0); }                                                  \
    INLINE T exp2_##T(T x) { return exponential_##T(x, 1); }                                                 \
    INLINE T tanh_##T(T x) {                                                                                 \
        const T twice = 2 * fabs##f(x);                                                                      \
        U power;                                                                                             \
        const T rest = split_exp_##T(twice > 40 ? 40 : twice, 0, &power), scale = two_to_##T(power);         \
        const T less_one = MULTIPLY_ADD(f, rest, scale, scale - 1);                                          \
        return copysign##f(less_one / (less_one + 2), x);                                                    \
    }                                                                                                        \
    OWN_EXPONENTIALS(T, LOG_HIGH, LOG_LOW, LIMIT, FRACTION_BITS)                                             \
    OWN_EACH(T, tanh)
EXPONENTIALS_OF(f32, f, u32, i32, 23, 0.693359375f, -2.1219444e-4f, 104.0f)
EXPONENTIALS_OF(f64, , u64, i64, 52, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 746.0)

/* While a quotient is below EXACT, it is right or one too high, and a fused product leaves the exact rest.
 * Any other is marked with a NaN, and left to the library. `to` is not an operand. */
#define REMAINDERS_OF(T, f, EXACT)                                                                           \
    SHARED void each_fmod_##T(T *to, const T *x, const T *y, int count) {                                    \
        int unsettled = !HAS_FMA;                                                                            \
        for (int i = 0; HAS_FMA && i < count; i++) {                                                         \
            const T a = fabs##f(x[i]), b = fabs##f(y[i]), whole = trunc##f(a / b);                           \
            const T rest = fma##f(whole < EXACT ? -whole : __builtin_nan##f(""), b, a);                      \
            to[i] = copysign##f(rest < 0 ? rest + b : rest, x[i]);                                           \
            unsettled |= rest != rest;                                                                       \
        }                                                                                                    \
        for (int i = 0; unsettled && i < count; i++)                                                         \
            if (!HAS_FMA || to[i] != to[i]) to[i] = fmod##f(x[i], y[i]);                                     \
    }                                                                                                        \
    SHARED void each_mod_##T(T *to, const T *x, const T *y, int count) {                                     \
        each_fmod_##T(to, x, y, count);                                                                      \
        EACH (i, count) to[i] = mod_from_##T(to[i], y[i]);                                                   \
    }                                                                                                        \
    SHARED void each_floor_div_##T(T *to, const T *x, const T *y, int count) {                               \
        each_fmod_##T(to, x, y, count);                                                                      \
        EACH (i, count) to[i] = floor_div_from_##T(to[i], x[i], y[i]);                                       \
    }
REMAINDERS_OF(f32, f, 0x1p23f)
REMAINDERS_OF(f64, , 0x1p52)

/* No processor divides vectors of integers, but an f64 quotient of two that are this short has the right
 * whole part. A compiler does better with a constant divisor. */
#define SHORT_DIVISION(T, name, remainder, ROUND)                                                            \
    INLINE T quick_##name##_##T(T a, T b) {                                                                  \
        if (__builtin_constant_p(b)) return name##_##T(a, b);                                                \
        const i32 negates = -(b == -1), is_zero = -(b == 0), divisor = (b ^ negates) - negates - is_zero;    \
        return (T)((((u32)(i32)ROUND((f64)a / divisor) ^ negates) - negates) & ~is_zero);                    \
    }                                                                                                        \
    INLINE T quick_##remainder##_##T(T a, T b) {                                                             \
        if (__builtin_constant_p(b)) return remainder##_##T(a, b);                                           \
        return (T)(((u32)a - (u32)quick_##name##_##T(a, b) * (u32)b) & -(u32)(b != 0));                      \
    }
SHORT_DIVISION(i32, trunc_div, fmod, )
SHORT_DIVISION(i32, floor_div, mod, floor)
#define trunc_div_i32 quick_trunc_div_i32
#define floor_div_i32 quick_floor_div_i32
#define fmod_i32 quick_fmod_i32
#define mod_i32 quick_mod_i32

/* gcc moves the work round a `?:` into its branches, and may then fail to vectorise the loop. */
#define CHOICE_OF(T, U)                                                                                      \
    INLINE T choose_##T(bool first, T a, T b) {                                                              \
        const U mask = -(U)first;                                                                            \
        return U##_as_##T((T##_as_##U(a) & mask) | (T##_as_##U(b) & ~mask));                                 \
    }
CHOICE_OF(f32, u32)
CHOICE_OF(f64, u64)

/* Against a constant that is neither NaN nor -0, as in a clip or a ReLU, one comparison decides. */
#define BOUND_BY(name, T, U, a_wins)                                                                         \
    INLINE T bounded_##name##_##T(T a, T b) {                                                                \
        if (!__builtin_constant_p(b) || b != b || (b == 0 && T##_as_##U(b))) return name##_##T(a, b);        \
        return choose_##T(a_wins, a, b);                                                                     \
    }
BOUND_BY(min, f32, u32, !(a > b))
BOUND_BY(max, f32, u32, !(a <= b))
#define min_f32 bounded_min_f32
#define max_f32 bounded_max_f32
