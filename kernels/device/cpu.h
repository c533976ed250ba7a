/* What every CPU kernel uses: vectorised loops, and the math library. */

#define EACH(index, count) _Pragma("omp simd") for (int index = 0; index < (count); index++)

#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define floor __builtin_floor
#define floorf __builtin_floorf
#define ceil __builtin_ceil
#define ceilf __builtin_ceilf
#define trunc __builtin_trunc
#define truncf __builtin_truncf
#define rint __builtin_rint
#define rintf __builtin_rintf
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define fmod __builtin_fmod
#define fmodf __builtin_fmodf
#define copysign __builtin_copysign
#define copysignf __builtin_copysignf

INLINE f32 rsqrt_f32(f32 x) { return 1 / sqrtf(x); }
INLINE f64 rsqrt_f64(f64 x) { return 1 / sqrt(x); }

/* Declares `result`: VALUE, an expression of `lane`, folded by COMBINE, an expression of `a` and `b`. The
 * partial results are spelt out, since a compiler may not reorder the sum to make them. */
#define FOLD_LANES(T, result, count, identity, VALUE, COMBINE)                                               \
    T result;                                                                                                \
    {                                                                                                        \
        T partial[32];                                                                                       \
        int first = 0;                                                                                       \
        EACH (i, 32) partial[i] = identity;                                                                  \
        for (; first + 32 <= (count); first += 32) FOLD_INTO_PARTIAL(T, 32, VALUE, COMBINE)                  \
        FOLD_INTO_PARTIAL(T, (count)-first, VALUE, COMBINE)                                                  \
        FOLD_HALF(T, 16, COMBINE)                                                                            \
        FOLD_HALF(T, 8, COMBINE)                                                                             \
        FOLD_HALF(T, 4, COMBINE) FOLD_HALF(T, 2, COMBINE) FOLD_HALF(T, 1, COMBINE) result = partial[0];      \
    }
#define FOLD_INTO_PARTIAL(T, count, VALUE, COMBINE)                                                          \
    EACH (i, count) {                                                                                        \
        const int lane = first + i;                                                                          \
        const T a = partial[i], b = VALUE;                                                                   \
        partial[i] = COMBINE;                                                                                \
    }
#define FOLD_HALF(T, half, COMBINE)                                                                          \
    EACH (i, half) {                                                                                         \
        const T a = partial[i], b = partial[i + half];                                                       \
        partial[i] = COMBINE;                                                                                \
    }

/* each_exp_f32(x, count) and the like replace x[i] with the result. Every element goes through the same
 * library function, in a tail too, because the scalar and the vector ones give different bits. */
#if defined __AVX512F__
#define VECTOR_BYTES 64
#define SYMBOL_f32(name, operands) "_ZGVeN16" operands "_" #name "f"
#define SYMBOL_f64(name, operands) "_ZGVeN8" operands "_" #name
#elif defined __AVX2__
#define VECTOR_BYTES 32
#define SYMBOL_f32(name, operands) "_ZGVdN8" operands "_" #name "f"
#define SYMBOL_f64(name, operands) "_ZGVdN4" operands "_" #name
#elif defined __x86_64__
#define VECTOR_BYTES 16
#define SYMBOL_f32(name, operands) "_ZGVbN4" operands "_" #name "f"
#define SYMBOL_f64(name, operands) "_ZGVbN2" operands "_" #name
#endif

#ifdef VECTOR_BYTES
typedef f32 vector_f32 __attribute__((vector_size(VECTOR_BYTES)));
typedef f64 vector_f64 __attribute__((vector_size(VECTOR_BYTES)));
#else
typedef f32 vector_f32;
typedef f64 vector_f64;
#define SYMBOL_f32(name, operands) #name "f"
#define SYMBOL_f64(name, operands) #name
#endif

/* A tail repeats its first element, which takes no slow path that the others do not. */
#define OVER_VECTORS(T, CALL)                                                                                \
    enum { WIDTH = sizeof(vector_##T) / sizeof(T) };                                                         \
    vector_##T a, b;                                                                                         \
    int at = 0;                                                                                              \
    for (; at + WIDTH <= count; at += WIDTH) {                                                               \
        memcpy(&a, x + at, sizeof a);                                                                        \
        memcpy(&b, y + at, sizeof b);                                                                        \
        a = CALL;                                                                                            \
        memcpy(x + at, &a, sizeof a);                                                                        \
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
    memcpy(x + at, &a, (unsigned)(count - at) * sizeof(T));

#define UNARY_OF(T, name)                                                                                    \
    vector_##T library_##name##_##T(vector_##T) __asm__(SYMBOL_##T(name, "v"));                              \
    static __attribute__((noinline, unused)) void each_##name##_##T(T *x, int count) {                       \
        const T *y = x;                                                                                      \
        OVER_VECTORS(T, library_##name##_##T(a))                                                             \
    }
#define BINARY_OF(T, name)                                                                                   \
    vector_##T library_##name##_##T(vector_##T, vector_##T) __asm__(SYMBOL_##T(name, "vv"));                 \
    static __attribute__((noinline, unused)) void each_##name##_##T(T *x, const T *y, int count) {           \
        OVER_VECTORS(T, library_##name##_##T(a, b))                                                          \
    }

/* The generated code declares the functions that it calls. */
#define LIBRARY_FUNCTION_1(name) UNARY_OF(f32, name) UNARY_OF(f64, name)
#define LIBRARY_FUNCTION_2(name) BINARY_OF(f32, name) BINARY_OF(f64, name)
