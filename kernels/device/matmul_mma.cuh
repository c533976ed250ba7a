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

    template <int DEPTH> __device__ __forceinline__ void multiply(const u16 *a, const u16 *b) {
        /* Each group of eight threads names the lines of one 8 x 8 matrix. */
        const int line = threadIdx.x % 8, odd = threadIdx.x & 8, late = threadIdx.x / 2 & 8;
        const int PAIRED = ACROSS > 1 ? 2 : 1;
        a = A::at(a, row() + odd, slice() * 16 + late) + line * A::PITCH;
        b = B::at(b, column() + late * (PAIRED - 1), slice() * 16 + odd) + line * B::PITCH;
#pragma unroll UNROLL
        for (int round = 0; round < DEPTH / 16 / SLICES; round++) {
            const int k = round * SLICES * 16;
            u32 x[DOWN][4], y[ACROSS / PAIRED][2 * PAIRED];
            EACH (i, DOWN) load_matrices<!A::ALONG_K>(x[i], A::at(a, i * 16, k));
            EACH (j, ACROSS / PAIRED) load_matrices<!B::ALONG_K>(y[j], B::at(b, j * 16, k));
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
