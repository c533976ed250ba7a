/* Arenas: memory that is handed out piecemeal and freed all at once, and arrays that grow in one.
 *
 * Code that runs under wf_arena_try needs no checks: a failed allocation leaves it at once, and
 * since the arena owns everything, nothing leaks. Elsewhere a failed allocation returns NULL. */
#ifndef WF_BASE_ARENA_H
#define WF_BASE_ARENA_H

#include <setjmp.h>

#include "base/error.h"

/* All zeros is an empty arena. */
typedef struct wf_arena {
    struct wf_arena_block *blocks;
    char *next;
    size_t left, total;
    jmp_buf *escape;
} wf_arena;

/* Zeroed, and aligned for any type. */
void *wf_arena_alloc(wf_arena *arena, size_t count, size_t size);
void *wf_arena_copy(wf_arena *arena, const void *data, size_t bytes);
char *wf_arena_string(wf_arena *arena, const char *string);
void wf_arena_free(wf_arena *arena);

#define WF_NEW(arena, type, count) ((type *)wf_arena_alloc(arena, (size_t)(count), sizeof(type)))

/* Runs `work`, which must hold nothing but this arena's memory across an allocation. */
wf_status wf_arena_try(wf_arena *arena, void (*work)(void *context), void *context);

/* Leaves the innermost wf_arena_try with the thread's last error: wf_arena_throw(a, wf_fail(...)). */
_Noreturn void wf_arena_throw(wf_arena *arena, wf_status status);

/* All zeros is an empty array. Growing moves the items. */
#define WF_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *items;                                                                                         \
        int32_t count, capacity;                                                                             \
    }

/* Makes room for one more item; `items` is the address of the array's pointer. */
bool wf_array_reserve(wf_arena *arena, void *items, int32_t count, int32_t *capacity, size_t size);

/* Appends a value. False when out of memory. */
#define WF_PUSH(arena, array, ...)                                                                           \
    (wf_array_reserve(arena, &(array).items, (array).count, &(array).capacity, sizeof *(array).items)        \
         ? ((array).items[(array).count] = (__VA_ARGS__), (array).count++, true)                             \
         : false)

/* Walks a pointer over the items. The array must not grow meanwhile. */
#define WF_EACH(item, array)                                                                                 \
    for (__typeof__(*(array).items) *item = (array).items; item && item < (array).items + (array).count;     \
         item++)

#define WF_COUNT(fixed_array) ((int)(sizeof(fixed_array) / sizeof *(fixed_array)))

#endif
