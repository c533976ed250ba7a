/* Tensor cores, for 16-bit floats. All 32 threads of a warp make each call together.
 *
 * With row = lane / 4 and pair = lane % 4 * 2, a word holds two neighbours, the first in its low half:
 *   a[i]    is A[row + i % 2 * 8][pair + i / 2 * 8] and the next along k, of a 16 x 16 matrix;
 *   b[i]    is B[pair + i * 8][row] and the next along k, of a 16 x 8 matrix;
 *   sums[i] is C[row + i / 2 * 8][pair + i % 2], of a 16 x 8 matrix.
 * The tests' host shim supplies its own versions. */
#ifdef __CUDACC_RTC__

/* C += A B, in bf16 or else in f16. */
template <bool BF16> INLINE void mma(f32 (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#define MMA(type)                                                                                            \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                              \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                           \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (BF16)
        MMA("bf16");
    else
        MMA("f16");
#undef MMA
}

/* Loads 2 or 4 matrices of 8 x 8 from shared memory. Lane 8 * i + r gives the address, aligned to 16 bytes,
 * of row r of matrix i. Then to[i] is M[row][pair] and the next in its row or, if TRANSPOSED, M[pair][row]
 * and the next in its column. */
template <bool TRANSPOSED, int COUNT> INLINE void load_matrices(u32 (&to)[COUNT], const u16 *row) {
    const u32 address = (u32)__cvta_generic_to_shared(row);
#define LOAD_MATRICES(form)                                                                                  \
    if constexpr (COUNT == 2)                                                                                \
        asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];"                      \
                     : "=r"(to[0]), "=r"(to[1])                                                              \
                     : "r"(address)                                                                          \
                     : "memory");                                                                            \
    else                                                                                                     \
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"              \
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                                    \
                     : "r"(address)                                                                          \
                     : "memory")
    if constexpr (TRANSPOSED) {
        LOAD_MATRICES(".trans");
    } else {
        LOAD_MATRICES("");
    }
#undef LOAD_MATRICES
}
#endif
