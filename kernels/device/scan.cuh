/* Scans a tile that a team holds in registers, starting from `carry`, which moves on to the tile's end.
 *
 * Each thread has SERIES rows. Along a row come a RUN of one thread's values, then the runs of the team's
 * other threads in that warp, then the warp's further ROUNDS, then the further warps. `slots` has an
 * entry for each warp of each of the block's rows, and the caller keeps its uses a barrier apart. */
template <int WIDTH, int STRIDE, int THREADS, typename T, typename CARRY, int SERIES, int ROUNDS, int RUN,
          typename F, typename G>
INLINE void scan_tile(T (&tile)[SERIES][ROUNDS][RUN], CARRY (&carry)[SERIES], T *slots, T identity, F combine,
                      G accumulate) {
    typedef team<WIDTH, STRIDE, THREADS, 1> sharers;
    const int place = sharers::member() % sharers::IN_WARP, warp = sharers::member() / sharers::IN_WARP;
    T before[SERIES][ROUNDS], total[SERIES];
    EACH (row, SERIES) {
        total[row] = identity;
        EACH (round, ROUNDS) {
            T(&run)[RUN] = tile[row][round];
            EACH (i, RUN - 1) run[i + 1] = combine(run[i], run[i + 1]);
            T through = run[RUN - 1];
            before[row][round] = total[row];
            if constexpr (sharers::IN_WARP > 1) {
#pragma unroll
                for (int apart = 1; apart < sharers::IN_WARP; apart *= 2) {
                    const T earlier = (T)__shfl_up_sync(~0u, +through, apart * STRIDE);
                    if (place >= apart) through = combine(earlier, through);
                }
                const T previous = (T)__shfl_up_sync(~0u, +through, STRIDE);
                if (place) before[row][round] = combine(total[row], previous);
                through = (T)__shfl_sync(~0u, +through, threadIdx.x % 32 | (sharers::IN_WARP - 1) * STRIDE);
            }
            total[row] = combine(total[row], through);
        }
        if (sharers::WARPS > 1 && !place)
            slots[(row * sharers::WARPS + warp) * sharers::ROWS + sharers::row()] = total[row];
    }

    if constexpr (sharers::WARPS > 1) __syncthreads();
    EACH (row, SERIES) {
        T start = (T)carry[row];
        if constexpr (sharers::WARPS > 1) {
            total[row] = identity;
            EACH (other, sharers::WARPS) {
                if (other == warp) start = combine(start, total[row]);
                total[row] = combine(total[row],
                                     slots[(row * sharers::WARPS + other) * sharers::ROWS + sharers::row()]);
            }
        }
        carry[row] = accumulate(carry[row], total[row]);
        EACH (round, ROUNDS)
            EACH (i, RUN)
                tile[row][round][i] = combine(combine(start, before[row][round]), tile[row][round][i]);
    }
}
