#include "base/hash.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct wf_table_entry {
    uint64_t hash;
    const void *key;
    size_t bytes;
    void *value;
};

uint64_t wf_hash(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}

wf_digest wf_digest_of(const void *data, size_t bytes) {
    XXH128_hash_t hash = XXH3_128bits(data, bytes);
    return (wf_digest){hash.low64, hash.high64};
}

/* The key's entry, or the empty one where it belongs. */
static struct wf_table_entry *probe(const wf_table *table, uint64_t hash, const void *key, size_t bytes) {
    for (size_t at = hash;; at++) {
        struct wf_table_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->bytes == bytes && !memcmp(entry->key, key, bytes)) return entry;
    }
}

static bool grow(wf_arena *arena, wf_table *table) {
    wf_table larger = {.count = table->count, .capacity = table->capacity ? 4 * table->capacity : 16};
    larger.entries = WF_NEW(arena, struct wf_table_entry, larger.capacity);
    if (!larger.entries) return false;
    for (size_t i = 0; i < table->capacity; i++) {
        const struct wf_table_entry *entry = &table->entries[i];
        if (entry->key) *probe(&larger, entry->hash, entry->key, entry->bytes) = *entry;
    }
    *table = larger;
    return true;
}

void *wf_table_get(const wf_table *table, const void *key, size_t bytes) {
    return table->count ? probe(table, wf_hash(key, bytes, 0), key, bytes)->value : NULL;
}

void **wf_table_slot(wf_arena *arena, wf_table *table, const void *key, size_t bytes) {
    if (3 * table->count >= 2 * table->capacity && !grow(arena, table)) return NULL;
    uint64_t hash = wf_hash(key, bytes, 0);
    struct wf_table_entry *entry = probe(table, hash, key, bytes);
    if (!entry->key) {
        const void *copy = wf_arena_copy(arena, key, bytes);
        if (!copy) return NULL;
        *entry = (struct wf_table_entry){hash, copy, bytes, NULL};
        table->count++;
    }
    return &entry->value;
}
