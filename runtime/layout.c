/* Places temporaries in the arena by one sweep over the launches, giving each the smallest hole that fits.
 * If that wastes much and they are few, placing them in a few other orders is tried too, which is quadratic.
 * Two buffers that one launch names never share bytes. */
#include "runtime/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

/* Sharing bytes can order launches that would run side by side. A GPU does not let it, if everything fits in
 * a corner of its cache. */
enum { UNSHARED_BYTES = 16 << 20 };

enum { MOST_TO_REPACK = 2048, MOST_LAUNCHES_TO_RELATE = 4096, MOST_ORDERS = 8 };

typedef struct span {
    int64_t offset, bytes;
} span;

typedef struct lifetime {
    int32_t buffer, first, last;
    int64_t bytes;
    int64_t offset;      /* while repacking */
    uint64_t *followers; /* a bit for each launch that may take its bytes; NULL for all after `last` */
} lifetime;

typedef struct placer {
    const wf_program *program;
    wf_layout *layout;
    wf_arena *arena, scratch;
    WF_ARRAY(lifetime) lifetimes;
    WF_ARRAY(span) holes; /* by offset, and never adjacent */
} placer;

/* Returns their total size. */
static int64_t find_lifetimes(placer *self) {
    const wf_program *program = self->program;
    int64_t granule = program->target.dialect == WF_DIALECT_CUDA ? 256 : 64, total = 0;
    int32_t *places = WF_NEW(&self->scratch, int32_t, program->buffers.count); /* 1 + index of its lifetime */
    for (int32_t launch = 0; launch < program->launches.count; launch++)
        WF_EACH (argument, program->launches.items[launch].arguments) {
            const wf_buffer *buffer = &program->buffers.items[argument->buffer];
            if (buffer->kind != WF_BUFFER_TEMPORARY) continue;
            if (!places[argument->buffer]) {
                if (buffer->count > (INT64_MAX / 2 - total) / wf_dtype_size(buffer->dtype))
                    wf_arena_throw(&self->scratch,
                                   wf_fail(WF_ERROR_MEMORY, "the plan's values need over 2^62 bytes"));
                int64_t bytes = wf_round_up(wf_most(wf_buffer_bytes(buffer), 1), granule);
                WF_PUSH(&self->scratch, self->lifetimes,
                        (lifetime){argument->buffer, launch, launch, .bytes = bytes});
                places[argument->buffer] = self->lifetimes.count;
                total += bytes;
            }
            self->lifetimes.items[places[argument->buffer] - 1].last = launch;
        }
    return total;
}

static void remove_hole(placer *self, span *hole) {
    const span *end = self->holes.items + --self->holes.count;
    memmove(hole, hole + 1, (size_t)(end - hole) * sizeof *hole);
}

static int64_t take(placer *self, int64_t bytes) {
    span *best = NULL, *top = NULL;
    WF_EACH (hole, self->holes) {
        if (hole->bytes >= bytes && (!best || hole->bytes < best->bytes)) best = hole;
        if (hole->offset + hole->bytes == self->layout->arena_bytes) top = hole;
    }
    if (!best) {
        int64_t offset = top ? top->offset : self->layout->arena_bytes;
        if (top) remove_hole(self, top);
        self->layout->arena_bytes = offset + bytes;
        return offset;
    }
    int64_t offset = best->offset;
    best->offset += bytes;
    best->bytes -= bytes;
    if (!best->bytes) remove_hole(self, best);
    return offset;
}

static void give_back(placer *self, span freed) {
    WF_PUSH(&self->scratch, self->holes, freed);
    span *first = self->holes.items, *last = first + self->holes.count - 1, *hole = last;
    for (; hole > first && hole[-1].offset > freed.offset; hole--) hole[0] = hole[-1];
    *hole = freed;
    if (hole < last && hole->offset + hole->bytes == hole[1].offset) {
        hole->bytes += hole[1].bytes;
        remove_hole(self, hole + 1);
    }
    if (hole > first && hole[-1].offset + hole[-1].bytes == hole->offset) {
        hole[-1].bytes += hole->bytes;
        remove_hole(self, hole);
    }
}

/* Among those born together, the longest-lived goes lowest, so that the holes they leave can join. */
static int by_birth(const void *left, const void *right) {
    const lifetime *a = left, *b = right;
    if (a->first != b->first) return a->first - b->first;
    return a->last != b->last ? b->last - a->last : a->buffer - b->buffer;
}

static int by_death(const void *left, const void *right) {
    const lifetime *a = left, *b = right;
    return a->last != b->last ? a->last - b->last : a->buffer - b->buffer;
}

static void place_by_sweep(placer *self) {
    size_t count = (size_t)self->lifetimes.count;
    lifetime *dying = wf_arena_copy(&self->scratch, self->lifetimes.items, count * sizeof(lifetime));
    qsort(self->lifetimes.items, count, sizeof(lifetime), by_birth);
    qsort(dying, count, sizeof(lifetime), by_death);
    int64_t *offsets = self->layout->offsets, live = 0;
    WF_EACH (born, self->lifetimes) {
        for (; dying->last < born->first; dying++) {
            give_back(self, (span){offsets[dying->buffer], dying->bytes});
            live -= dying->bytes;
        }
        offsets[born->buffer] = take(self, born->bytes);
        live += born->bytes;
        self->layout->live_bytes = wf_most(self->layout->live_bytes, live);
    }
}

static int by_size(const void *left, const void *right) {
    const lifetime *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : by_birth(a, b);
}

static bool ends_before(const lifetime *a, const lifetime *b) {
    return a->last < b->first && (!a->followers || a->followers[b->first / 64] >> b->first % 64 & 1);
}

/* Gives each in turn the lowest offset that is free for its whole life, and returns the bytes needed.
 * `placed` has room for them all, and is kept in order of offset. */
static int64_t place_in_order(placer *self, lifetime *placed) {
    int64_t total = 0;
    int32_t count = 0;
    WF_EACH (next, self->lifetimes) {
        next->offset = 0;
        for (int32_t i = 0; i < count && placed[i].offset < next->offset + next->bytes; i++)
            if (!ends_before(&placed[i], next) && !ends_before(next, &placed[i]))
                next->offset = wf_most(next->offset, placed[i].offset + placed[i].bytes);
        int32_t at = count++;
        for (; at && placed[at - 1].offset > next->offset; at--) placed[at] = placed[at - 1];
        placed[at] = *next;
        total = wf_most(total, next->offset + next->bytes);
    }
    return total;
}

/* Moves those that lie beyond the peak of live bytes to the front. */
static void promote_overhanging(placer *self, lifetime *spare) {
    size_t count = 0;
    for (int overhangs = 1; overhangs >= 0; overhangs--)
        WF_EACH (each, self->lifetimes)
            if ((each->offset + each->bytes > self->layout->live_bytes) == overhangs) spare[count++] = *each;
    memcpy(self->lifetimes.items, spare, count * sizeof *spare);
}

static bool is_wasteful(const wf_layout *layout) {
    return layout->arena_bytes > layout->live_bytes + layout->live_bytes / 32;
}

/* Tries the largest first, and then whatever did not fit first. It keeps the smallest outcome. */
static void repack(placer *self) {
    int32_t count = self->lifetimes.count;
    if (count > MOST_TO_REPACK || !is_wasteful(self->layout)) return;
    qsort(self->lifetimes.items, (size_t)count, sizeof(lifetime), by_size);
    lifetime *spare = WF_NEW(&self->scratch, lifetime, count);
    int64_t orders = wf_least(MOST_ORDERS, 2 * MOST_TO_REPACK / count);
    for (; orders && is_wasteful(self->layout); orders--) {
        int64_t total = place_in_order(self, spare);
        if (total < self->layout->arena_bytes) {
            self->layout->arena_bytes = total;
            WF_EACH (each, self->lifetimes) self->layout->offsets[each->buffer] = each->offset;
        }
        promote_overhanging(self, spare);
    }
}

/* A buffer's followers are the launches that the layout's edges put after all of its users. */
static void find_followers(placer *self) {
    const wf_program *program = self->program;
    int64_t words = wf_div_up(program->launches.count, 64);
    uint64_t *descendants = WF_NEW(&self->scratch, uint64_t, program->launches.count * words),
             **by_buffer = WF_NEW(&self->scratch, uint64_t *, program->buffers.count);
    WF_EACH (each, self->lifetimes) {
        by_buffer[each->buffer] = each->followers = WF_NEW(&self->scratch, uint64_t, words);
        memset(each->followers, 0xff, (size_t)words * sizeof(uint64_t));
    }
    for (int32_t launch = program->launches.count - 1; launch >= 0; launch--) {
        uint64_t *own = descendants + launch * words;
        WF_EACH (argument, program->launches.items[launch].arguments)
            for (int64_t i = 0; i < words && by_buffer[argument->buffer]; i++)
                by_buffer[argument->buffer][i] &= own[i];
        own[launch / 64] |= UINT64_C(1) << launch % 64;
        WF_EACH (parent, self->layout->after[launch])
            for (int64_t i = 0; i < words; i++) descendants[*parent * words + i] |= own[i];
    }
}

static void start_layout(placer *self, wf_layout *layout) {
    const wf_program *program = self->program;
    *layout = (wf_layout){.offsets = WF_NEW(self->arena, int64_t, program->buffers.count),
                          .after = WF_NEW(self->arena, wf_edges, program->launches.count)};
    if (!layout->offsets || !layout->after) wf_arena_throw(&self->scratch, WF_ERROR_MEMORY);
    for (int32_t buffer = 0; buffer < program->buffers.count; buffer++) layout->offsets[buffer] = -1;
}

static void find_edges(placer *self, wf_layout *layout) {
    wf_status status = wf_layout_find_edges(self->program, self->arena, layout);
    if (status) wf_arena_throw(&self->scratch, status);
}

static bool same_edges(const wf_edges *a, const wf_edges *b, int32_t launches) {
    for (int32_t i = 0; i < launches; i++)
        if (a[i].count != b[i].count ||
            (a[i].count && memcmp(a[i].items, b[i].items, (size_t)a[i].count * sizeof *a[i].items) != 0))
            return false;
    return true;
}

/* Buffers that lie apart need only the graph's own edges. They may then share wherever those order them. */
static void keep_branches_independent(placer *self) {
    wf_layout apart;
    start_layout(self, &apart);
    apart.live_bytes = self->layout->live_bytes;
    WF_EACH (each, self->lifetimes) {
        apart.offsets[each->buffer] = apart.arena_bytes;
        apart.arena_bytes += each->bytes;
    }
    find_edges(self, &apart);
    if (same_edges(self->layout->after, apart.after, self->program->launches.count)) return;
    *self->layout = apart;
    if (self->program->launches.count > MOST_LAUNCHES_TO_RELATE || self->lifetimes.count > MOST_TO_REPACK)
        return;
    find_followers(self);
    repack(self);
}

static void lay_out(void *context) {
    placer *self = context;
    start_layout(self, self->layout);
    int64_t total = find_lifetimes(self);
    if (total) place_by_sweep(self);
    repack(self);
    find_edges(self, self->layout);
    if (self->program->target.dialect == WF_DIALECT_CUDA && total <= UNSHARED_BYTES &&
        total > self->layout->arena_bytes)
        keep_branches_independent(self);
}

wf_status wf_layout_make(const wf_program *program, wf_arena *arena, wf_layout *layout) {
    placer self = {.program = program, .layout = layout, .arena = arena};
    wf_status status = wf_arena_try(&self.scratch, lay_out, &self);
    wf_arena_free(&self.scratch);
    return status;
}
