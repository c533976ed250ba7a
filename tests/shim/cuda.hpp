/* Precedes generated CUDA source so that g++ compiles it: CUDA's keywords and built-ins, and host
 * versions of kernels/device/intrinsics.cuh. The threads and the checks are in grid.c. */

/* C's own header compiles ten times faster than the C++ library's wrapper of it. */
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>

extern "C" {
struct shim_dimension {
    unsigned x;
};
extern const shim_dimension threadIdx asm("shim_thread"), blockIdx asm("shim_block");
extern const shim_dimension blockDim asm("shim_threads"), gridDim asm("shim_blocks");
extern unsigned char shim_shared[];
void shim_barrier();
void shim_wait();
void shim_warp_barrier(unsigned mask);
const unsigned long long *shim_exchange(unsigned mask, unsigned long long value);
void shim_access(const void *address, unsigned long bytes, bool write);
void shim_atomic_access(const void *address, unsigned long bytes);
void shim_undefined(const char *what, unsigned line);
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define memcpy __builtin_memcpy

/* The shim's own loads and stores are not the kernel's. */
#define SHIM_UNCHECKED __attribute__((no_sanitize_address, no_sanitize_undefined))
#define SHIM_BUILT_IN static inline SHIM_UNCHECKED

SHIM_BUILT_IN float rsqrtf(float x) { return (float)(1 / sqrt((double)x)); }
SHIM_BUILT_IN double rsqrt(double x) { return (double)(1 / sqrtl(x)); }
SHIM_BUILT_IN int __popc(unsigned bits) { return __builtin_popcount(bits); }
SHIM_BUILT_IN void fetch_to_l2(const void *) {}
SHIM_BUILT_IN void release_dependents() {}
SHIM_BUILT_IN void wait_for_predecessors() { shim_wait(); }
SHIM_BUILT_IN unsigned char *shared_memory() { return shim_shared; }

SHIM_BUILT_IN void __syncthreads() { shim_barrier(); }
SHIM_BUILT_IN void __syncwarp(unsigned mask = ~0u) { shim_warp_barrier(mask); }

template <typename T> SHIM_BUILT_IN const unsigned long long *shim_offer(unsigned mask, T value) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    return shim_exchange(mask, bits);
}

/* A warp splits into segments of `width` lanes, and `lane` counts from the start of the caller's. */
template <typename T> SHIM_BUILT_IN T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    memcpy(&value, &shim_offer(mask, value)[(threadIdx.x & 31 & -width) | (lane & (width - 1))],
           sizeof value);
    return value;
}

template <typename T> SHIM_BUILT_IN T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    const int own = threadIdx.x & 31, other = own ^ flip;
    return __shfl_sync(mask, value, other <= (own | (width - 1)) ? other : own);
}

template <typename T> SHIM_BUILT_IN T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
    const unsigned own = threadIdx.x % width;
    return __shfl_sync(mask, value, own >= by ? own - by : own, width);
}

template <typename T> SHIM_BUILT_IN T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
    const unsigned own = threadIdx.x % width;
    return __shfl_sync(mask, value, own + by < (unsigned)width ? own + by : own, width);
}

SHIM_BUILT_IN unsigned shim_lanes_with(unsigned mask, const unsigned long long *offers,
                                       unsigned long long value) {
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; lane++) lanes |= (unsigned)(offers[lane] == value) << lane;
    return lanes & mask;
}

SHIM_BUILT_IN unsigned __ballot_sync(unsigned mask, int predicate) {
    return shim_lanes_with(mask, shim_exchange(mask, predicate != 0), 1);
}

template <typename T> SHIM_BUILT_IN unsigned __match_any_sync(unsigned mask, T value) {
    const unsigned long long *offers = shim_offer(mask, value);
    return shim_lanes_with(mask, offers, offers[threadIdx.x & 31]);
}

/* Fibers switch only where they wait, so nothing comes between the read and the write. */
#define SHIM_ATOMIC(name, combined)                                                                          \
    template <typename T, typename V> SHIM_BUILT_IN T name(T *address, V operand) {                          \
        shim_atomic_access(address, sizeof(T));                                                              \
        const T old = *address, value = operand;                                                             \
        *address = (combined);                                                                               \
        return old;                                                                                          \
    }
SHIM_ATOMIC(atomicAdd, old + value)
SHIM_ATOMIC(atomicMax, old > value ? old : value)

/* What -fsanitize makes the compiler call. These are hidden, so they displace no sanitizer's own. */
#define SHIM_HOOK extern "C" __attribute__((visibility("hidden"))) SHIM_UNCHECKED void
#define SHIM_ACCESSES(size, bytes, ...)                                                                      \
    SHIM_HOOK __asan_load##size##_noabort(void *at, ##__VA_ARGS__) { shim_access(at, bytes, false); }        \
    SHIM_HOOK __asan_store##size##_noabort(void *at, ##__VA_ARGS__) { shim_access(at, bytes, true); }
SHIM_ACCESSES(1, 1)
SHIM_ACCESSES(2, 2)
SHIM_ACCESSES(4, 4)
SHIM_ACCESSES(8, 8)
SHIM_ACCESSES(16, 16)
SHIM_ACCESSES(N, count, long count)
SHIM_HOOK __asan_handle_no_return() {}

struct shim_location {
    const char *file;
    unsigned line;
};
#define SHIM_UNDEFINED(check, what, ...)                                                                     \
    SHIM_HOOK __ubsan_handle_##check##_abort(void *where, __VA_ARGS__) {                                     \
        shim_undefined(what, ((shim_location *)where)->line);                                                \
    }
SHIM_UNDEFINED(type_mismatch_v1, "a misaligned access", void *)
SHIM_UNDEFINED(out_of_bounds, "an index beyond a local array", void *)
SHIM_UNDEFINED(float_cast_overflow, "a conversion out of range", void *)
SHIM_UNDEFINED(negate_overflow, "an overflowing negation", void *)
SHIM_UNDEFINED(add_overflow, "an overflowing sum", void *, void *)
SHIM_UNDEFINED(sub_overflow, "an overflowing difference", void *, void *)
SHIM_UNDEFINED(mul_overflow, "an overflowing product", void *, void *)
SHIM_UNDEFINED(divrem_overflow, "an undefined division", void *, void *)
SHIM_UNDEFINED(shift_out_of_bounds, "an undefined shift", void *, void *)

template <typename A> SHIM_BUILT_IN void shim_enter(void (*kernel)(A), void *const *pointers) {
    kernel(*(const A *)pointers);
}
#define SHIM_ENTRY(kernel)                                                                                   \
    extern "C" void enter_##kernel(void *const *pointers) { shim_enter(kernel, pointers); }

/* Faults give line numbers within the generated source. */
#line 1
