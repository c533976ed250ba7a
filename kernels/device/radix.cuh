/* One pass of a radix sort, for rows that span many blocks. A block has 256 threads, one for each value of a
 * digit, and a tile of HELD items for each in its cells. The caller puts a barrier before and after. */

/* The sum of the block's values before this thread's, and of all. `slots` has an entry for each warp. */
INLINE u32 sum_before(u32 value, u32 *slots, u32 &total) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    u32 through = value;
    EACH (level, 5) {
        const u32 earlier = __shfl_up_sync(~0u, through, 1 << level);
        if (lane >= 1 << level) through += earlier;
    }
    if (lane == 31) slots[warp] = through;
    __syncthreads();
    total = 0;
    EACH (other, 8) {
        if (other == warp) through += total;
        total += slots[other];
    }
    __syncthreads();
    return through - value;
}

/* Turns a digit's count in each tile into its count in the tiles before, and gives its total. */
template <int TILES> INLINE u32 add_up_tiles(const u32 *counts, u32 *earlier, u32 *slots) {
    enum { RUN = TILES > 256 ? 4 : 1 };
    u32 carry = 0;
#pragma unroll 1
    for (int first = threadIdx.x * RUN; first - (int)threadIdx.x * RUN < TILES; first += 256 * RUN) {
        u32 run[RUN], sum = 0, total;
        EACH (i, RUN) sum += run[i] = first + i < TILES ? counts[first + i] : 0;
        sum = carry + sum_before(sum, slots, total);
        carry += total;
        EACH (i, RUN) {
            if (first + i < TILES) earlier[first + i] = sum;
            sum += run[i];
        }
    }
    return carry;
}

/* Padding has the highest digit and comes last, so it moves no real item. */
template <typename T, typename Format, int HELD, int SHIFT> struct radix {
    T *cells;
    u32 *tallies; /* [8][256] and then 8 more */

    INLINE u32 digit(T item) { return (u32)(Format::key(item) >> SHIFT) & 255; }

    /* The item's place among the warp's items so far that have its digit. */
    INLINE u32 rank_in_warp(u32 digit, u32 *tally) {
        u32 alike = ~0u;
        EACH (bit, 8) {
            const bool set = digit >> bit & 1;
            alike &= __ballot_sync(~0u, set) ^ (set ? 0 : ~0u);
        }
        const u32 before = __popc(alike & ((1u << threadIdx.x % 32) - 1)), seen = tally[digit];
        __syncwarp();
        if (!before) tally[digit] = seen + __popc(alike);
        __syncwarp();
        return seen + before;
    }

    /* Puts the cells in order of digit, stably. The thread's digit occurs `in_row` times in all, and
     * `in_earlier_tiles` times before this tile. */
    __device__ void order(u32 in_row, u32 in_earlier_tiles) const {
        const int thread = threadIdx.x, warp = thread / 32;
        u32 *own = tallies + warp * 256, *slots = tallies + 8 * 256, ranks[HELD], total;
        T items[HELD];
        EACH (i, 8) own[i * 32 + thread % 32] = 0;
        __syncwarp();
        EACH (i, HELD) items[i] = cells[cell((warp * HELD + i) * 32 + thread % 32)];
        EACH (i, HELD) ranks[i] = rank_in_warp(digit(items[i]), own);
        const u32 start_in_row = sum_before(in_row, slots, total) + in_earlier_tiles;

        u32 in_warps[8], in_tile = 0;
        EACH (other, 8) in_tile += in_warps[other] = tallies[other * 256 + thread];
        const u32 start_in_tile = sum_before(in_tile, slots, total);
        u32 start = start_in_tile;
        EACH (other, 8) {
            tallies[other * 256 + thread] = start;
            start += in_warps[other];
        }
        __syncthreads();
        EACH (i, HELD) cells[cell(own[digit(items[i])] + ranks[i])] = items[i];
        __syncthreads();
        tallies[thread] = start_in_row - start_in_tile;
    }

    /* Where in its row an item of the ordered cells goes. */
    __device__ int place(T item, int in_tile) const { return tallies[digit(item)] + in_tile; }
};
