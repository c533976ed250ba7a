/* Hashes of bytes, and a table keyed by bytes. */
#ifndef WF_BASE_HASH_H
#define WF_BASE_HASH_H

#include "base/arena.h"

uint64_t wf_hash(const void *data, size_t bytes, uint64_t seed);

/* Wide enough to stand for the data itself, as a cache key does. */
typedef struct wf_digest {
    uint64_t low, high;
} wf_digest;

wf_digest wf_digest_of(const void *data, size_t bytes);

/* All zeros is an empty table. */
typedef struct wf_table {
    struct wf_table_entry *entries;
    size_t count, capacity;
} wf_table;

/* The key's value, or NULL. Padding inside a key counts, so zero it. */
void *wf_table_get(const wf_table *table, const void *key, size_t bytes);

/* Where the key's value is kept, until the table next grows. A new key is copied and starts as NULL. */
void **wf_table_slot(wf_arena *arena, wf_table *table, const void *key, size_t bytes);

#endif
