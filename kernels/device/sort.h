/* Stable sorting on a CPU, of keys with their positions. */

typedef struct sorter {
    u64 *keys, *spare_keys;
    u32 *positions, *spare_positions;
    i64 count;
    u64 highest; /* that a key can be and still be wanted */
} sorter;

/* Each array has two halves of `room` entries: the one in use, and a spare. */
INLINE sorter new_sorter(u64 *keys, u32 *positions, i64 room) {
    return (sorter){keys, keys + room, positions, positions + room, 0, ~0ull};
}

INLINE void use_spare(sorter *s) {
    *s = (sorter){s->spare_keys, s->keys, s->spare_positions, s->positions, s->count, s->highest};
}

/* Quadratic, but in vector instructions and with no branch to mispredict. Keys that leave room carry
 * their own tie-breaker. */
INLINE void sort_by_ranks(sorter *s, int bits) {
    const int count = (int)s->count;
    const u64 *keys = s->keys;
    i64 ranks[64], marked[64];
    EACH (i, count) ranks[i] = 0, marked[i] = (i64)(bits < 57 ? keys[i] << 6 | (u64)i : keys[i] ^ 1ull << 63);
    for (int other = 0; other < count; other++)
        EACH (i, count)
            ranks[i] +=
                (marked[other] < marked[i]) | ((bits >= 57) & (marked[other] == marked[i]) & (other < i));
    for (int i = 0; i < count; i++) {
        s->spare_keys[ranks[i]] = keys[i];
        s->spare_positions[ranks[i]] = s->positions[i];
    }
    use_spare(s);
}

/* A byte at a time from the lowest, but for those in which all keys agree. */
static __attribute__((noinline, unused)) void sort_by_bytes(sorter *s) {
    const i64 count = s->count;
    u64 differing = 0;
    for (i64 i = 0; i < count; i++) differing |= s->keys[i] ^ s->keys[0];
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(u8)(differing >> shift)) continue;
        const sorter from = *s;
        u32 next[257] = {0};
        for (i64 i = 0; i < count; i++) next[(u8)(from.keys[i] >> shift) + 1]++;
        for (int byte = 1; byte < 256; byte++) next[byte] += next[byte - 1];
        for (i64 i = 0; i < count; i++) {
            const u32 to = next[(u8)(from.keys[i] >> shift)]++;
            from.spare_keys[to] = from.keys[i];
            from.spare_positions[to] = from.positions[i];
        }
        use_spare(s);
    }
}

INLINE void sort(sorter *s, int bits) {
    if (s->count <= 64)
        sort_by_ranks(s, bits);
    else
        sort_by_bytes(s);
}

/* Drops all but the first `wanted`. A later key must then be below the last of those to matter. */
INLINE void keep_first(sorter *s, int bits, i64 wanted) {
    sort(s, bits);
    s->count = wanted;
    s->highest = s->keys[wanted - 1] - (s->keys[wanted - 1] > 0);
}

INLINE void offer(sorter *s, u64 key, u32 position) {
    s->keys[s->count] = key;
    s->positions[s->count] = position;
    s->count += key <= s->highest;
}
