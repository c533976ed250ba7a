/* Tallies: tables in shared memory that combine updates by integer atomics, whose order cannot matter.
 * Each starts as zeros, with a plane of CELLS words for each word of a cell. */

template <typename T, int CELLS> struct integer_tally {
    u32 *words;

    /* Shared memory adds only 32 bits at a time natively, so a wider sum carries by itself. */
    __device__ void add(int cell, T value) const {
        const u32 low = (u32)value, before = atomicAdd(words + cell, low);
        if constexpr (sizeof(T) == 8) {
            const u32 high = (u32)((u64)value >> 32) + (before + low < low);
            if (high) atomicAdd(words + CELLS + cell, high);
        }
    }

    __device__ T total(int cell) const {
        return (T)(words[cell] | (sizeof(T) == 8 ? (u64)words[CELLS + cell] << 32 : 0));
    }
    __device__ bool touched(int cell) const { return total(cell) != 0; }
};

/* Floats are summed in fixed point. Every update is first announced, which finds its cell's largest
 * exponent. After a barrier it is added as LIMBS digits below that exponent, each in a word with enough
 * room above DIGIT_BITS never to carry. */
template <typename T, typename U, int CELLS, int DIGIT_BITS, int LIMBS> struct float_tally {
    enum {
        SIGN = 8 * sizeof(T) - 1,
        FRACTION = sizeof(T) == 4 ? 23 : 52,
        NOT_FINITE = (1 << (SIGN - FRACTION)) - 1,
        POINT = DIGIT_BITS * LIMBS - 1,
    };
    u32 *words;

    INLINE U bits_of(T value) {
        U bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    INLINE int exponent_of(U bits) {
        const int field = bits >> FRACTION & NOT_FINITE;
        return field ? field : 1;
    }
    __device__ u32 *limb(int cell, int i) const { return words + (i + 1) * CELLS + cell; }

    /* A cell's first word is 0 if it has no updates, 1 if all are -0, and else 1 more than the exponent. */
    __device__ void announce(int cell, T value) const {
        const U bits = bits_of(value);
        atomicMax(words + cell, bits == (U)1 << SIGN ? 1u : (u32)exponent_of(bits) + 1);
    }

    __device__ void add(int cell, T value) const {
        const U bits = bits_of(value), one = (U)1 << FRACTION;
        const int top = (int)words[cell] - 1;
        if (top == NOT_FINITE) {
            /* Two limbs then count the infinities of each sign, and a NaN counts as both. */
            if (exponent_of(bits) != NOT_FINITE) return;
            if (!(value < 0)) atomicAdd(limb(cell, 0), 1u);
            if (!(value > 0)) atomicAdd(limb(cell, 1), 1u);
            return;
        }
        const U significand = (bits & (one - 1)) | (bits << 1 >= 2 * one ? one : 0);
        EACH (i, LIMBS) {
            const int up = POINT - FRACTION - (top - exponent_of(bits)) - i * DIGIT_BITS;
            const u32 moved = up >= 0           ? shift_left_u32((u32)significand, up)
                              : -up <= FRACTION ? (u32)(significand >> -up)
                                                : 0;
            const u32 digit = moved & ((1u << DIGIT_BITS) - 1);
            if (digit) atomicAdd(limb(cell, i), bits >> SIGN ? 0 - digit : digit);
        }
    }

    __device__ T total(int cell) const {
        const int top = (int)words[cell] - 1;
        const T infinity = u32_as_f32(0x7f800000);
        if (top == NOT_FINITE) return (*limb(cell, 0) ? infinity : 0) - (*limb(cell, 1) ? infinity : 0);
        f64 sum = 0;
        EACH (i, LIMBS) sum = sum * (1u << DIGIT_BITS) + (i32)*limb(cell, LIMBS - 1 - i);
        const int scale = top - NOT_FINITE / 2 - POINT;
        if (top <= 0) return -0.0f;
        return (T)(sizeof(T) == 4 ? sum * u64_as_f64((u64)(scale + 1023) << 52) : ldexp(sum, scale));
    }
    __device__ bool touched(int cell) const { return words[cell]; }
};

/* Sums each run of equal positions in a thread's piece of a sorted list, into the run's last entry. All other
 * positions become -1. Unless the piece is the WHOLE list, so do those of the first and the last run, which
 * may go on in other pieces: their sums go to `ends`, in which a run that is both counts once. */
template <bool WHOLE, typename P, typename T, int COUNT, int LANES, typename F>
INLINE void sum_runs(P (&positions)[COUNT], T (&sums)[COUNT][LANES], T (&ends)[2][LANES], F add) {
    const P first = positions[0], last = positions[COUNT - 1];
    EACH (lane, LANES) {
        ends[0][lane] = sums[0][lane];
        EACH (i, COUNT - 1) {
            if (positions[i + 1] == positions[i]) sums[i + 1][lane] = add(sums[i][lane], sums[i + 1][lane]);
            if (positions[i + 1] == first) ends[0][lane] = sums[i + 1][lane];
        }
        ends[1][lane] = last == first ? (T)-0.0f : sums[COUNT - 1][lane];
    }
    EACH (i, COUNT) {
        const bool goes_on = i + 1 < COUNT ? positions[i] == positions[(i + 1) % COUNT] : !WHOLE;
        if (goes_on || (!WHOLE && positions[i] == first)) positions[i] = -1;
    }
}
