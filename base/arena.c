#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_BLOCK = 1 << 12, LARGEST_BLOCK = 1 << 20 };

struct wf_arena_block {
    struct wf_arena_block *previous;
    max_align_t bytes[];
};

static void *out_of_memory(wf_arena *arena) {
    wf_status status = wf_fail_out_of_memory();
    if (arena->escape) wf_arena_throw(arena, status);
    return NULL;
}

static char *add_block(wf_arena *arena, size_t bytes) {
    struct wf_arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block) return out_of_memory(arena);
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->total += bytes;
    return (char *)block->bytes;
}

void *wf_arena_alloc(wf_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) return out_of_memory(arena);
    bytes = ((bytes ? bytes : 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > arena->left) {
        size_t usual = arena->total < LARGEST_BLOCK ? arena->total + SMALLEST_BLOCK : LARGEST_BLOCK;
        if (bytes > usual / 2) return add_block(arena, bytes);
        char *fresh = add_block(arena, usual);
        if (!fresh) return NULL;
        arena->next = fresh;
        arena->left = usual;
    }
    arena->next += bytes;
    arena->left -= bytes;
    return arena->next - bytes;
}

void *wf_arena_copy(wf_arena *arena, const void *data, size_t bytes) {
    void *copy = wf_arena_alloc(arena, bytes, 1);
    if (copy && bytes) memcpy(copy, data, bytes);
    return copy;
}

char *wf_arena_string(wf_arena *arena, const char *string) {
    return wf_arena_copy(arena, string, strlen(string) + 1);
}

void wf_arena_free(wf_arena *arena) {
    for (struct wf_arena_block *block = arena->blocks, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    *arena = (wf_arena){0};
}

wf_status wf_arena_try(wf_arena *arena, void (*work)(void *context), void *context) {
    jmp_buf escape, *outer = arena->escape;
    if (setjmp(escape)) {
        arena->escape = outer;
        return wf_last_status();
    }
    arena->escape = &escape;
    work(context);
    arena->escape = outer;
    return WF_OK;
}

void wf_arena_throw(wf_arena *arena, wf_status status) { longjmp(*arena->escape, status); }

bool wf_array_reserve(wf_arena *arena, void *items, int32_t count, int32_t *capacity, size_t size) {
    if (count < *capacity) return true;
    if (count > INT32_MAX / 2) return out_of_memory(arena);
    int32_t larger = count ? 2 * count : 4;
    void *old, *fresh = wf_arena_alloc(arena, (size_t)larger, size);
    if (!fresh) return false;
    memcpy(&old, items, sizeof old);
    if (count) memcpy(fresh, old, (size_t)count * size);
    memcpy(items, &fresh, sizeof fresh);
    *capacity = larger;
    return true;
}
