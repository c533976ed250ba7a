/* Host versions of kernels/device/mma.cuh, which gives the layouts. It follows cuda.hpp. */

static inline float widen_f16(unsigned short bits);
static inline float widen_bf16(unsigned short bits);

/* Every lane's two words, as four values. */
template <bool BF16> SHIM_BUILT_IN void shim_gather_halves(float (&to)[32][4], unsigned low, unsigned high) {
    const unsigned long long *offers = shim_exchange(~0u, (unsigned long long)high << 32 | low);
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 4; i++)
            if (lane / 4 == threadIdx.x % 32 / 4 || lane / 8 == threadIdx.x % 4) /* the rest go unused */
                to[lane][i] = (BF16 ? widen_bf16 : widen_f16)((unsigned short)(offers[lane] >> 16 * i));
}

template <bool BF16>
SHIM_BUILT_IN void mma(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    float rows[2][32][4], columns[32][4];
    shim_gather_halves<BF16>(rows[0], a[0], a[2]);
    shim_gather_halves<BF16>(rows[1], a[1], a[3]);
    shim_gather_halves<BF16>(columns, b[0], b[1]);
    for (int i = 0; i < 4; i++) {
        const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + i % 2;
        double sum = sums[i];
        for (int k = 0; k < 16; k++)
            sum += (double)rows[i / 2][row * 4 + k / 4][k % 4] * columns[column * 4 + k / 4][k % 4];
        sums[i] = (float)sum;
    }
}

template <bool TRANSPOSED, int COUNT>
SHIM_BUILT_IN void load_matrices(unsigned (&to)[COUNT], const unsigned short *own) {
    if (threadIdx.x % 32 < 8 * COUNT) {
        if ((unsigned long)own % 16) shim_undefined("a misaligned row of a matrix", 0);
        shim_access(own, 16, false);
    }
    const unsigned long long *addresses = shim_exchange(~0u, (unsigned long long)own);
    const int row = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    for (int i = 0; i < COUNT; i++) {
        const unsigned short *const *rows = (const unsigned short *const *)addresses + 8 * i;
        to[i] = TRANSPOSED ? rows[pair][row] | (unsigned)rows[pair + 1][row] << 16
                           : rows[row][pair] | (unsigned)rows[row][pair + 1] << 16;
    }
}

#line 1
