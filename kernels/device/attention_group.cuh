/* The engine with which a group of warps multiplies straight from shared memory. It follows
 * attention_tile.cuh and warpgroup.cuh. A turn is a whole tile, whose keys are in the order that
 * tensor_engine gives them. */

template <typename F> struct fast_engine<F, true, true, true> {
    typedef softmax_rows<F> rows;
    enum {
        CAREFUL = false,
        OWN_KEYS = GROUP_ROWS / 4,
        KEY_SHARERS = 4,
        PANELS = F::VALUE_PITCH / 64,
    };

    INLINE int key_in(int slot) { return tensor_engine<F>::key_in(slot); }
    INLINE int place(int slot, int column) { return panel_place(slot, column / 8) + column % 8; }
    INLINE void publish() { publish_panels(); }

    /* Gives the group's own part of `room`. A thread's two rows are neighbours, but a product gives it slots
     * that are 8 apart. */
    INLINE const u16 *stage_queries(const rows &own, u16 *room) {
        u16 *to = room + __shfl_sync(~0u, threadIdx.x / 128, 0) * GROUP_ROWS * F::KEY_PITCH;
        EACH (row, 2)
            EACH (i, rows::DEPTH_PIECES)
                store<2 * F::DEPTH_LANES>(
                    to + place(thread_digit<32, 4>() * 16 + row * 8 + thread_digit<4, 8>(),
                               (i * 4 + thread_digit<1, 4>()) * F::DEPTH_LANES),
                    own.query[row][i]);
        return to;
    }

    INLINE void score(f32 (&scores)[2][OWN_KEYS], const u16 *queries, const u16 *keys) {
        group_sums sums;
        start_rows_by_rows<F::BF16, F::DEPTH_PART / 16>(sums, queries, keys);
        await_products();
        pin(sums);
        EACH (row, 2)
            EACH (i, OWN_KEYS) scores[row][i] = sums[i / 2][2 * row + i % 2];
    }

    INLINE f32 whole_score(f32 score) { return score; }

    INLINE void mix(rows &own, const f32 (&weights)[2][OWN_KEYS], const u16 *values) {
        u32 halves[4][4];
        EACH (i, 16) halves[i / 4][i % 4] = tensor_engine<F>::paired(weights[i % 2] + i / 2 * 2);
        group_sums totals[PANELS] = {};
        EACH (run, rows::RUNS)
            EACH (i, 4) totals[run / 8][run % 8][i] = own.sums[i / 2][run][i % 2];
        start_mixing_rows<F::BF16, F::WIDTH_PART / 16>(totals, halves, values);
        await_products();
        EACH (panel, PANELS) pin(totals[panel]);
        EACH (run, rows::RUNS)
            EACH (i, 4) own.sums[i / 2][run][i % 2] = totals[run / 8][run % 8][i];
    }

    /* Neighbours swap pairs of columns for pieces of four, so that a row's stores fill whole sectors. */
    template <typename Visit> INLINE void each_piece(const rows &own, int row, const Visit &visit) {
        const bool odd = rows::slice() % 2;
        EACH (two, rows::RUNS / 2) {
            f32 piece[4];
            EACH (i, 2) {
                const f32 left = own.sums[row][2 * two][i], right = own.sums[row][2 * two + 1][i],
                          given = rows::from_slice(odd ? left : right, 1);
                piece[i] = odd ? given : left;
                piece[2 + i] = odd ? right : given;
            }
            visit(4 * two + 2 * odd + rows::slice() / 2, piece);
        }
    }
};
