/* The names that generated code gives to types, in C and in CUDA. Kernels include no system header. */
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

/* Half types are bits in memory. In registers they are f32 values, rounded after every op. */
typedef u16 f16;
typedef u16 bf16;

#ifdef __cplusplus
#define INLINE static __device__ __forceinline__
#else
#define INLINE static inline __attribute__((always_inline))
typedef _Bool bool;
#endif

#define BITCAST(FROM, TO)                                                                                    \
    INLINE TO FROM##_as_##TO(FROM from) {                                                                    \
        TO to;                                                                                               \
        memcpy(&to, &from, sizeof to);                                                                       \
        return to;                                                                                           \
    }
#ifndef __cplusplus
#define memcpy __builtin_memcpy
#endif
BITCAST(f32, u32)
BITCAST(u32, f32)
BITCAST(f64, u64)
BITCAST(u64, f64)
