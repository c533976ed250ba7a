/* The blocks of a cluster send each other values with stores that count themselves on the receiver's barrier,
 * which costs one crossing and no fence. A mailbox serves once. Every block opens its own, then announces
 * itself to the cluster, and awaits the others before it sends. */
template <int BYTES> struct mailbox {
    u64 *arrived;

    INLINE u32 local(const void *address) { return (u32)__cvta_generic_to_shared(address); }

    INLINE u32 remote(const void *address, int rank) {
        u32 mapped;
        asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(local(address)), "r"(rank));
        return mapped;
    }

    __device__ __forceinline__ void open() const {
        if (threadIdx.x == 0)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n\t"
                         "fence.mbarrier_init.release.cluster;" ::"r"(local(arrived))
                         : "memory");
    }

    /* To that place in the shared memory of the block `rank`. T has 4 or 8 bytes. */
    template <typename T> __device__ __forceinline__ void send(T *slot, int rank, T value) const {
        u64 bits = 0;
        memcpy(&bits, &value, sizeof value);
#define SEND(width, ...)                                                                                     \
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes." width                         \
                 " [%0], %1, [%2];" ::"r"(remote(slot, rank)),                                               \
                 __VA_ARGS__, "r"(remote(arrived, rank))                                                     \
                 : "memory")
        if constexpr (sizeof(T) == 4)
            SEND("b32", "r"((u32)bits));
        else
            SEND("b64", "l"(bits));
#undef SEND
    }

    /* Thread 0 must take part. Mail may come before it says how much to expect, since the barrier also waits
     * for it. */
    __device__ __forceinline__ void await() const {
        if (threadIdx.x == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(local(arrived)),
                         "n"(BYTES)
                         : "memory");
        for (u32 done = 0; !done;)
            asm volatile(
                "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                : "=r"(done)
                : "r"(local(arrived))
                : "memory");
    }
};
