/* Everything that needs inline PTX. The tests' host shim supplies its own versions. */
#ifdef __CUDACC_RTC__
#pragma nv_diag_suppress 177 /* a kernel uses few of the helpers */
#define HAS_NATIVE_FLOATS

INLINE f32 widen_f16(f16 bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

/* The paired conversions run at a higher rate than the single ones. */
INLINE f16 narrow_f16(f32 value) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, 0f00000000, %1;" : "=r"(pair) : "f"(value));
    return (f16)pair;
}

/* The rounded quotient of two f16 values. It lies far enough from any tie for one correction to settle it, so
 * there is no branch, and equal divisors share their reciprocal. */
INLINE f16 divide_f16(f32 a, f32 b) {
    f32 inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
    const f32 guess = a * inverse, rest = fmaf(-b, guess, a);
    return narrow_f16(fabsf(rest) > 0 ? fmaf(rest, inverse, guess) : guess);
}

INLINE f32 round_bf16(f32 value) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(value));
    return u32_as_f32(pair);
}

/* The conversion unit runs at an eighth of the adder's rate. From 1.5 * 2^23, a float's last bit counts ones.
 */
INLINE f32 short_to_f32(i32 value) { return u32_as_f32(0x4b400000 + value) - 0x1.8p23f; }
INLINE f32 f64_to_f32(f64 value) { return (f32)value; }

INLINE f32 min_f32(f32 a, f32 b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

INLINE f32 max_f32(f32 a, f32 b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

/* Spelt in C, it takes a second instruction. */
INLINE u32 high_product(u32 a, u32 b) { return __umulhi(a, b); }

INLINE void fetch_to_l2(const void *address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

INLINE u8 *shared_memory() {
    extern __shared__ __align__(128) u8 bytes[];
    return bytes;
}

#if __CUDA_ARCH__ >= 900
/* Lets the next kernels start, as far as their own wait. */
INLINE void release_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }
INLINE void wait_for_predecessors() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

/* A block's shared memory exists only once the block runs: announce, then await, before touching it. */
INLINE void cluster_announce() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
INLINE void cluster_await() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
INLINE void cluster_sync() { asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory"); }

/* The same place in the shared memory of the cluster's block `rank`. */
template <typename T> INLINE T *in_cluster_block(T *local, int rank) {
    T *remote;
    asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(local), "r"(rank));
    return remote;
}
#endif
#endif
