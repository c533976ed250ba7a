/* Products of bf16 in pairs: a word holds two elements that are neighbours along the depth. The instruction
 * for that doubles the rate on AMD's processors, though not on those of Intel's that have AMX.
 *
 * It flushes denormals, so whatever brings in pairs tells if it met a tiny element. With none under 2^-56 but
 * zeros, no product or sum is a denormal. It follows cpu_tiles.h. */

#if defined __AVX512BF16__ && !defined __AMX_BF16__
#define MULTIPLIES_PAIRS

typedef f32 pair;
typedef register_f32 register_pair;
#define four_pair four_f32
#define load_pair load_f32
#define load_first_pair load_first_f32
#define add_across_pair add_across_f32
#define ADD_PRODUCT_pair(sum, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
OUTER_PRODUCTS(pair, pair)
DOT_PRODUCTS(pair, pair)

typedef u16 halves __attribute__((vector_size(REGISTER_BYTES)));
enum { HALVES = WIDTH_OF(bf16) };

/* Up to a register of elements, and then zeros. */
INLINE halves load_halves(const bf16 *from, int count) {
    if (__builtin_expect(count >= HALVES, 1)) return (halves)(*(const register_bytes *)from);
    return (halves)load_bytes((const u8 *)from, 0, count * (i64)sizeof(bf16), sizeof(bf16));
}

/* Orders elements by size, with zeros last. */
INLINE halves keep_smaller(halves smallest, halves x) {
    __asm__("vpminuw %1, %0, %0" : "+v"(smallest) : "v"(x + x - 1));
    return smallest;
}

INLINE bool is_tiny(halves smallest) {
    const u16 bound = (f32_as_u32(0x1p-56f) >> 15) - 1;
    u64 lanes;
    __asm__("vpcmpltuw %2, %1, %0" : "=k"(lanes) : "v"(smallest), "v"(bound + (halves){0}));
    return lanes;
}

/* from[rows][depth] is in pairs already. It is copied, with a zero after an odd depth, unless `to` is NULL.
 */
SHARED bool pair_along(pair *restrict to, i64 to_pitch, const bf16 *restrict from, i64 from_pitch, int rows,
                       int depth) {
    enum { ABREAST = 4 };
    if (!to && from_pitch == depth) depth *= rows, rows = 1;
    halves smallest[ABREAST];
    UNROLLED (i, ABREAST) smallest[i] = ~(halves){0};
    for (int row = 0; row < rows; row++, from += from_pitch) {
        int k = 0;
        for (; !to && k + ABREAST * HALVES <= depth; k += ABREAST * HALVES)
            UNROLLED (i, ABREAST)
                smallest[i] = keep_smaller(smallest[i], load_halves(&from[k + i * HALVES], HALVES));
        for (; k < depth; k += HALVES) {
            const halves x = load_halves(&from[k], depth - k);
            smallest[0] = keep_smaller(smallest[0], x);
            if (to) *(register_pair *)&to[row * to_pitch + k / 2] = (register_pair)x;
        }
    }
    bool tiny = 0;
    UNROLLED (i, ABREAST) tiny |= is_tiny(smallest[i]);
    return tiny;
}

/* Interleaves each two rows of from[depth][columns]. */
SHARED bool pair_across(pair *restrict to, i64 to_pitch, const bf16 *restrict from, i64 from_pitch, int depth,
                        int columns) {
    halves smallest[2] = {~(halves){0}, ~(halves){0}}, order;
    for (int i = 0; i < HALVES; i++) order[i] = i / 2 + i % 2 * HALVES;
    for (int k = 0; k < depth; k += 2, to += to_pitch, from += 2 * from_pitch) {
        for (int column = 0; column < columns; column += HALVES) {
            halves x[2] = {0};
            UNROLLED (i, 2) {
                __builtin_prefetch(&from[(ROWS_AHEAD + i) * from_pitch + column]);
                if (k + i < depth) x[i] = load_halves(&from[i * from_pitch + column], columns - column);
                smallest[i] = keep_smaller(smallest[i], x[i]);
            }
            UNROLLED (i, 2) {
                halves pairs = order + (u16)(i * HALVES / 2);
                __asm__("vpermi2w %2, %1, %0" : "+v"(pairs) : "v"(x[0]), "v"(x[1]));
                const int at = column + i * HALVES / 2;
                if (at < columns) *(register_pair *)&to[at] = (register_pair)pairs;
            }
        }
    }
    return is_tiny(smallest[0]) | is_tiny(smallest[1]);
}
#endif
