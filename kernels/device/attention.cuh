/* Attention: a block's sweep over the keys.
 *
 * Generated code supplies the holes, for rows and keys that are in range:
 *   query(row, piece), key(key, piece), value(key, piece)  a pack, with zeros past the vector's end
 *   key_at(key, vector), value_at(key, vector)             the address of 16 bytes, or absent
 *   mask(row, run), one_mask(row, key)                     for a thread's keys and for one, or absent
 *   finish(row, piece, results)                            the epilogue, which guards itself
 * Rows and keys out of range are replaced by the last that is in range, so that loads need no branches,
 * and their results are dropped. */

#ifdef __CUDACC_RTC__
/* Copies 16 bytes to shared memory, or zeros if they are not real. */
INLINE void start_copy(void *to, const void *from, bool real) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((u32)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(real ? 16 : 0)
                 : "memory");
}

INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

struct absent {};
template <typename Hole> constexpr bool is_present = true;
template <> constexpr bool is_present<absent> = false;

INLINE int at_most(int value, int limit) { return value < limit ? value : limit; }
INLINE int within(i64 value, int low, int high) {
    return value < low ? low : value > high ? high : (int)value;
}

template <int LANES, typename T> INLINE pack<T, LANES> piece_at(const T *address) {
    const auto whole = *(const aligned<pack<T, LANES>, 1> *)address;
    return whole.at[0];
}

template <typename F> struct attention {
    typedef typename F::element element;
    typedef typename F::real real;
    typedef softmax_rows<F> rows;
    typedef fast_engine<F> fast;
    typedef partial_results<F> partial;
    enum {
        TILE = F::SPLITS * F::TURNS * F::TURN_KEYS,
        TRIPS = (F::KEYS - 1) / (TILE * F::SHARES) + 1,
        STAGE = TILE * (F::KEY_PITCH + F::VALUE_PITCH),
        VECTOR = 16 / sizeof(element),
    };

    const int first_row, share, first_column;
    int offset, length;
    rows own;
    int seen[F::OWN_ROWS]; /* how many keys each row sees */

    /* Whether a key that is read may be hidden from a row. */
    template <typename Mask>
    static constexpr bool HIDES = is_present<Mask> || (F::CAUSAL && F::ROWS > F::GROUP);

    INLINE int split_of(u32 thread) { return thread / (F::SLICES * F::LINES) % F::SPLITS; }
    INLINE int row_in_block(u32 thread, int row) {
        const u32 line = thread / (F::SLICES * rows::STRIDE) * rows::STRIDE + thread % rows::STRIDE;
        return line % F::LINES * F::OWN_ROWS + row;
    }
    INLINE int depth_piece(int part, int i) {
        return (part * rows::DEPTH_PIECES + i) * F::SLICES + rows::slice();
    }

    __device__ int row_of(u32 thread, int row) const {
        return at_most(first_row + row_in_block(thread, row), F::ROWS - 1);
    }

    __device__ int keys_seen(u32 thread, int row) const {
        return F::CAUSAL ? at_most(offset + (int)((u32)row_of(thread, row) / F::GROUP) + 1, length) : length;
    }

    __device__ int tile_start(int trip) const { return (trip * F::SHARES + share) * TILE; }

    /* Where in a tile one of a thread's turns starts. */
    INLINE int turn_slot(u32 thread, int turn) {
        return (turn * F::SPLITS + split_of(thread)) * F::TURN_KEYS;
    }

    /* The same among all keys, for turns that count on across tiles. */
    __device__ int turn_start(u32 thread, u32 turn) const {
        return tile_start(turn / F::TURNS) + turn_slot(thread, turn % F::TURNS);
    }

    /* Visits a tile's pieces, spread over the block. */
    template <int PIECES, typename Visit> INLINE void each_piece(const Visit &visit) {
        EACH (round, (TILE * PIECES - 1) / F::THREADS + 1) {
            const u32 item = round * F::THREADS + thread_digit<1, F::THREADS>();
            if (TILE * PIECES % F::THREADS == 0 || item < TILE * PIECES) visit(item / PIECES, item % PIECES);
        }
    }

    /* Starts the first tile of a cache on its way from memory. That is harmless while it is being written. */
    template <int COLUMNS, typename At> __device__ void prefetch(const At &at, int first, int extent) const {
        each_piece<(COLUMNS - 1) / (8 * VECTOR) + 1>([&](int key, int line) {
            if (first + line * 8 * VECTOR < extent)
                fetch_to_l2(at(at_most(tile_start(0) + key, F::KEYS - 1), line * 8));
        });
    }

    template <typename Query> __device__ void load_queries(const Query &query, int part) {
        EACH (row, F::OWN_ROWS)
            EACH (i, rows::DEPTH_PIECES)
                own.query[row][i] = query(row_of(threadIdx.x, row), depth_piece(part, i));
    }

    /* The mask for an engine's keys from `key` on. */
    template <typename Engine, typename Mask> __device__ auto load_mask(const Mask &mask, int key) const {
        several<several<typename F::mask_element, Engine::OWN_KEYS>, F::OWN_ROWS> masks = {};
        if constexpr (is_present<Mask>) {
            EACH (row, F::OWN_ROWS)
                masks.at[row] = mask(row_of(threadIdx.x, row), (u32)key / Engine::OWN_KEYS);
        }
        return masks;
    }

    /* `score` adds the products of queries and keys to its argument. */
    template <typename Engine, typename Mask, typename Score, typename Values>
    __device__ void take_turn(int start, const Mask &mask, const Score &score, const Values &values) {
        const int key = start + rows::slice() % Engine::KEY_SHARERS * Engine::OWN_KEYS;
        const auto masks = load_mask<Engine>(mask, key);
        const real hidden = -u32_as_f32(0x7f800000);
        real scores[rows::HELD_ROWS][Engine::OWN_KEYS] = {};
        /* Without this the assembler saves registers by issuing some loads only after others have arrived. */
        if (!F::STAGED) keep_order();
        score(scores);
        EACH (row, F::OWN_ROWS)
            EACH (i, Engine::OWN_KEYS) {
                const real whole = Engine::whole_score(scores[row][i]), masking = masks.at[row].at[i];
                scores[row][i] = F::ADDS_MASK                       ? multiply_add(whole, F::scale(), masking)
                                 : is_present<Mask> && masking == 0 ? hidden
                                                                    : whole * F::scale();
            }
        /* The first row sees the fewest keys. */
        if (key + Engine::OWN_KEYS > seen[0]) {
            EACH (row, F::OWN_ROWS)
                EACH (i, Engine::OWN_KEYS)
                    if (i >= seen[row] - key) scores[row][i] = hidden;
        }
        EACH (row, F::OWN_ROWS)
            own.template weigh<Engine>(row, scores[row], TRIPS * F::TURNS == 1 && !Engine::CAREFUL);
        Engine::mix(own, scores, values);
    }

    /* A turn whose loads go straight to registers, all in flight at once. */
    template <typename Engine, typename Query, typename Key, typename Value, typename Mask>
    __device__ void take_direct_turn(int start, int end, const Query &query, const Key &key,
                                     const Value &value, const Mask &mask) {
        const auto key_in = [&](int slot) { return at_most(start + Engine::key_in(slot), end - 1); };
        typename rows::depth_piece keys[Engine::KEY_FETCHES][rows::DEPTH_PIECES];
        typename rows::width_piece values[Engine::OWN_KEYS][Engine::VALUE_PIECES];
        const auto load_keys = [&](int part) {
            if (F::DEPTH_PARTS > 1) load_queries(query, part);
            EACH (i, Engine::KEY_FETCHES)
                EACH (piece, rows::DEPTH_PIECES)
                    keys[i][piece] = key(key_in(Engine::key_slot(i)), depth_piece(part, piece));
        };
        if (F::DEPTH_PARTS == 1) load_keys(0);
        EACH (i, Engine::OWN_KEYS)
            EACH (piece, Engine::VALUE_PIECES)
                values[i][piece] = value(key_in(Engine::value_slot(i)), Engine::value_piece(piece));

        const auto score = [&](real(&scores)[rows::HELD_ROWS][Engine::OWN_KEYS]) {
#pragma unroll 1
            for (int part = 0; part < F::DEPTH_PARTS; part++) {
                if (F::DEPTH_PARTS > 1) load_keys(part);
                Engine::score(own, scores, [&](int i, int piece) { return keys[i][piece]; });
            }
            /* The copies of the last value have no weight, which would make a NaN of an infinity. */
            if constexpr (!HIDES<Mask>) {
                if (start + F::TURN_KEYS <= end) return;
                EACH (i, Engine::OWN_KEYS)
                    EACH (piece, Engine::VALUE_PIECES)
                        if (start + Engine::key_in(Engine::value_slot(i)) >= end) values[i][piece] = {};
            }
        };
        take_turn<Engine>(start, mask, score, [&](int i, int piece) { return values[i][piece]; });
    }

    template <int PITCH> INLINE int place(int slot, int column) {
        if constexpr (F::GROUPS > 0)
            return fast::place(slot, column);
        else
            return slot * PITCH + column;
    }

    /* Starts to bring a tile of keys or of values to shared memory. `extent` columns are real, and
     * there are zeros from `end` on. */
    template <int COLUMNS, int LANES, int PITCH, typename Hole, typename At>
    INLINE void stage(element *to, int start, int end, int extent, const Hole &hole, const At &at) {
        const auto key_in = [&](u32 slot) {
            return start + (int)(slot / F::TURN_KEYS * F::TURN_KEYS) + fast::key_in(slot % F::TURN_KEYS);
        };
        if constexpr (is_present<At>) {
            each_piece<COLUMNS / VECTOR>([&](int slot, int vector) {
                const bool real = vector * VECTOR < extent;
                start_copy(to + place<PITCH>(slot, vector * VECTOR),
                           at(at_most(key_in(slot), end - 1), real ? vector : 0), real && key_in(slot) < end);
            });
        } else {
            each_piece<COLUMNS / LANES>([&](int slot, int piece) {
                auto loaded = hole(at_most(key_in(slot), end - 1), piece);
                if (key_in(slot) >= end) loaded = {};
                store<LANES * sizeof(element)>(to + place<PITCH>(slot, piece * LANES), loaded);
            });
        }
    }

    /* Each fetch is at a constant distance from the thread's first. */
    template <typename Mask>
    __device__ void take_staged_turn(const element *stage, int start, int slot, const Mask &mask) {
        const auto key_place = [&](int i, int piece) {
            return fast::key_slot(i) * F::KEY_PITCH + depth_piece(0, piece) * F::DEPTH_LANES;
        };
        const auto value_place = [&](int i, int piece) {
            return fast::value_slot(i) * F::VALUE_PITCH + fast::value_piece(piece) * F::WIDTH_LANES;
        };
        const element *keys = stage + slot * F::KEY_PITCH + key_place(0, 0),
                      *values = stage + TILE * F::KEY_PITCH + slot * F::VALUE_PITCH + value_place(0, 0);
        const auto score = [&](real(&scores)[rows::HELD_ROWS][fast::OWN_KEYS]) {
            fast::score(own, scores, [&](int i, int piece) {
                return piece_at<F::DEPTH_LANES>(keys + (key_place(i, piece) - key_place(0, 0)));
            });
        };
        take_turn<fast>(start + slot, mask, score, [&](int i, int piece) {
            return piece_at<F::WIDTH_LANES>(values + (value_place(i, piece) - value_place(0, 0)));
        });
    }

    /* Each tile arrives in one of two stages while the last is used. A group's queries follow the stages. */
    template <typename Key, typename Value, typename KeyAt, typename ValueAt, typename Mask>
    __device__ void sweep_staged(element *stages, const Key &key, const Value &value, const KeyAt &key_at,
                                 const ValueAt &value_at, const Mask &mask) {
        const int end = keys_seen(F::THREADS - 1, F::OWN_ROWS - 1),
                  own_end = keys_seen(threadIdx.x | (F::GROUPS ? 127 : 31), F::OWN_ROWS - 1);
        const auto fetch = [&](int trip) {
            const int start = tile_start(trip);
            if (start >= end) return;
            element *to = stages + (trip & 1) * STAGE;
            stage<F::DEPTH_PART, F::DEPTH_LANES, F::KEY_PITCH>(to, start, end, F::DEPTH, key, key_at);
            stage<F::WIDTH_PART, F::WIDTH_LANES, F::VALUE_PITCH>(to + TILE * F::KEY_PITCH, start, end,
                                                                 F::WIDTH - first_column, value, value_at);
        };
        const element *queries = nullptr;
        if constexpr (F::GROUPS > 0) {
            fetch(0);
            queries = fast::stage_queries(own, stages + 2 * STAGE);
        }
#pragma unroll 1
        for (int trip = F::GROUPS ? 0 : -1; trip < TRIPS && (trip < 0 || tile_start(trip) < end); trip++) {
            if (trip >= 0) {
                await_copies();
                if constexpr (F::GROUPS > 0) fast::publish();
                __syncthreads();
            }
            fetch(trip + 1);
            if (trip < 0) continue;
            const element *stage = stages + (trip & 1) * STAGE;
#pragma unroll 1
            for (int turn = 0; turn < F::TURNS; turn++) {
                if (tile_start(trip) + turn_slot(threadIdx.x & ~31, turn) >= own_end) break;
                if constexpr (F::GROUPS > 0)
                    take_turn<fast>(
                        tile_start(trip), mask,
                        [&](real(&scores)[2][fast::OWN_KEYS]) { fast::score(scores, queries, stage); },
                        stage + TILE * F::KEY_PITCH);
                else
                    take_staged_turn(stage, tile_start(trip), turn_slot(threadIdx.x, turn), mask);
            }
        }
    }

    /* Whether the warp has a NaN that its scores do not explain. */
    __device__ bool is_spoilt() const {
        bool spoilt = false;
        EACH (row, F::OWN_ROWS) {
            real sum[2] = {};
            EACH (run, rows::RUNS)
                EACH (lane, rows::RUN) sum[lane % 2] += own.sums[row][run][lane];
            spoilt |= sum[0] + sum[1] != sum[0] + sum[1] && own.total[row] == own.total[row];
        }
        return __ballot_sync(~0u, spoilt);
    }

    template <typename Query, typename Key, typename Value, typename KeyAt, typename ValueAt, typename Mask,
              typename OneMask>
    __device__ void sweep(i64 any_offset, i64 any_length, element *stages, const Query &query, const Key &key,
                          const Value &value, const KeyAt &key_at, const ValueAt &value_at, const Mask &mask,
                          const OneMask &one_mask) {
        if (F::DEPTH_PARTS == 1) load_queries(query, 0);
        offset = within(any_offset, -F::ROWS, F::KEYS);
        length = within(any_length, 0, F::KEYS);
        EACH (row, F::OWN_ROWS) seen[row] = keys_seen(threadIdx.x, row);
        const int end = keys_seen(threadIdx.x | 31, F::OWN_ROWS - 1), leader = threadIdx.x & ~31;

        own.clear();
        if constexpr (F::STAGED) {
            sweep_staged(stages, key, value, key_at, value_at, mask);
        } else {
#pragma unroll 1
            for (int turn = 0; turn < TRIPS && turn_start(leader, turn) < end; turn++)
                take_direct_turn<fast>(turn_start(threadIdx.x, turn), end, query, key, value, mask);
        }
        EACH (row, F::OWN_ROWS) own.total[row] = rows::template sum_of<fast::KEY_SHARERS>(own.total[row]);

        /* A hidden value that is not finite makes a NaN of its zero weight. Checking for that afterwards
         * keeps the usual path short; the warp then starts again, a key at a time. */
        if constexpr (HIDES<Mask>) {
            if (__builtin_expect(!is_spoilt(), 1)) return;
            own.clear();
            if (F::GROUPS) load_queries(query, 0);
#pragma unroll 1
            for (u32 count = 0; turn_start(leader, count / F::TURN_KEYS) < end; count++)
                take_direct_turn<scalar_engine<F, 1, true>>(turn_start(threadIdx.x, count / F::TURN_KEYS) +
                                                                count % F::TURN_KEYS,
                                                            end, query, key, value, one_mask);
        }
    }

    /* Leaves the thread's rows in `records`, which has partial::ROWS for each split. */
    __device__ void post(real *records) const {
        typedef aligned<real, 16 / sizeof(real)> vector;
        const int lanes = 16 / sizeof(real), slice = rows::slice();
        EACH (row, F::OWN_ROWS) {
            const int in_block = row_in_block(threadIdx.x, row);
            if (in_block >= partial::ROWS) continue;
            real *record = records + (split_of(threadIdx.x) * partial::ROWS + in_block) * partial::RECORD;
            EACH (run, rows::RUNS)
                EACH (i, rows::RUN / lanes) {
                    vector sums;
                    EACH (lane, lanes) sums.at[lane] = own.sums[row][run][i * lanes + lane];
                    ((vector *)(record + (run * F::SLICES + slice) * rows::RUN))[i] = sums;
                }
            if (slice == 0)
                *(typename partial::weighting *)(record + F::WIDTH_PART) = {{own.peak[row], own.total[row]}};
        }
    }

    /* For a block whose threads each saw all their rows' keys. */
    template <typename Finish> __device__ void finish_own(const Finish &finish) const {
        EACH (row, F::OWN_ROWS) {
            const auto finish_piece = [&](int piece,
                                          const real(&sums)[F::WIDTH_LANES * (F::TENSOR_CORES ? 2 : 1)]) {
                partial::normalise(first_row + row_in_block(threadIdx.x, row), piece, sums, own.total[row],
                                   finish);
            };
            if constexpr (F::GROUPS > 0)
                fast::each_piece(own, row, finish_piece);
            else
                EACH (run, rows::RUNS) finish_piece(run * F::SLICES + rows::slice(), own.sums[row][run]);
        }
    }

    /* Merges the splits, and gives each piece to use(row in the block, piece, merged). */
    template <typename Use> __device__ void merge_splits(real *records, const Use &use) const {
        post(records);
        __syncthreads();
#pragma unroll 1
        for (u32 item = threadIdx.x; item < partial::ROWS * partial::PIECES; item += F::THREADS) {
            const int row = item / partial::PIECES, piece = item % partial::PIECES;
            partial merged;
            merged.template merge<F::SPLITS, partial::ROWS>(records + row * partial::RECORD, piece);
            use(row, piece, merged);
        }
    }

    template <typename Finish> __device__ void finish_splits(real *records, const Finish &finish) const {
        merge_splits(records, [&](int row, int piece, const partial &merged) {
            partial::normalise(first_row + row, piece, merged.sums.at, merged.of.at[1], finish);
        });
    }

    /* Leaves the block's share where a second kernel will find it. */
    __device__ void leave_share(real *records, real *shares) const {
        merge_splits(records, [&](int row, int piece, const partial &merged) {
            merged.write(shares + (row * F::SHARES + share) * partial::RECORD, piece);
        });
    }

#if __CUDA_ARCH__ >= 900
    /* The cluster's blocks take turns at finishing the rows, unless the first has had all the keys. */
    template <typename Finish>
    __device__ void finish_in_cluster(real *records, real *shares, const Finish &finish) const {
        cluster_await();
        if (keys_seen(F::THREADS - 1, F::OWN_ROWS - 1) <= TILE) {
            if (share == 0) finish_splits(records, finish);
            return;
        }
        merge_splits(records, [&](int row, int piece, const partial &merged) {
            real *record = shares + (row / F::SHARES * F::SHARES + share) * partial::RECORD;
            merged.write(in_cluster_block(record, row % F::SHARES), piece);
        });
        cluster_sync();
        partial::template finish_shares<F::SHARES>(shares, first_row, share, finish);
    }
#endif
};
