/* A tile on the tensor cores, from panels as in matmul.cuh. Each warp keeps ROWS x COLUMNS sums. */
template <bool BF16, typename A, typename B, int ROWS, int COLUMNS, int SLICES> struct tensor_tile {
    enum {
        DOWN = ROWS / 16,
        ACROSS = COLUMNS / 8,
        ABREAST = B::EXTENT / COLUMNS,
        STACKED = A::EXTENT / ROWS
    };
    enum { UNROLL = DOWN * ACROSS >= 8 ? 4 : 8 };
    f32 sums[DOWN][ACROSS][4];

    INLINE int column() { return threadIdx.x / 32 % ABREAST * COLUMNS; }
    INLINE int row() { return threadIdx.x / 32 / ABREAST % STACKED * ROWS; }
    INLINE int slice() { return threadIdx.x / 32 / (ABREAST * STACKED); }

    /* Each group of eight threads names the corner of one 8 x 8 matrix. */
    template <typename PANEL, int COUNT>
    INLINE void read(u32 (&to)[COUNT], const u16 *base, int outer, int k) {
        const int line = threadIdx.x % 8;
        load_matrices<!PANEL::ALONG_K>(to, PANEL::at(base, outer, k) + line * PANEL::PITCH);
    }

    template <int DEPTH> __device__ __forceinline__ void multiply(const u16 *a, const u16 *b) {
        const int PAIRED = ACROSS > 1 ? 2 : 1, odd = threadIdx.x & 8, late = threadIdx.x / 2 & 8;
#pragma unroll UNROLL
        for (int round = 0; round < DEPTH / 16 / SLICES; round++) {
            const int k = (round * SLICES + slice()) * 16;
            u32 x[DOWN][4], y[ACROSS / PAIRED][2 * PAIRED];
            EACH (i, DOWN) read<A>(x[i], a, row() + i * 16 + odd, k + late);
            EACH (j, ACROSS / PAIRED) read<B>(y[j], b, column() + j * 16 + late * (PAIRED - 1), k + odd);
            EACH (i, DOWN)
                EACH (j, ACROSS) {
                    const u32 words[2] = {y[j / PAIRED][j % PAIRED * 2], y[j / PAIRED][j % PAIRED * 2 + 1]};
                    mma<BF16>(sums[i][j], x[i], words);
                }
        }
    }

    template <int PITCH> __device__ __forceinline__ void post(f32 *partials) const {
        partials +=
            (slice() * A::EXTENT + row() + threadIdx.x % 32 / 4) * PITCH + column() + threadIdx.x % 4 * 2;
        EACH (i, DOWN * 2)
            EACH (j, ACROSS) {
                const aligned<f32, 2> pair = {{sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]}};
                *(aligned<f32, 2> *)(partials + i * 8 * PITCH + j * 8) = pair;
            }
    }
};
