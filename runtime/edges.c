/* Finds which launches must follow which, from the bytes that they touch once temporaries are placed.
 *
 * A launch follows the last writer of what it names, the readers since then of what it writes, and the last
 * users of whatever lay before in the bytes of a temporary that it is the first to name. */
#include <stdlib.h>

#include "base/integer.h"
#include "runtime/layout.h"

/* An edge that a path implies is dropped, if it spans at most WINDOW launches. The bound keeps time and
 * memory linear; a longer edge is merely kept. */
enum { WINDOW = 2048, WORDS = WINDOW / 64 };

/* Bit d is set if the launch d + 1 places earlier is an ancestor. */
typedef struct ancestry {
    uint64_t words[WORDS];
} ancestry;

typedef struct history {
    bool named;
    int32_t writer; /* 1 + the last launch to write it, or 0 */
    WF_ARRAY(int32_t) readers;
} history;

typedef struct finder {
    const wf_program *program;
    wf_layout *layout;
    wf_arena *arena, scratch;
    history *histories;        /* by buffer */
    WF_ARRAY(int64_t) starts;  /* of temporaries, sorted: each begins a piece of the arena */
    const history **occupants; /* by piece: the latest temporary to cover its first byte */
    ancestry *ancestries;      /* by launch, modulo WINDOW */
    int32_t *seen_by;          /* by launch: 1 + the latest launch that has it among `needed` */
    WF_ARRAY(int32_t) needed;  /* by the launch in hand */
} finder;

static int ascending(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int descending(const void *left, const void *right) {
    return *(const int32_t *)right - *(const int32_t *)left;
}

/* Two spans meet only if one holds the other's first byte. So that this is seen whichever came first, the
 * arena is cut at every first byte, and each temporary occupies all the pieces that begin inside it. */
static void cut_arena(finder *self) {
    for (int32_t buffer = 0; buffer < self->program->buffers.count; buffer++)
        if (self->layout->offsets[buffer] >= 0)
            WF_PUSH(&self->scratch, self->starts, self->layout->offsets[buffer]);
    if (!self->starts.count) return;
    int64_t *starts = self->starts.items;
    qsort(starts, (size_t)self->starts.count, sizeof *starts, ascending);
    int32_t distinct = 1;
    WF_EACH (start, self->starts)
        if (*start != starts[distinct - 1]) starts[distinct++] = *start;
    self->starts.count = distinct;
    self->occupants = WF_NEW(&self->scratch, const history *, distinct);
}

static void need(finder *self, int32_t launch, int32_t earlier) {
    if (self->seen_by[earlier] == launch + 1) return;
    self->seen_by[earlier] = launch + 1;
    WF_PUSH(&self->scratch, self->needed, earlier);
}

static void need_users(finder *self, int32_t launch, const history *past, bool readers_too) {
    if (past->writer) need(self, launch, past->writer - 1);
    if (readers_too)
        WF_EACH (reader, past->readers) need(self, launch, *reader);
}

static void move_in(finder *self, int32_t launch, int32_t buffer) {
    int64_t offset = self->layout->offsets[buffer];
    int64_t end = offset + wf_buffer_bytes(&self->program->buffers.items[buffer]);
    const int64_t *starts = self->starts.items;
    const int64_t *first = bsearch(&offset, starts, (size_t)self->starts.count, sizeof offset, ascending);
    const history *handled = NULL;
    for (int64_t piece = first - starts; piece < self->starts.count && starts[piece] < end; piece++) {
        const history *occupant = self->occupants[piece];
        if (occupant && occupant != handled) need_users(self, launch, handled = occupant, true);
        self->occupants[piece] = &self->histories[buffer];
    }
}

static void gather_needs(finder *self, int32_t launch) {
    const wf_launch *entry = &self->program->launches.items[launch];
    self->needed.count = 0;
    WF_EACH (argument, entry->arguments) {
        history *past = &self->histories[argument->buffer];
        if (!past->named && self->layout->offsets[argument->buffer] >= 0)
            move_in(self, launch, argument->buffer);
        past->named = true;
        need_users(self, launch, past, argument->written);
    }
    WF_EACH (argument, entry->arguments) {
        history *past = &self->histories[argument->buffer];
        if (self->program->buffers.items[argument->buffer].kind == WF_BUFFER_FAULT) continue;
        if (argument->written) {
            past->writer = launch + 1;
            past->readers.count = 0;
        } else {
            WF_PUSH(&self->scratch, past->readers, launch);
        }
    }
}

/* Adds a parent that lies `distance` launches back, and its own ancestors. */
static void inherit(ancestry *child, const ancestry *parent, int32_t distance) {
    child->words[(distance - 1) / 64] |= UINT64_C(1) << (distance - 1) % 64;
    int32_t words = distance / 64, bits = distance % 64;
    for (int32_t word = words; word < WORDS; word++) {
        child->words[word] |= parent->words[word - words] << bits;
        if (bits && word > words) child->words[word] |= parent->words[word - words - 1] >> (64 - bits);
    }
}

static void keep_direct_needs(finder *self, int32_t launch) {
    ancestry ancestors = {0};
    if (self->needed.count)
        qsort(self->needed.items, (size_t)self->needed.count, sizeof(int32_t), descending);
    WF_EACH (earlier, self->needed) {
        int32_t distance = launch - *earlier;
        if (distance <= WINDOW) {
            if (ancestors.words[(distance - 1) / 64] >> (distance - 1) % 64 & 1) continue;
            inherit(&ancestors, &self->ancestries[*earlier % WINDOW], distance);
        }
        if (!WF_PUSH(self->arena, self->layout->after[launch], *earlier))
            wf_arena_throw(&self->scratch, WF_ERROR_MEMORY);
    }
    self->ancestries[launch % WINDOW] = ancestors;
}

static void find(void *context) {
    finder *self = context;
    int32_t launches = self->program->launches.count;
    self->histories = WF_NEW(&self->scratch, history, self->program->buffers.count);
    self->ancestries = WF_NEW(&self->scratch, ancestry, wf_least(launches, WINDOW));
    self->seen_by = WF_NEW(&self->scratch, int32_t, launches);
    cut_arena(self);
    for (int32_t launch = 0; launch < launches; launch++) {
        gather_needs(self, launch);
        keep_direct_needs(self, launch);
    }
}

wf_status wf_layout_find_edges(const wf_program *program, wf_arena *arena, wf_layout *layout) {
    finder self = {.program = program, .layout = layout, .arena = arena};
    wf_status status = wf_arena_try(&self.scratch, find, &self);
    wf_arena_free(&self.scratch);
    return status;
}
