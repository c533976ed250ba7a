/* Attention's gradients on tensor cores, in two kernels that store no scores. It follows attention.cuh and
 * warpgroup.cuh.
 *
 * A block is one group of warps. It owns a tile of rows or of keys, and sweeps over the tiles of the others.
 * The kernel for the queries finds each row's softmax on the way, and leaves it for the kernel for the keys
 * and values. Each result has one owner, so the order of every sum is fixed.
 *
 * A pull is a cotangent times a value, and a row's mean pull is its cotangent times its result. */

/* The logarithm is to base 2. It includes the peak unless a mask is added, which could swamp it. */
struct __align__(16) row_summary {
    f32 log_total, mean_pull, peak, unused;
};

/* An operand's holes, and its real columns. */
template <int EXTENT, typename Pieces, typename At> struct source {
    const Pieces &pieces;
    const At &at;
};

template <int EXTENT, typename Pieces, typename At>
INLINE source<EXTENT, Pieces, At> source_of(const Pieces &pieces, const At &at) {
    return {pieces, at};
}

template <typename F> struct attention_gradient {
    enum {
        TILE = GROUP_ROWS,
        THREADS = 128,
        STEPS = F::COLUMNS / 16,
        PANELS = (STEPS + 3) / 4,
        MATRIX = PANELS * PANEL,
        OWN_STEPS = F::PARTS > 1 ? 8 : STEPS, /* of the result's columns */
        OWN_PANELS = (OWN_STEPS + 3) / 4,
    };

    enum { OWN = 2, PAIRS };

    /* Shared memory has pairs of matrices: two stages that take turns, and the block's own. Then come two
     * tiles of summaries. */
    u16 *const shared;
    const int first, part, offset, length;

    __device__ u16 *pair(int which) const { return shared + which * 2 * MATRIX; }
    __device__ row_summary *summaries_in(int stage) const {
        return (row_summary *)pair(PAIRS) + stage * TILE;
    }

    /* Two parts may have a panel in common, which the first one stores. */
    __device__ int first_panel() const { return part * (PANELS - OWN_PANELS); }

    /* Of element i of a thread's sums. */
    __device__ int own_index(int i) const {
        return first + thread_digit<32, 4>() * 16 + thread_digit<4, 8>() + i / 2 * 8;
    }
    INLINE int other_index(int eighth, int i) { return eighth * 8 + thread_digit<1, 4>() * 2 + i % 2; }

    __device__ int keys_seen(int row) const {
        return F::CAUSAL ? at_most(offset + (int)((u32)row / F::GROUP) + 1, length) : length;
    }

    INLINE f32 minus_infinity() { return -u32_as_f32(0x7f800000); }
    INLINE f32 to_base_two() { return F::ADDS_MASK ? 1.4426950408889634f : F::scale(); }

    /* What lies from `end` on is replaced by the last before it. */
    template <int EXTENT, typename Pieces, typename At>
    INLINE void stage(u16 *to, int start, int end, const source<EXTENT, Pieces, At> &from) {
        const int vectors = 2 * STEPS;
        EACH (round, STEPS) {
            const u32 item = round * THREADS + thread_digit<1, THREADS>();
            const int slot = item / vectors, vector = item % vectors, index = at_most(start + slot, end - 1);
            if constexpr (is_present<At>)
                start_copy(to + panel_place(slot, vector), from.at(index, vector * 8 < EXTENT ? vector : 0),
                           vector * 8 < EXTENT);
            else
                store<16>(to + panel_place(slot, vector), from.pieces(index, vector));
        }
    }

    template <typename A, typename B>
    __device__ void stage_pair(int which, int start, int end, const A &a, const B &b) const {
        stage(pair(which), start, end, a);
        stage(pair(which) + MATRIX, start, end, b);
    }

    /* For each tile of the others, calls take(its first index, its
     * stage, scores, pulls). The next tile arrives meanwhile. */
    template <typename Fetch, typename Take>
    __device__ void sweep(int start, int end, const Fetch &fetch, const Take &take) const {
        fetch(0, start);
        group_sums scores = {}, pulls = {};
#pragma unroll 1
        for (int stage = 0; start < end; start += TILE, stage ^= 1) {
            await_copies();
            publish_panels();
            __syncthreads();
            start_rows_by_rows<F::BF16, STEPS>(scores, pair(OWN), pair(stage));
            start_rows_by_rows<F::BF16, STEPS>(pulls, pair(OWN) + MATRIX, pair(stage) + MATRIX);
            if (start + TILE < end) fetch(stage ^ 1, start + TILE);
            await_products();
            pin(scores);
            pin(pulls);
            take(start, stage, scores, pulls);
            await_products();
        }
    }

    __device__ void mix(group_sums (&totals)[OWN_PANELS], const group_sums &weights, const u16 *rows) const {
        u32 halves[4][4];
        EACH (i, 16) {
            const f32 *two = weights[i / 2] + i % 2 * 2;
            halves[i / 4][i % 4] = F::BF16 ? pair_of_bf16(two[0], two[1]) : pair_of_f16(two[0], two[1]);
        }
        start_mixing_rows<F::BF16, OWN_STEPS>(totals, halves, rows + first_panel() * PANEL);
    }

    template <bool OWNS_KEYS, typename Visit>
    __device__ void each_score(int start, group_sums &scores, group_sums &pulls, const Visit &visit) const {
        EACH (eighth, 8)
            EACH (i, 4) {
                const int mine = own_index(i), other = start + other_index(eighth, i);
                /* A hidden value may not be finite. */
                if (visit(scores[eighth][i], OWNS_KEYS ? other : mine, OWNS_KEYS ? mine : other)) {
                    scores[eighth][i] = minus_infinity();
                    pulls[eighth][i] = 0;
                }
            }
    }

    /* Makes hidden scores minus infinity. They are scaled only if a mask is added. */
    template <bool OWNS_KEYS, typename Mask>
    __device__ void hide(int start, group_sums &scores, group_sums &pulls, const Mask &mask) const {
        if constexpr (is_present<Mask>)
            each_score<OWNS_KEYS>(start, scores, pulls, [&](f32 &score, int row, int key) {
                const f32 masking = mask(at_most(row, F::ROWS - 1), at_most(key, F::KEYS - 1)).at[0];
                if (F::ADDS_MASK) score = fmaf(score, F::scale(), masking);
                return masking == (F::ADDS_MASK ? minus_infinity() : 0);
            });
        const int first_row = OWNS_KEYS ? start : first, first_key = OWNS_KEYS ? first : start;
        if (first_key + TILE > keys_seen(first_row) || (OWNS_KEYS && start + TILE > F::ROWS))
            each_score<OWNS_KEYS>(start, scores, pulls, [&](f32 &, int row, int key) {
                return key >= keys_seen(row) || row >= F::ROWS;
            });
    }

    /* Stores one of the thread's two rows, `shift` rows further down the result. */
    template <typename Finish>
    __device__ void finish_row(group_sums (&totals)[OWN_PANELS], int row, int shift, f32 factor,
                               const Finish &finish) const {
        EACH (eighth, 2 * OWN_STEPS) {
            const int among_all = first_panel() * 8 + eighth;
            if (among_all < part * 2 * OWN_STEPS || among_all >= 2 * STEPS) continue;
            const f32 *sums = totals[eighth / 8][eighth % 8] + 2 * row,
                      two[] = {sums[0] * factor, sums[1] * factor};
            finish(own_index(2 * row) + shift, among_all * 4 + thread_digit<1, 4>(), two);
        }
    }

    template <typename Q, typename K, typename V, typename G, typename Mask, typename MeanPull,
              typename Finish>
    __device__ void of_queries(const Q &queries, const K &keys, const V &values, const G &cotangents,
                               const Mask &mask, const MeanPull &mean_pull, row_summary *summaries,
                               const Finish &finish) const {
        const int end = keys_seen(at_most(first + TILE, F::ROWS) - 1);
        f32 peak[2], total[2] = {}, mean[2];
        EACH (row, 2) {
            peak[row] = -0x1.fffffep127f;
            mean[row] = mean_pull(at_most(own_index(2 * row), F::ROWS - 1), 0).at[0];
        }
        group_sums gradient[PANELS] = {};
        const auto fetch = [&](int stage, int start) { stage_pair(stage, start, end, keys, values); };
        const auto take = [&](int start, int stage, group_sums &scores, group_sums &pulls) {
            hide<false>(start, scores, pulls, mask);
            EACH (panel, PANELS) pin(gradient[panel]);
            EACH (row, 2) {
                f32 highest = minus_infinity();
                EACH (i, 16) highest = larger(highest, scores[i / 2][2 * row + i % 2]);
                EACH (i, 2) highest = larger(highest, __shfl_xor_sync(~0u, highest, 1 + i));
                highest = larger(peak[row], F::ADDS_MASK ? highest : highest * to_base_two());
                const f32 fading = power_of_two((peak[row] - highest) * (F::ADDS_MASK ? to_base_two() : 1));
                peak[row] = highest;
                total[row] *= fading;
                EACH (i, 4 * STEPS) gradient[i / 16][i / 2 % 8][2 * row + i % 2] *= fading;
            }
            EACH (eighth, 8)
                EACH (i, 4) {
                    const f32 score = scores[eighth][i], highest = peak[i / 2];
                    const f32 weight = power_of_two(F::ADDS_MASK ? (score - highest) * to_base_two()
                                                                 : fmaf(score, to_base_two(), -highest));
                    total[i / 2] += weight;
                    pulls[eighth][i] = weight * (pulls[eighth][i] - mean[i / 2]);
                }
            mix(gradient, pulls, pair(stage));
        };
        if (end > 0) {
            stage_pair(OWN, first, F::ROWS, queries, cotangents);
            sweep(0, end, fetch, take);
        }
        EACH (panel, PANELS) pin(gradient[panel]);
        EACH (row, 2) {
            EACH (i, 2) total[row] += __shfl_xor_sync(~0u, total[row], 1 + i);
            if (own_index(2 * row) >= F::ROWS) continue;
            const bool blind = total[row] == 0;
            const f32 log_total = blind ? 0 : log2f(total[row]) + (F::ADDS_MASK ? 0 : peak[row]);
            if (thread_digit<1, 4>() == 0)
                summaries[own_index(2 * row)] = {log_total, mean[row], peak[row], 0};
            finish_row(gradient, row, 0, blind ? 0 : reciprocal(total[row]) * F::plain_scale(), finish);
        }
    }

    template <typename Q, typename K, typename V, typename G, typename Mask, typename Finish>
    __device__ void of_keys_and_values(const Q &queries, const K &keys, const V &values, const G &cotangents,
                                       const Mask &mask, const row_summary *summaries,
                                       const Finish &finish) const {
        group_sums of_keys[OWN_PANELS] = {}, of_values[OWN_PANELS] = {};
        const auto fetch = [&](int stage, int start) {
            stage_pair(stage, start, F::ROWS, queries, cotangents);
            if (const int slot = thread_digit<1, THREADS>(); slot < TILE)
                start_copy(summaries_in(stage) + slot, summaries + at_most(start + slot, F::ROWS - 1), true);
        };
        const auto take = [&](int start, int stage, group_sums &scores, group_sums &pulls) {
            hide<true>(start, scores, pulls, mask);
            EACH (column, 16) {
                const row_summary &row = summaries_in(stage)[other_index(column / 2, column)];
                EACH (key, 2) {
                    f32 &each = scores[column / 2][2 * key + column % 2],
                        &pull = pulls[column / 2][2 * key + column % 2];
                    each = power_of_two(
                        fmaf(F::ADDS_MASK ? each - row.peak : each, to_base_two(), -row.log_total));
                    pull = each * (pull - row.mean_pull);
                }
            }
            mix(of_values, scores, pair(stage) + MATRIX);
            mix(of_keys, pulls, pair(stage));
        };
        const int earliest = F::CAUSAL ? within((i64)(first - offset) * F::GROUP, 0, F::ROWS) : 0;
        if (first < length && earliest < F::ROWS) {
            stage_pair(OWN, first, length, keys, values);
            sweep(earliest, F::ROWS, fetch, take);
        }
        EACH (panel, OWN_PANELS) pin(of_keys[panel]), pin(of_values[panel]);
        EACH (key, 2) {
            if (own_index(2 * key) >= F::KEYS) continue;
            finish_row(of_keys, key, F::ROWS, F::plain_scale(), finish);
            finish_row(of_values, key, F::ROWS + F::KEYS, 1, finish);
        }
    }
};
