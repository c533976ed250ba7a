/* Sorting in shared memory. An item is a key with its position below it, so no two items of a row are equal,
 * and any way of sorting them is stable. */

/* For keys that leave no room for a position. */
struct __align__(16) long_item {
    u64 key, position;
    __device__ bool operator<(const long_item &other) const {
        return (key < other.key) | ((key == other.key) & ((u32)position < (u32)other.position));
    }
};

template <typename T, int POSITION_BITS> struct item_format {
    INLINE T make(u64 key, u32 position) { return (T)key << POSITION_BITS | position; }
    INLINE T padding() { return ~(T)0; }
    INLINE u64 key(T item) { return item >> POSITION_BITS; }
    INLINE i64 position(T item) { return (u32)item & ((1u << POSITION_BITS) - 1); }
};

template <int POSITION_BITS> struct item_format<long_item, POSITION_BITS> {
    INLINE long_item make(u64 key, u32 position) { return {key, position}; }
    INLINE long_item padding() { return {~0ull, ~0u}; }
    INLINE u64 key(long_item item) { return item.key; }
    INLINE i64 position(long_item item) { return (u32)item.position; }
};

/* Where an item lies in a block's cells. The gaps spread strided accesses over the banks. */
INLINE int cell(int item) { return item + (item >> 4); }

/* A bitonic network over runs of 2^RUN_BITS cells. A thread holds the 2^HELD_BITS items whose numbers differ
 * only in a field of bits, and does those bits' stages in registers; then the threads trade items through
 * the cells for the next field. The caller puts a barrier before and after. */
template <typename T, int HELD_BITS, int RUN_BITS> struct network {
    enum { HELD = 1 << HELD_BITS, FIELDS = (RUN_BITS + HELD_BITS - 1) / HELD_BITS };
    T *cells;
    T items[HELD];

    __device__ void sync() {
        if constexpr (RUN_BITS - HELD_BITS > 5)
            __syncthreads();
        else
            __syncwarp();
    }

    __device__ T &own(int shift, int i) {
        const int thread = threadIdx.x, low = thread & ((1 << shift) - 1);
        return cells[cell((thread - low) << HELD_BITS | low) + cell(i << shift)];
    }

    /* Orders each item with the one whose number differs by the mask. */
    __device__ void stage(int mask) {
        EACH (i, HELD) {
            if ((i ^ mask) < i) continue;
            const T a = items[i], b = items[i ^ mask];
            items[i] = b < a ? b : a;
            items[i ^ mask] = b < a ? a : b;
        }
    }

    /* From runs of 2^bits cells that rise and then fall, to sorted ones in registers. */
    __device__ void merge_to_registers(int bits) {
        EACH (field, FIELDS) {
            const int lowest = (FIELDS - 1 - field) * HELD_BITS;
            const int shift = lowest < RUN_BITS - HELD_BITS ? lowest : RUN_BITS - HELD_BITS;
            if (lowest >= bits) continue;
            sync();
            EACH (i, HELD) items[i] = own(shift, i);
            EACH (i, HELD_BITS) {
                const int bit = shift + HELD_BITS - 1 - i;
                if (bit >= lowest && (!lowest || bit < bits)) stage(1 << (bit - shift));
            }
            if (lowest)
                EACH (i, HELD) own(shift, i) = items[i];
        }
    }

    __device__ void merge() {
        merge_to_registers(RUN_BITS);
        EACH (i, HELD) own(0, i) = items[i];
    }

    __device__ void sort() {
        EACH (i, HELD) items[i] = own(0, i);
        EACH (bits, HELD_BITS) {
            stage((2 << bits) - 1);
            EACH (i, HELD_BITS)
                if (i < bits) stage(1 << (bits - 1 - i));
        }
#pragma unroll 1
        for (int bits = HELD_BITS; bits < RUN_BITS; bits++) {
            /* Every other run goes back reversed. */
            const int first = threadIdx.x * HELD, reversed = first >> bits & 1;
            T *to = cells + cell(reversed ? first ^ ((1 << bits) - 1) : first);
            sync();
            EACH (i, HELD) to[reversed ? -i : i] = items[i];
            merge_to_registers(bits + 1);
        }
        EACH (i, HELD) own(0, i) = items[i];
    }
};

/* How many of the first `count` items in the merger of two sorted runs come from the first. A warp calls
 * this together, and probes 32 places at a time. */
template <typename T> INLINE int merge_split(const T *a, int a_count, const T *b, int b_count, int count) {
    int low = count > b_count ? count - b_count : 0, high = count < a_count ? count : a_count;
    while (low < high) {
        const int apart = (high - low + 31) / 32;
        const i64 probe = low + (i64)(threadIdx.x % 32 + 1) * apart - 1;
        low += apart * __popc(__ballot_sync(~0u, probe < high && a[probe] < b[count - 1 - probe]));
        if (high - low >= apart) high = low + apart - 1;
    }
    return low;
}

/* Fills the cells with a tile of the merger of two runs, as one run that rises and then falls. The runs are
 * `count` items in all, of which the first has up to `run`. The tile starts at item `first`. */
template <int THREADS, int HELD, typename T>
INLINE void load_merger(T *cells, int *splits, const T *a, int run, int count, int first, T padding) {
    const int a_count = count < run ? count : run, thread = threadIdx.x;
    const int size = count - first < THREADS * HELD ? count - first : THREADS * HELD;
    const T *b = a + a_count;
    if (thread < 64) {
        const int split = merge_split(a, a_count, b, count - a_count, thread < 32 ? first : first + size);
        if (thread % 32 == 0) splits[thread / 32] = split;
    }
    __syncthreads();
    const int from_a = splits[1] - splits[0], from_b = size - from_a;
    a += splits[0];
    b += first - splits[0];
    T items[HELD];
    EACH (i, HELD) {
        const int rising = i * THREADS + thread, falling = THREADS * HELD - 1 - rising;
        items[i] = padding;
        if (rising < from_a || falling < from_b) items[i] = *(rising < from_a ? a + rising : b + falling);
    }
    EACH (i, HELD) cells[cell(i * THREADS + thread)] = items[i];
}

/* Moves the WANTED least of the cells' 256 * HELD items, at most 128, to the front in order.
 *
 * Among the threads' own minima, the one of rank WANTED is a bound on the wanted items, and usually few
 * others pass it. One warp sorts those that do. */
template <int HELD, int WANTED, typename T> INLINE void select_least(T *cells, u32 *count, T padding) {
    const int thread = threadIdx.x;
    network<T, 3, 8> first_256 = {cells};
    T items[HELD], least = padding;
    EACH (i, HELD) {
        items[i] = cells[cell(i * 256 + thread)];
        if (items[i] < least) least = items[i];
    }
    cells[cell(thread)] = least;
    if (!thread) *count = 0;
    __syncthreads();
    if (thread < 32) first_256.sort();
    __syncthreads();
    const T bound = cells[cell(WANTED - 1)];
    __syncthreads();
    EACH (i, HELD)
        if (!(bound < items[i]) && items[i] < padding) cells[cell(atomicAdd(count, 1u))] = items[i];
    __syncthreads();
    if (thread >= 32) return;

    /* Each round keeps the better half, and takes in the next of those that passed. */
    const int passed = *count;
#pragma unroll 1
    for (int next = 0; !next || next + 128 < passed; next += 128) {
        __syncwarp();
        for (int i = (next ? 128 : 0) + thread; i < 256; i += 32)
            cells[cell(i)] = next + i < passed ? cells[cell(next + i)] : padding;
        __syncwarp();
        first_256.sort();
    }
}
