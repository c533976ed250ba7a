/* Filters sliding over a patch of an image. It follows cpu_tiles.h.
 *
 * c[filter][y * width + x] is the sum of a[filter][term] * patch[y * pitch + x + taps[term]]. HEIGHT filters
 * meet VECTORS registers of places at a time, from one row or several. A row's last register runs into the
 * next row, which is written after it, so c needs a spare line. */
#define SLIDE(T, HEIGHT, VECTORS)                                                                            \
    SHARED void slide_##T##_##HEIGHT(T *c, i64 c_pitch, const T *a, i64 a_pitch, i64 a_step, const T *patch, \
                                     i64 pitch, const int *taps, int terms, int filters, int height,         \
                                     int width) {                                                            \
        for (int y = 0, x = 0; y < height;) {                                                                \
            const T *from[VECTORS];                                                                          \
            int to[VECTORS];                                                                                 \
            UNROLLED (j, VECTORS) {                                                                          \
                from[j] = y < height ? &patch[y * pitch + x] : from[j ? j - 1 : 0];                          \
                to[j] = y < height ? y * width + x : to[j ? j - 1 : 0];                                      \
                if ((x += WIDTH_OF(T)) >= width) x = 0, y++;                                                 \
            }                                                                                                \
            for (int filter = 0; filter < filters; filter += HEIGHT) {                                       \
                register_##T sums[HEIGHT][VECTORS];                                                          \
                UNROLLED (i, HEIGHT)                                                                         \
                    UNROLLED (j, VECTORS) sums[i][j] = (register_##T){0};                                    \
                i64 term = 0;                                                                                \
                do {                                                                                         \
                    UNROLLED (i, HEIGHT) {                                                                   \
                        const register_##T spread =                                                          \
                            a[least(filter + i, filters - 1) * a_pitch + term * a_step] - (register_##T){0}; \
                        UNROLLED (j, VECTORS)                                                                \
                            ADD_PRODUCT_##T(sums[i][j], spread, load_##T(&from[j][taps[term]]));             \
                    }                                                                                        \
                } while (++term < terms);                                                                    \
                UNROLLED (i, HEIGHT)                                                                         \
                    UNROLLED (j, VECTORS) *(register_##T *)&c[(filter + i) * c_pitch + to[j]] = sums[i][j];  \
            }                                                                                                \
        }                                                                                                    \
    }
#define SLIDES_OF(T) SLIDE(T, 1, 8) SLIDE(T, 2, 4) SLIDE(T, 4, REGISTERS / 8) SLIDE(T, 6, REGISTERS / 8)
