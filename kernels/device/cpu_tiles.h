/* Products of tiles on a CPU. T is the type of the sums, and B the type in which the second factor is held.
 *
 * A pitch is the distance between rows, in elements. Kernels move whole vectors, so whatever they read or
 * write as vectors has rows that are padded to LINE_BYTES; factors are padded with zeros. */

#if defined __AVX512F__ || defined __aarch64__
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* A tile's rows are too short and far apart for the processor to fetch them ahead by itself. */
#define ROWS_AHEAD 16

/* sum += a * b. Kernels are compiled without contraction, and no builtin for this is common to compilers. */
#define ADD_PRODUCT_u32(sum, a, b) sum += (a) * (b)
#define ADD_PRODUCT_u64 ADD_PRODUCT_u32
#if defined __FMA__
#define ADD_PRODUCT_f32(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#define ADD_PRODUCT_f64(sum, a, b) __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined __aarch64__
#define ADD_PRODUCT_f32(sum, a, b) __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b))
#define ADD_PRODUCT_f64(sum, a, b) __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(sum) : "w"(a), "w"(b))
#else
#define ADD_PRODUCT_f32 ADD_PRODUCT_u32
#define ADD_PRODUCT_f64 ADD_PRODUCT_u32
#endif

/* A mask for so many words at the start of a register. */
INLINE register_u32 first_words(int count) {
    u32 mask[WIDTH_OF(u32)];
    EACH (i, WIDTH_OF(u32)) mask[i] = i < count ? ~0u : 0;
    return load_u32(mask);
}

/* The instruction for this flushes denormals, so it stops at the first. */
INLINE void round_into_bf16(bf16 *restrict to, const f32 *restrict from, int count) {
    int at = 0;
#ifdef __AVX512BF16__
    for (; at + WIDTH_OF(bf16) <= count; at += WIDTH_OF(bf16)) {
        const register_f32 low = load_f32(&from[at]), high = load_f32(&from[at + WIDTH_OF(f32)]);
        u16 denormal[2];
        UNROLLED (i, 2) __asm__("vfpclassps $0x20, %1, %0" : "=k"(denormal[i]) : "v"(i ? high : low));
        if (__builtin_expect(denormal[0] | denormal[1], 0)) break;
        __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(*(register_bytes *)&to[at]) : "v"(low), "v"(high));
    }
#endif
    EACH (i, count - at) to[at + i] = narrow_bf16(round_bf16(from[at + i]));
}

/* What tiles of T need besides their products. */
#define TILES_OF(T)                                                                                          \
    INLINE void transpose_fours_##T(four_##T x[4]) {                                                         \
        UNROLLED (round, 2) {                                                                                \
            const four_##T a = x[0], b = x[1], c = x[2], d = x[3];                                           \
            x[0] = (four_##T){a[0], c[0], a[1], c[1]};                                                       \
            x[1] = (four_##T){a[2], c[2], a[3], c[3]};                                                       \
            x[2] = (four_##T){b[0], d[0], b[1], d[1]};                                                       \
            x[3] = (four_##T){b[2], d[2], b[3], d[3]};                                                       \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    /* to[row][column] = from[column][row] */                                                                \
    SHARED void transpose_##T(T *restrict to, i64 to_pitch, const T *restrict from, i64 from_pitch,          \
                              int rows, int columns) {                                                       \
        for (int column = 0; column < columns; column += 4, to += 4, from += 4 * from_pitch) {               \
            int row = 0;                                                                                     \
            for (; row + 4 <= rows && column + 4 <= columns; row += 4) {                                     \
                four_##T x[4];                                                                               \
                UNROLLED (i, 4) x[i] = *(const four_##T *)&from[i * from_pitch + row];                       \
                transpose_fours_##T(x);                                                                      \
                UNROLLED (i, 4) *(four_##T *)&to[(row + i) * to_pitch] = x[i];                               \
            }                                                                                                \
            for (; row < rows; row++)                                                                        \
                UNROLLED (i, 4)                                                                              \
                    if (column + i < columns) to[row * to_pitch + i] = from[i * from_pitch + row];           \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    SHARED void pad_##T(T *tile, i64 pitch, int rows, int columns) {                                         \
        const int line = LINE_BYTES / sizeof(T), end = (columns + line - 1) & -line;                         \
        for (int column = columns & -WIDTH_OF(T); column < end; column += WIDTH_OF(T)) {                     \
            const register_u32 kept = first_words((columns - column) * (int)sizeof(T) / 4);                  \
            for (int row = 0; row < rows; row++) *(register_u32 *)&tile[row * pitch + column] &= kept;       \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    /* The total of each of four registers. */                                                               \
    INLINE void add_across_##T(const register_##T sums[4], four_##T *totals) {                               \
        four_##T x[4];                                                                                       \
        UNROLLED (j, 4) {                                                                                    \
            four_##T parts[(WIDTH_OF(T) + 3) / 4] = {0};                                                     \
            const register_##T sum = sums[j]; /* or the caller's sums may be kept in memory */               \
            memcpy(parts, &sum, REGISTER_BYTES);                                                             \
            x[j] = parts[0];                                                                                 \
            UNROLLED (part, WIDTH_OF(T) / 4 - 1) x[j] += parts[part + 1];                                    \
        }                                                                                                    \
        transpose_fours_##T(x);                                                                              \
        *totals = (x[0] + x[1]) + (x[2] + x[3]);                                                             \
    }                                                                                                        \
    SMALL_PRODUCT(T)                                                                                         \
    FACTORS_OF(T, T)

/* c[rows][columns] is set to a product, or with `adds` has it added. The first factor is a[rows][depth],
 * whose elements are a_step apart. Products go in blocks of HEIGHT rows that stay in registers. A block at
 * an edge repeats the last row, so c needs room for whole blocks. */
#define PRODUCT_PARAMETERS(T, B)                                                                             \
    T *restrict c, i64 c_pitch, const T *a, i64 a_pitch, i64 a_step, const B *b, i64 b_pitch, int rows,      \
        int columns, int depth, bool adds

/* RAGGED products take b with no padding, and read no further than the ends of its rows. */
#define FACTORS_OF(T, B)                                                                                     \
    /* A register with the elements from `first` up to `end`, and zeros. */                                  \
    INLINE register_##T load_some_##B(const B *from, i64 first, i64 end) {                                   \
        const register_u32 some = load_bytes((const u8 *)from, first * (i64)sizeof(B),                       \
                                             least(end, WIDTH_OF(T)) * (i64)sizeof(B), sizeof(B));           \
        B elements[WIDTH_OF(B)];                                                                             \
        memcpy(elements, &some, sizeof elements);                                                            \
        return load_##B(elements);                                                                           \
    }                                                                                                        \
    INLINE register_##T load_first_##B(const B *from, int count) { return load_some_##B(from, 0, count); }   \
    /* Like LOAD_STRETCH. */                                                                                 \
    INLINE void widen_stretch_##B(T *to, int count, const B *from, i64 first, i64 end, bool wanted) {        \
        for (int at = 0; at < count; at += WIDTH_OF(T)) {                                                    \
            register_##T some = {0};                                                                         \
            if (wanted)                                                                                      \
                some = first <= at && at + WIDTH_OF(T) <= end                                                \
                           ? load_##B(&from[at])                                                             \
                           : load_some_##B(&from[at], first - at, end - at);                                 \
            *(register_##T *)&to[at] = some;                                                                 \
        }                                                                                                    \
    }                                                                                                        \
    SHARED void copy_##B(T *restrict to, i64 to_pitch, const B *restrict from, i64 from_pitch, int rows,     \
                         int columns) {                                                                      \
        for (int row = 0; row < rows; row++, to += to_pitch, from += from_pitch) {                           \
            i64 column = 0;                                                                                  \
            for (; column + WIDTH_OF(T) <= columns; column += WIDTH_OF(T)) {                                 \
                __builtin_prefetch(&from[ROWS_AHEAD * from_pitch + column]);                                 \
                *(register_##T *)&to[column] = load_##B(&from[column]);                                      \
            }                                                                                                \
            if (column < columns)                                                                            \
                *(register_##T *)&to[column] = load_first_##B(&from[column], columns - column);              \
        }                                                                                                    \
    }                                                                                                        \
    SPARSE_PRODUCT(T, B)                                                                                     \
    OUTER_PRODUCTS(T, B)                                                                                     \
    DOT_PRODUCTS(T, B)

/* outer_B_HEIGHT takes b[depth][columns]. Each element of `a` is spread over a register, and meets VECTORS
 * registers of b. A sliver of b that wide stays in the nearest cache while the rows of `a` go by. One of a
 * single register waits for loads and latencies, so five registers go as three and two. */
#define OUTER_PRODUCTS(T, B)                                                                                 \
    INLINE int outer_slivers_##B(const bool RAGGED, const int HEIGHT, const int VECTORS, int column,         \
                                 PRODUCT_PARAMETERS(T, B)) {                                                 \
        for (; column + (VECTORS - 1) * WIDTH_OF(T) < columns; column += VECTORS * WIDTH_OF(T)) {            \
            if (VECTORS == 4 && (columns - column - 1) / WIDTH_OF(T) == VECTORS) break;                      \
            for (int row = 0; row < rows; row += HEIGHT) {                                                   \
                register_##T sums[8][8];                                                                     \
                const T *a_row[8];                                                                           \
                UNROLLED (i, HEIGHT) {                                                                       \
                    a_row[i] = &a[least(row + i, rows - 1) * a_pitch];                                       \
                    UNROLLED (j, VECTORS) sums[i][j] = (register_##T){0};                                    \
                }                                                                                            \
                const B *b_row = &b[column];                                                                 \
                i64 k = 0;                                                                                   \
                do {                                                                                         \
                    UNROLLED (i, HEIGHT) {                                                                   \
                        const register_##T spread = a_row[i][k * a_step] - (register_##T){0};                \
                        UNROLLED (j, VECTORS) {                                                              \
                            const B *from = &b_row[k * b_pitch + j * WIDTH_OF(T)];                           \
                            if (RAGGED)                                                                      \
                                ADD_PRODUCT_##T(sums[i][j], spread, load_first_##B(from, columns - column)); \
                            else                                                                             \
                                ADD_PRODUCT_##T(sums[i][j], spread, load_##B(from));                         \
                        }                                                                                    \
                    }                                                                                        \
                } while (++k < depth);                                                                       \
                UNROLLED (i, HEIGHT) {                                                                       \
                    register_##T *to = (register_##T *)&c[(row + i) * c_pitch + column];                     \
                    if (adds)                                                                                \
                        UNROLLED (j, VECTORS) sums[i][j] += to[j];                                           \
                    UNROLLED (j, VECTORS) to[j] = sums[i][j];                                                \
                }                                                                                            \
            }                                                                                                \
        }                                                                                                    \
        return column;                                                                                       \
    }                                                                                                        \
    OUTER_PRODUCT(T, B, 1, 8)                                                                                \
    OUTER_PRODUCT(T, B, 2, 4)                                                                                \
    OUTER_PRODUCT(T, B, 4, REGISTERS / 8)                                                                    \
    OUTER_PRODUCT(T, B, 6, REGISTERS / 8)

/* The tallest blocks grow in narrow slivers, to keep enough sums under way. */
#define WHEN_NARROW(HEIGHT) (HEIGHT == 6 ? 8 : HEIGHT)

#define PRODUCT_ARGUMENTS c, c_pitch, a, a_pitch, a_step, b, b_pitch, rows, columns, depth, adds
#define OUTER_PRODUCT(T, B, HEIGHT, VECTORS)                                                                 \
    SHARED void outer_##B##_##HEIGHT(PRODUCT_PARAMETERS(T, B)) {                                             \
        int column = outer_slivers_##B(0, HEIGHT, VECTORS, 0, PRODUCT_ARGUMENTS);                            \
        if (VECTORS == 4) column = outer_slivers_##B(0, HEIGHT, 3, column, PRODUCT_ARGUMENTS);               \
        if (VECTORS > 2) column = outer_slivers_##B(0, WHEN_NARROW(HEIGHT), 2, column, PRODUCT_ARGUMENTS);   \
        outer_slivers_##B(0, WHEN_NARROW(HEIGHT), 1, column, PRODUCT_ARGUMENTS);                             \
    }                                                                                                        \
    SHARED void ragged_outer_##B##_##HEIGHT(PRODUCT_PARAMETERS(T, B)) {                                      \
        const int whole = columns & -WIDTH_OF(T);                                                            \
        outer_slivers_##B(1, HEIGHT, 1, whole, PRODUCT_ARGUMENTS);                                           \
        columns = whole;                                                                                     \
        outer_##B##_##HEIGHT(PRODUCT_ARGUMENTS);                                                             \
    }

/* The same sums, slowly, but a zero in `a` hides whatever it meets, even a NaN. */
#define SPARSE_PRODUCT(T, B)                                                                                 \
    SHARED void sparse_##B##_1(PRODUCT_PARAMETERS(T, B)) {                                                   \
        for (int row = 0; row < rows; row++, a += a_pitch, c += c_pitch) {                                   \
            for (int column = 0; column < columns; column += WIDTH_OF(T)) {                                  \
                register_##T sum = {0}, *to = (register_##T *)&c[column];                                    \
                for (i64 k = 0; k < depth; k++) {                                                            \
                    const register_##T spread = a[k * a_step] - (register_##T){0};                           \
                    if (a[k * a_step] != 0)                                                                  \
                        ADD_PRODUCT_##T(sum, spread, load_##B(&b[k * b_pitch + column]));                    \
                }                                                                                            \
                if (adds) sum += *to;                                                                        \
                *to = sum;                                                                                   \
            }                                                                                                \
        }                                                                                                    \
    }

/* dots_B_HEIGHT takes b[columns][depth], four rows at a time, and reads both factors as vectors. */
#define DOT_PRODUCTS(T, B)                                                                                   \
    INLINE void dots_##B(const bool RAGGED, const int HEIGHT, PRODUCT_PARAMETERS(T, B)) {                    \
        for (int column = 0; column < columns; column += 4) {                                                \
            for (int row = 0; row < rows; row += HEIGHT) {                                                   \
                register_##T sums[4][4];                                                                     \
                UNROLLED (i, HEIGHT)                                                                         \
                    UNROLLED (j, 4) sums[i][j] = (register_##T){0};                                          \
                for (i64 k = 0; k < depth; k += WIDTH_OF(T)) {                                               \
                    UNROLLED (j, 4) {                                                                        \
                        const B *from = &b[least(column + j, columns - 1) * b_pitch + k];                    \
                        register_##T y;                                                                      \
                        if (RAGGED && k + WIDTH_OF(T) > depth)                                               \
                            y = load_first_##B(from, depth - k);                                             \
                        else                                                                                 \
                            y = load_##B(from);                                                              \
                        UNROLLED (i, HEIGHT)                                                                 \
                            ADD_PRODUCT_##T(sums[i][j],                                                      \
                                            load_##T(&a[least(row + i, rows - 1) * a_pitch + k]), y);        \
                    }                                                                                        \
                }                                                                                            \
                UNROLLED (i, HEIGHT) {                                                                       \
                    four_##T totals, *to = (four_##T *)&c[(row + i) * c_pitch + column];                     \
                    add_across_##T(sums[i], &totals);                                                        \
                    if (adds) totals += *to;                                                                 \
                    *to = totals;                                                                            \
                }                                                                                            \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
    DOT_PRODUCT(T, B, 1) DOT_PRODUCT(T, B, 2) DOT_PRODUCT(T, B, 3) DOT_PRODUCT(T, B, 4)

#define DOTS_THAT_FIT(HEIGHT) (HEIGHT < REGISTERS / 8 ? HEIGHT : REGISTERS / 8)
#define DOT_PRODUCT(T, B, HEIGHT)                                                                            \
    SHARED void dots_##B##_##HEIGHT(PRODUCT_PARAMETERS(T, B)) {                                              \
        dots_##B(0, DOTS_THAT_FIT(HEIGHT), PRODUCT_ARGUMENTS);                                               \
    }                                                                                                        \
    SHARED void ragged_dots_##B##_##HEIGHT(PRODUCT_PARAMETERS(T, B)) {                                       \
        dots_##B(1, DOTS_THAT_FIT(HEIGHT), PRODUCT_ARGUMENTS);                                               \
    }

/* c[ROWS][COLUMNS] has no padding. A row's last register runs into the rows below, so it is written before
 * them, and both c and b need a spare line. */
#define SMALL_PRODUCT(T)                                                                                     \
    INLINE void small_block_##T(T *c, const T *a, i64 a_pitch, i64 a_step, const T *b, i64 b_pitch,          \
                                const int ROWS, const int COLUMNS, const int DEPTH) {                        \
        for (int column = (COLUMNS - 1) & -WIDTH_OF(T); column >= 0; column -= WIDTH_OF(T)) {                \
            register_##T sums[8];                                                                            \
            UNROLLED (i, ROWS) sums[i] = (register_##T){0};                                                  \
            for (int k = 0; k < DEPTH; k++)                                                                  \
                UNROLLED (i, ROWS)                                                                           \
                    ADD_PRODUCT_##T(sums[i], a[i * a_pitch + k * a_step] - (register_##T){0},                \
                                    load_##T(&b[k * b_pitch + column]));                                     \
            UNROLLED (i, ROWS) *(register_##T *)&c[i * COLUMNS + column] = sums[i];                          \
        }                                                                                                    \
    }                                                                                                        \
    INLINE void small_##T(T *c, const T *a, i64 a_pitch, i64 a_step, const T *b, i64 b_pitch,                \
                          const int ROWS, const int COLUMNS, const int DEPTH) {                              \
        for (int row = 0; row + 8 <= ROWS; row += 8, c += 8 * COLUMNS, a += 8 * a_pitch)                     \
            small_block_##T(c, a, a_pitch, a_step, b, b_pitch, 8, COLUMNS, DEPTH);                           \
        small_block_##T(c, a, a_pitch, a_step, b, b_pitch, ROWS % 8, COLUMNS, DEPTH);                        \
    }
