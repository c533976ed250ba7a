/* The fixed parts of a product's kernel. A block sums one tile of the result over its share of k. Its
 * threads form slices, which divide that share further and meet in shared memory. */

/* The sum of COUNT runs that lie STRIDE apart in shared memory. */
template <int LANES, int COUNT, int STRIDE, typename T>
INLINE aligned<T, LANES> add_partials(const T *first) {
    aligned<T, LANES> total = *(const aligned<T, LANES> *)first;
    EACH (i, COUNT - 1) {
        const aligned<T, LANES> next = *(const aligned<T, LANES> *)(first + (i + 1) * STRIDE);
        EACH (lane, LANES) total.at[lane] += next.at[lane];
    }
    return total;
}

/* Adds arrays across the threads of a warp that differ in the bits from HIGH down to LOW, and has one of
 * them post each total. Partners each keep half of the array, so that most shuffles are saved. */
template <int HIGH, int LOW, int COUNT, typename T, typename F>
INLINE void add_across_warp(T (&sums)[COUNT], F post, int first = 0, bool posts = true) {
    const bool upper = threadIdx.x & HIGH;
    if constexpr (HIGH < LOW) {
        if (posts)
            EACH (i, COUNT) post(first + i, sums[i]);
    } else if constexpr (COUNT % 2) {
        EACH (i, COUNT) sums[i] += __shfl_xor_sync(~0u, sums[i], HIGH);
        add_across_warp<HIGH / 2, LOW>(sums, post, first, posts && !upper);
    } else {
        T kept[COUNT / 2];
        EACH (i, COUNT / 2) {
            const T front = sums[i], back = sums[i + COUNT / 2];
            kept[i] = (upper ? back : front) + __shfl_xor_sync(~0u, upper ? front : back, HIGH);
        }
        add_across_warp<HIGH / 2, LOW>(kept, post, first + upper * (COUNT / 2), posts);
    }
}

/* One operand's part of a tile in shared memory, laid out as it runs in global memory. `outer` is a row of
 * the left operand or a column of the right one. */
template <typename T, int EXTENT_, int PITCH_, bool ALONG_K_> struct panel {
    enum { EXTENT = EXTENT_, PITCH = PITCH_, ALONG_K = ALONG_K_ };
    INLINE const T *at(const T *base, int outer, int k) {
        return base + (ALONG_K ? outer * PITCH + k : k * PITCH + outer);
    }
};

/* The COUNT rows or columns of a panel that one thread multiplies. They are spread so that neighbouring
 * threads read different banks, in either layout. */
template <typename T, typename PANEL, int COUNT> struct strand {
    enum {
        DEEP = 16 / sizeof(T),
        THREADS = PANEL::EXTENT / COUNT,
        RUN = PANEL::ALONG_K ? 1
              : COUNT < DEEP ? COUNT
                             : DEEP,
    };

    INLINE int outer(int member, int i) { return (i / RUN * THREADS + member) * RUN + i % RUN; }

    /* `base` is the thread's own first element. */
    INLINE void read(T (&to)[COUNT][DEEP], const T *base, int k) {
        if constexpr (PANEL::ALONG_K) {
            EACH (i, COUNT) {
                const auto run = *(const aligned<T, DEEP> *)PANEL::at(base, outer(0, i), k);
                EACH (d, DEEP) to[i][d] = run.at[d];
            }
        } else {
            EACH (d, DEEP)
                EACH (i, COUNT / RUN) {
                    const auto run = *(const aligned<T, RUN> *)PANEL::at(base, outer(0, i * RUN), k + d);
                    EACH (j, RUN) to[i * RUN + j][d] = run.at[j];
                }
        }
    }
};

/* A tile on the ordinary cores. Each thread keeps ROWS x COLUMNS sums. */
template <typename T, typename A, typename B, int ROWS, int COLUMNS, int SLICES> struct scalar_tile {
    typedef strand<T, A, ROWS> left;
    typedef strand<T, B, COLUMNS> right;
    enum { DEEP = left::DEEP, UNROLL = ROWS * COLUMNS >= 32 ? 2 : 4 };
    T sums[ROWS][COLUMNS];

    INLINE int column() { return threadIdx.x % right::THREADS; }
    INLINE int row() { return threadIdx.x / right::THREADS % left::THREADS; }
    INLINE int slice() { return threadIdx.x / (right::THREADS * left::THREADS); }

    template <int DEPTH> __device__ __forceinline__ void multiply(const T *a, const T *b) {
        a = A::at(a, left::outer(row(), 0), slice() * DEEP);
        b = B::at(b, right::outer(column(), 0), slice() * DEEP);
#pragma unroll UNROLL
        for (int round = 0; round < DEPTH / DEEP / SLICES; round++) {
            T x[ROWS][DEEP], y[COLUMNS][DEEP];
            left::read(x, a, round * SLICES * DEEP);
            right::read(y, b, round * SLICES * DEEP);
            EACH (d, DEEP)
                EACH (i, ROWS)
                    EACH (j, COLUMNS) sums[i][j] = multiply_add(x[i][d], y[j][d], sums[i][j]);
        }
    }

    template <int PITCH> __device__ __forceinline__ void post(T *partials) const {
        EACH (i, ROWS)
            EACH (j, COLUMNS / right::RUN) {
                aligned<T, right::RUN> run;
                EACH (lane, right::RUN) run.at[lane] = sums[i][j * right::RUN + lane];
                T *line = partials + (slice() * A::EXTENT + left::outer(row(), i)) * PITCH;
                *(aligned<T, right::RUN> *)(line + right::outer(column(), j * right::RUN)) = run;
            }
    }
};
