/* What every CPU kernel uses: vectorised loops, vector types, and the math that takes one instruction. */

#define EACH(index, count) _Pragma("omp simd") for (int index = 0; index < (count); index++)

#define LINE_BYTES 64
#define LINE_ALIGNED __attribute__((aligned(LINE_BYTES)))

/* A SHARED function is compiled once, however many kernels call it. */
#ifdef __clang__
#define SHARED static __attribute__((noinline, unused))
#define UNROLLED(index, count)                                                                               \
    _Pragma("clang loop unroll(full)") for (int index = 0; index < (count); index++)
#else
#define SHARED static __attribute__((noipa, unused))
#define UNROLLED(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); index++)
#endif

#if defined __AVX512F__
#define REGISTER_BYTES 64
#elif defined __AVX2__
#define REGISTER_BYTES 32
#else
#define REGISTER_BYTES 16
#endif
#define WIDTH_OF(T) (REGISTER_BYTES / (int)sizeof(T))

/* A register of T, and four of T. Either may lie wherever an element may. */
#define VECTOR_TYPES(T)                                                                                      \
    typedef T register_##T __attribute__((vector_size(REGISTER_BYTES), aligned(sizeof(T)), may_alias));      \
    typedef T four_##T __attribute__((vector_size(4 * sizeof(T)), aligned(sizeof(T)), may_alias));           \
    INLINE register_##T load_##T(const T *from) { return *(const register_##T *)from; }
VECTOR_TYPES(f32)
VECTOR_TYPES(f64)
VECTOR_TYPES(u32)
VECTOR_TYPES(u64)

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

INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 most(i64 a, i64 b) { return a > b ? a : b; }
