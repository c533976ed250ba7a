/* Reductions across threads. WIDTH threads of each block, STRIDE apart, share a row, and so do CLUSTER
 * blocks. All end with the same bits, since `combine` commutes and the order is fixed.
 *
 * Within a warp, threads exchange by shuffles. Each warp then posts its result to every block of the
 * cluster, and all collect once those have arrived. Slots are never reused, so that is the only wait. */
template <int WIDTH, int STRIDE, int THREADS, int CLUSTER> struct team {
    enum {
        ROWS = THREADS / WIDTH,
        ROOM = STRIDE < 32 ? 32 / STRIDE : 1,
        IN_WARP = WIDTH < ROOM ? WIDTH : ROOM,
        WARPS = WIDTH / IN_WARP,
        POSTS = WARPS * CLUSTER,
    };

    INLINE int row() { return STRIDE == 1 ? threadIdx.x / WIDTH : threadIdx.x % STRIDE; }
    INLINE int member() { return threadIdx.x / STRIDE % WIDTH; }

    template <int COUNT, typename T, typename F> INLINE T exchange(T value, F combine) {
#pragma unroll
        for (int apart = COUNT / 2 * STRIDE; apart >= STRIDE; apart /= 2)
            value = combine(value, (T)__shfl_xor_sync(~0u, +value, apart));
        return value;
    }

    template <typename T, typename F> INLINE T in_warp(T value, F combine) {
        return exchange<IN_WARP>(value, combine);
    }

    /* `slots` has POSTS * ROWS entries. */
    template <typename T, typename S> INLINE void post(T value, S *slots) {
        if (member() % IN_WARP == 0) slots[member() / IN_WARP * ROWS + row()] = value;
    }

    template <typename T, typename S, typename M> INLINE void post(T value, S *slots, int rank, M mailbox) {
        S *slot = slots + (rank * WARPS + member() / IN_WARP) * ROWS + row();
        for (int to = member() % IN_WARP; to < CLUSTER; to += IN_WARP) mailbox.send(slot, to, (S)value);
    }

    template <typename T, typename F> INLINE T collect(const T *slots, F combine) {
        const int readers = POSTS < IN_WARP ? POSTS : IN_WARP;
        slots += member() % readers * ROWS + row();
        T value = *slots;
        EACH (i, POSTS / readers - 1) value = combine(value, slots[(i + 1) * readers * ROWS]);
        return exchange<readers>(value, combine);
    }
};
