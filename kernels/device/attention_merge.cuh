/* Merges the partial results of an attention whose keys were split. It follows attention_tile.cuh. */

/* A partial result is a record for each row: its sums, then its peak and its total. */
template <typename F> struct partial_results {
    typedef typename F::real real;
    enum {
        LANES = F::MERGE_LANES,
        PIECES = F::WIDTH_PART / LANES,
        RECORD = F::WIDTH_PART + 4,
        ROWS = F::LINES * F::OWN_ROWS < F::ROWS ? F::LINES * F::OWN_ROWS : F::ROWS,
    };
    typedef aligned<real, LANES> piece_sums;
    typedef aligned<real, 2> weighting;

    piece_sums sums;
    weighting of;

    /* Merges COUNT records, STRIDE records apart, in a fixed order. */
    template <int COUNT, int STRIDE> __device__ void merge(const real *first, int piece) {
        weighting each[COUNT];
        EACH (i, COUNT) each[i] = *(const weighting *)(first + i * STRIDE * RECORD + F::WIDTH_PART);
        of = {{each[0].at[0], 0}};
        EACH (i, COUNT) of.at[0] = larger(of.at[0], each[i].at[0]);
        sums = {};
        EACH (i, COUNT) {
            const piece_sums more = ((const piece_sums *)(first + i * STRIDE * RECORD))[piece];
            const real weight = softmax_rows<F>::weight(each[i].at[0], of.at[0]);
            of.at[1] = multiply_add(weight, each[i].at[1], of.at[1]);
            EACH (lane, LANES)
                sums.at[lane] = multiply_add(weight, weight == 0 ? 0 : more.at[lane], sums.at[lane]);
        }
    }

    __device__ void write(real *record, int piece) const {
        ((piece_sums *)record)[piece] = sums;
        if (piece == 0) *(weighting *)(record + F::WIDTH_PART) = of;
    }

    /* A row that saw no key has a total of zero. */
    template <int COUNT, typename Finish>
    INLINE void normalise(int row, int piece, const real (&sums)[COUNT], real total, const Finish &finish) {
        const real inverse = total == 0 ? 0 : reciprocal(total);
        real results[COUNT];
        EACH (lane, COUNT) results[lane] = sums[lane] * inverse;
        finish(row, piece, results);
    }

    /* Finishes every APART'th row from `first` on. Each has the records of all shares side by side. */
    template <int APART, typename Finish>
    INLINE void finish_shares(const real *records, int first_row, int first, const Finish &finish) {
#pragma unroll 1
        for (u32 item = threadIdx.x; first + item / PIECES * APART < ROWS; item += F::THREADS) {
            partial_results merged;
            merged.template merge<F::SHARES, 1>(records + item / PIECES * F::SHARES * RECORD, item % PIECES);
            normalise(first_row + first + item / PIECES * APART, item % PIECES, merged.sums.at,
                      merged.of.at[1], finish);
        }
    }
};
