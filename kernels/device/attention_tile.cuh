/* One turn of attention: a thread's rows against a few keys, by online softmax.
 *
 * F is a form, whose numbers fusion/attention.h describes. SLICES threads of a warp share OWN_ROWS rows.
 * A piece is the neighbours that a thread loads at once, and the slices take turns at a row's pieces.
 *
 * An engine multiplies. It holds a turn's keys in slots, in an order that gives each thread the scores of
 * OWN_KEYS consecutive keys, and it says which slots and pieces a thread must fetch. */

#ifdef __CUDACC_RTC__
INLINE f32 power_of_two(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE f32 reciprocal(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* A loop that never runs, since grids have one dimension. The assembler moves no load past it. */
INLINE void keep_order() {
#pragma unroll 1
    for (u32 i = 1; i < gridDim.y; i++) asm volatile("nanosleep.u32 0;" ::: "memory");
}

/* These two round to nearest, and put `low` in the low half. */
INLINE u32 pair_of_f16(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

INLINE u32 pair_of_bf16(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
#endif

INLINE f64 power_of_two(f64 x) { return exp2(x); }
INLINE f64 reciprocal(f64 x) { return 1 / x; }

/* These pass over a NaN, which still reaches the result by way of its own weight. */
INLINE f32 larger(f32 a, f32 b) { return fmaxf(a, b); }
INLINE f64 larger(f64 a, f64 b) { return fmax(a, b); }

/* Signed, so that the compiler may fold constants that are added to it into addresses. */
template <int STRIDE, int COUNT> INLINE int thread_digit() { return threadIdx.x / STRIDE % COUNT; }

template <typename T, int COUNT> struct several { T at[COUNT]; };

/* What a thread knows of its rows, given the keys so far. */
template <typename F> struct softmax_rows {
    typedef typename F::real real;
    typedef pack<typename F::element, F::DEPTH_LANES> depth_piece;
    typedef pack<typename F::element, F::WIDTH_LANES> width_piece;
    enum {
        DEPTH_PIECES = F::DEPTH_PART / (F::SLICES * F::DEPTH_LANES),
        RUN =
            F::WIDTH_LANES * (F::TENSOR_CORES && !F::GROUPS ? 2 : 1), /* neighbouring columns of the result */
        RUNS = F::WIDTH_PART / (F::SLICES * RUN),
        HELD_ROWS = F::OWN_ROWS + (F::TENSOR_CORES && F::OWN_ROWS == 1), /* an mma has rows in pairs */

        /* Lanes between slices. Wide loads from shared memory go twice as fast if neighbours make the same.
         */
        STRIDE = F::STAGED && !F::TENSOR_CORES && F::SLICES < 32 ? 2 : 1,
    };

    INLINE int slice() { return thread_digit<STRIDE, F::SLICES>(); }
    INLINE real from_slice(real value, int flip) { return __shfl_xor_sync(~0u, value, flip * STRIDE); }

    depth_piece query[F::OWN_ROWS][DEPTH_PIECES];
    real peak[F::OWN_ROWS], total[F::OWN_ROWS], sums[HELD_ROWS][RUNS][RUN];

    /* The peak starts finite, so that a row of minus infinities needs no special case. */
    __device__ void clear() {
        EACH (row, F::OWN_ROWS) {
            peak[row] = sizeof(real) == 4 ? (real)-0x1.fffffep127 : (real)-0x1.fffffffffffffp1023;
            total[row] = 0;
        }
        EACH (row, HELD_ROWS)
            EACH (run, RUNS)
                EACH (lane, RUN) sums[row][run][lane] = 0;
    }

    /* Scores are in powers of two, unless a mask is added: scaling that could overflow. */
    INLINE real weight(real score, real peak) {
        return power_of_two(F::ADDS_MASK ? (score - peak) * (real)1.4426950408889634 : score - peak);
    }

    INLINE real widen(typename F::element bits) {
        if constexpr (F::TENSOR_CORES)
            return F::BF16 ? widen_bf16(bits) : widen_f16(bits);
        else
            return bits;
    }

    template <int SLICES, int NEAREST = 1> INLINE real sum_of(real value) {
#pragma unroll
        for (int apart = NEAREST; apart < SLICES; apart *= 2) value += from_slice(value, apart);
        return value;
    }

    /* Turns a row's scores into weights, and brings what came before to their scale. */
    template <typename Engine> __device__ void weigh(int row, real (&scores)[Engine::OWN_KEYS], bool first) {
        real highest = peak[row];
        EACH (i, Engine::OWN_KEYS) highest = larger(highest, scores[i]);
#pragma unroll
        for (int apart = 1; apart < Engine::KEY_SHARERS; apart *= 2)
            highest = larger(highest, from_slice(highest, apart));
        if (!first) {
            const real fading = weight(peak[row], highest);
            total[row] *= fading;
            EACH (run, RUNS)
                EACH (lane, RUN)
                    sums[row][run][lane] = Engine::CAREFUL && fading == 0 ? 0 : sums[row][run][lane] * fading;
        }
        peak[row] = highest;
        EACH (i, Engine::OWN_KEYS) total[row] += scores[i] = weight(scores[i], highest);
    }
};

/* Every slice has all the turn's keys. A careful engine skips the values whose weight is zero. */
template <typename F, int TURN_KEYS, bool IS_CAREFUL> struct scalar_engine {
    typedef softmax_rows<F> rows;
    typedef typename F::real real;
    enum {
        CAREFUL = IS_CAREFUL,
        OWN_KEYS = TURN_KEYS,
        KEY_SHARERS = 1,
        KEY_FETCHES = TURN_KEYS,
        PIECES_IN_RUN = rows::RUN / F::WIDTH_LANES,
        VALUE_PIECES = rows::RUNS * PIECES_IN_RUN,
    };

    INLINE int key_in(int slot) { return slot; }
    INLINE int key_slot(int fetch) { return fetch; }
    INLINE int value_slot(int fetch) { return fetch; }
    INLINE int value_piece(int i) {
        return (i / PIECES_IN_RUN * F::SLICES + rows::slice()) * PIECES_IN_RUN + i % PIECES_IN_RUN;
    }

    template <typename Keys>
    INLINE void score(const rows &own, real (&scores)[rows::HELD_ROWS][OWN_KEYS], const Keys &keys) {
        EACH (piece, rows::DEPTH_PIECES)
            EACH (i, OWN_KEYS) {
                const auto key = keys(i, piece);
                EACH (lane, F::DEPTH_LANES)
                    EACH (row, F::OWN_ROWS)
                        scores[row][i] = multiply_add(rows::widen(own.query[row][piece][lane]),
                                                      rows::widen(key[lane]), scores[row][i]);
            }
    }

    INLINE real whole_score(real part) { return rows::template sum_of<F::SLICES>(part); }

    template <typename Values>
    INLINE void mix(rows &own, const real (&weights)[rows::HELD_ROWS][OWN_KEYS], const Values &values) {
        EACH (i, OWN_KEYS)
            EACH (piece, VALUE_PIECES) {
                const auto value = values(i, piece);
                EACH (lane, F::WIDTH_LANES)
                    EACH (row, F::OWN_ROWS) {
                        real &sum = own.sums[row][piece / PIECES_IN_RUN]
                                            [piece % PIECES_IN_RUN * F::WIDTH_LANES + lane];
                        if (!CAREFUL || weights[row][i] != 0)
                            sum = multiply_add(weights[row][i], rows::widen(value[lane]), sum);
                    }
            }
    }
};

/* The slices each weigh their own keys, rather than all weighing all. Each fetches the keys in an order that
 * starts with its own, so that they exchange registers that have the same numbers. */
template <typename F> struct sharing_engine : scalar_engine<F, F::TURN_KEYS, false> {
    typedef scalar_engine<F, F::TURN_KEYS, false> alone;
    typedef softmax_rows<F> rows;
    typedef typename F::real real;
    enum { KEY_SHARERS = F::KEY_SHARERS, OWN_KEYS = F::TURN_KEYS / KEY_SHARERS };

    INLINE int key_slot(int fetch) { return fetch ^ rows::slice() % KEY_SHARERS * OWN_KEYS; }
    INLINE int value_slot(int fetch) { return key_slot(fetch); }

    template <typename Keys>
    INLINE void score(const rows &own, real (&scores)[F::OWN_ROWS][OWN_KEYS], const Keys &keys) {
        real parts[F::OWN_ROWS][F::TURN_KEYS] = {};
        alone::score(own, parts, keys);
        EACH (row, F::OWN_ROWS) {
#pragma unroll
            for (int flip = KEY_SHARERS / 2; flip; flip /= 2)
                EACH (i, F::TURN_KEYS / 2)
                    if (i < flip * OWN_KEYS)
                        parts[row][i] += rows::from_slice(parts[row][i + flip * OWN_KEYS], flip);
            EACH (i, OWN_KEYS) scores[row][i] = parts[row][i];
        }
    }

    INLINE real whole_score(real part) { return rows::template sum_of<F::SLICES, KEY_SHARERS>(part); }

    template <typename Values>
    INLINE void mix(rows &own, const real (&weights)[F::OWN_ROWS][OWN_KEYS], const Values &values) {
        real all[F::OWN_ROWS][F::TURN_KEYS];
        EACH (i, F::TURN_KEYS)
            EACH (row, F::OWN_ROWS)
                all[row][i] = i < OWN_KEYS ? weights[row][i % OWN_KEYS]
                                           : rows::from_slice(weights[row][i % OWN_KEYS], i / OWN_KEYS);
        alone::mix(own, all, values);
    }
};

/* A warp has eight lines of four slices. The order of the depth, of the keys and of the columns within an
 * mma is free, and is chosen so that operands come from wide loads with no exchange between threads. */
template <typename F> struct tensor_engine {
    typedef softmax_rows<F> rows;
    enum {
        CAREFUL = false,
        OWN_KEYS = F::TURN_KEYS / 4,
        KEY_SHARERS = 4,
        KEY_FETCHES = F::TURN_KEYS / 8,
        VALUE_PIECES = rows::RUNS,
        PAIRS = rows::HELD_ROWS / 2,
        SECOND = F::OWN_ROWS > 1, /* a lone row's partner has results that go unused */
    };

    INLINE int key_in(int slot) { return (slot >> 1 & 3) * OWN_KEYS + (slot >> 3) * 2 + (slot & 1); }
    INLINE int key_slot(int fetch) { return fetch * 8 + thread_digit<4, 8>(); }
    INLINE int value_slot(int fetch) { return fetch / 2 * 8 + thread_digit<1, 4>() * 2 + fetch % 2; }
    INLINE int value_piece(int i) { return i * 8 + thread_digit<4, 8>(); }

    /* Adds to entries `left` and `right` of two rows. */
    INLINE void multiply(f32 *upper, f32 *lower, int left, int right, const u32 (&a)[4], const u32 (&b)[2]) {
        f32 sums[4] = {upper[left], upper[right], lower[left], lower[right]};
        mma<F::BF16 != 0>(sums, a, b);
        upper[left] = sums[0], upper[right] = sums[1];
        lower[left] = sums[2], lower[right] = sums[3];
    }

    template <typename Keys>
    INLINE void score(const rows &own, f32 (&scores)[rows::HELD_ROWS][OWN_KEYS], const Keys &keys) {
        EACH (piece, rows::DEPTH_PIECES) {
            typename rows::depth_piece key[KEY_FETCHES];
            EACH (i, KEY_FETCHES) key[i] = keys(i, piece);
            EACH (half, F::DEPTH_LANES / 4)
                EACH (i, KEY_FETCHES)
                    EACH (pair, PAIRS) {
                        const u32 *upper = own.query[2 * pair][piece].words + 2 * half,
                                  *lower = own.query[2 * pair + SECOND][piece].words + 2 * half;
                        multiply(scores[2 * pair], scores[2 * pair + 1], 2 * i, 2 * i + 1,
                                 {upper[0], SECOND ? lower[0] : 0, upper[1], SECOND ? lower[1] : 0},
                                 {key[i].words[2 * half], key[i].words[2 * half + 1]});
                    }
        }
    }

    INLINE f32 whole_score(f32 score) { return score; }

    INLINE u32 paired(const f32 *weights) {
        return F::BF16 ? pair_of_bf16(weights[0], weights[1]) : pair_of_f16(weights[0], weights[1]);
    }

    /* One column of two keys. */
    INLINE u32 column_of(const typename rows::width_piece *two, int lane) {
        return __byte_perm(two[0].words[lane / 2], two[1].words[lane / 2], lane % 2 ? 0x7632 : 0x5410);
    }

    template <typename Values>
    INLINE void mix(rows &own, const f32 (&weights)[rows::HELD_ROWS][OWN_KEYS], const Values &values) {
        EACH (four, OWN_KEYS / 4) {
            u32 a[PAIRS][4] = {};
            EACH (row, F::OWN_ROWS)
                EACH (half, 2) a[row / 2][row % 2 + 2 * half] = paired(weights[row] + 4 * four + 2 * half);
            EACH (run, VALUE_PIECES) {
                typename rows::width_piece value[4];
                EACH (i, 4) value[i] = values(4 * four + i, run);
                EACH (lane, F::WIDTH_LANES)
                    EACH (pair, PAIRS)
                        multiply(own.sums[2 * pair][run], own.sums[2 * pair + 1][run], lane,
                                 F::WIDTH_LANES + lane, a[pair],
                                 {column_of(value, lane), column_of(value + 2, lane)});
            }
        }
    }
};

/* The form's own. attention_group.cuh has the one for groups. */
template <typename F, bool TENSOR_CORES = F::TENSOR_CORES != 0, bool SHARES_KEYS = (F::KEY_SHARERS > 1),
          bool IN_GROUPS = F::GROUPS != 0>
struct fast_engine : tensor_engine<F> {};
template <typename F> struct fast_engine<F, false, false, false> : scalar_engine<F, F::TURN_KEYS, false> {};
template <typename F> struct fast_engine<F, false, true, false> : sharing_engine<F> {};
