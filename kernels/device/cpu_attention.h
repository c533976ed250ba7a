/* Softmax over keys that come a tile at a time. Each query keeps the highest score so far, and its total and
 * its sums relative to that. It follows cpu_tiles.h. */

enum { MOST_QUERIES = 64 };
typedef enum masking { NO_MASK, CHOOSING_MASK, ADDED_MASK } masking;

INLINE i64 clamped(i64 x, i64 low, i64 high) { return x < low ? low : x > high ? high : x; }

/* A tile of scores and its mask are [queries][keys] if BY_KEY, and otherwise [keys][queries]. */
#define EACH_LINE for (int line = 0; line < (BY_KEY ? queries : keys); line++)
#define LINE_LENGTH (BY_KEY ? keys : queries)
#define QUERY (BY_KEY ? line : lane)
#define KEY (BY_KEY ? lane : line)

#define WEIGH_PARAMETERS(T)                                                                                  \
    softmax_##T *restrict state, T *restrict scores, i64 pitch, masking masking, const T *restrict mask,     \
        i64 mask_pitch, T scale, i64 first_key, int keys
#define WEIGH_ARGUMENTS state, scores, pitch, masking, mask, mask_pitch, scale, first_key, keys

/* Weights below exp(NEGLIGIBLE) become 0, since some processors are very slow on denormal products. */
#define SOFTMAX_OF(T, NEGLIGIBLE)                                                                            \
    typedef struct softmax_##T {                                                                             \
        T *sums; /* [queries][width] */                                                                      \
        i64 pitch;                                                                                           \
        int queries, width;                                                                                  \
        i64 limits[MOST_QUERIES]; /* each query sees the keys below its limit */                             \
        T peaks[MOST_QUERIES], totals[MOST_QUERIES];                                                         \
        bool careful; /* this is the second pass */                                                          \
    } softmax_##T;                                                                                           \
                                                                                                             \
    /* The limits are already set. Gives the highest. */                                                     \
    SHARED i64 start_softmax_##T(softmax_##T *state) {                                                       \
        i64 end = 0;                                                                                         \
        for (int query = 0; query < state->queries; query++) {                                               \
            state->peaks[query] = -__builtin_inff();                                                         \
            state->totals[query] = 0;                                                                        \
            end = state->limits[query] > end ? state->limits[query] : end;                                   \
        }                                                                                                    \
        __builtin_memset(state->sums, 0, state->queries * state->pitch * sizeof(T));                         \
        return end;                                                                                          \
    }                                                                                                        \
                                                                                                             \
    /* Turns products into weights, and rescales what came before to match. */                               \
    INLINE void weigh_##T(const bool BY_KEY, WEIGH_PARAMETERS(T)) {                                          \
        const T lowest = -__builtin_inff();                                                                  \
        const int queries = state->queries;                                                                  \
        T peaks[MOST_QUERIES], rescale[MOST_QUERIES], totals[MOST_QUERIES] = {0};                            \
        int seen[MOST_QUERIES];                                                                              \
        memcpy(peaks, state->peaks, sizeof peaks);                                                           \
        for (int query = 0; query < queries; query++)                                                        \
            seen[query] = (int)clamped(state->limits[query] - first_key, 0, keys);                           \
        EACH_LINE {                                                                                          \
            T *const x = &scores[line * pitch];                                                              \
            if (masking == CHOOSING_MASK) {                                                                  \
                EACH (lane, LINE_LENGTH) {                                                                   \
                    const T scaled = x[lane] * scale;                                                        \
                    x[lane] = mask[line * mask_pitch + lane] != 0 ? scaled : lowest;                         \
                }                                                                                            \
            } else if (masking == ADDED_MASK) {                                                              \
                EACH (lane, LINE_LENGTH) x[lane] = x[lane] * scale + mask[line * mask_pitch + lane];         \
            }                                                                                                \
            const T still_to_scale = masking == NO_MASK ? scale : 1;                                         \
            EACH (lane, LINE_LENGTH) {                                                                       \
                const T scaled = x[lane] * still_to_scale, score = KEY < seen[QUERY] ? scaled : lowest;      \
                x[lane] = score;                                                                             \
                if (!BY_KEY) peaks[lane] = score > peaks[lane] ? score : peaks[lane];                        \
            }                                                                                                \
            if (BY_KEY) peaks[line] = max_##T(peaks[line], fold_max_##T(x, keys));                           \
        }                                                                                                    \
        EACH (query, queries) {                                                                              \
            const T peak = peaks[query];                                                                     \
            peaks[query] = peak == lowest ? 0 : peak;                                                        \
            rescale[query] = state->peaks[query] - peaks[query];                                             \
            state->peaks[query] = peak;                                                                      \
        }                                                                                                    \
        each_exp_##T(rescale, rescale, queries);                                                             \
        EACH_LINE {                                                                                          \
            T *const x = &scores[line * pitch];                                                              \
            EACH (lane, LINE_LENGTH) {                                                                       \
                const T below_peak = x[lane] - peaks[QUERY];                                                 \
                x[lane] = below_peak < NEGLIGIBLE ? lowest : below_peak;                                     \
            }                                                                                                \
            each_exp_##T(x, x, LINE_LENGTH);                                                                 \
            if (BY_KEY) {                                                                                    \
                totals[line] = fold_add_##T(x, keys);                                                        \
            } else {                                                                                         \
                EACH (lane, queries) totals[lane] += x[lane];                                                \
            }                                                                                                \
        }                                                                                                    \
        for (int query = 0; query < queries; query++) {                                                      \
            T *const sums = &state->sums[query * state->pitch];                                              \
            state->totals[query] = state->totals[query] * rescale[query] + totals[query];                    \
            if (first_key && rescale[query] != 1)                                                            \
                EACH (lane, state->width)                                                                    \
                    sums[lane] = rescale[query] == 0 ? 0 : sums[lane] * rescale[query];                      \
        }                                                                                                    \
    }                                                                                                        \
    SHARED void weigh_by_key_##T(WEIGH_PARAMETERS(T)) { weigh_##T(1, WEIGH_ARGUMENTS); }                     \
    SHARED void weigh_by_query_##T(WEIGH_PARAMETERS(T)) { weigh_##T(0, WEIGH_ARGUMENTS); }                   \
                                                                                                             \
    /* A hidden value that is not finite makes a NaN of its zero weight. That is rare, so it is looked for   \
     * afterwards, and mended by a careful pass. */                                                          \
    SHARED bool needs_careful_pass_##T(softmax_##T *state) {                                                 \
        int nans = 0;                                                                                        \
        for (int query = 0; query < state->queries; query++) {                                               \
            const T *const sums = &state->sums[query * state->pitch];                                        \
            EACH (lane, state->width) nans += sums[lane] != sums[lane];                                      \
        }                                                                                                    \
        return state->careful = nans && !state->careful;                                                     \
    }                                                                                                        \
                                                                                                             \
    /* A query that saw no key gives zeros. */                                                               \
    SHARED void finish_softmax_##T(const softmax_##T *state) {                                               \
        for (int query = 0; query < state->queries; query++) {                                               \
            T *const sums = &state->sums[query * state->pitch];                                              \
            const T total = state->totals[query];                                                            \
            if (total == 0)                                                                                  \
                __builtin_memset(sums, 0, state->width * sizeof(T));                                         \
            else                                                                                             \
                EACH (lane, state->width) sums[lane] /= total;                                               \
        }                                                                                                    \
    }
