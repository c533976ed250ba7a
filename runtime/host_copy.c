/* What moves at once is a run: the trailing axes that are packed on both sides. Runs go in tiles of two axes,
 * the finest on each side, so that a transposition uses whole cache lines. */
#include "runtime/host_copy.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "runtime/crew.h"

enum { TILE_ROWS = 256, TILE_COLUMNS = 16, SHARED_BYTES = 1 << 21, SLICES = 32 };

typedef struct axis {
    int64_t length, to, from; /* the steps are in bytes */
} axis;

/* Inlined, so that a constant size of run is one move. */
static inline __attribute__((always_inline)) void copy_plane(char *to, const char *from, axis down,
                                                             axis across, size_t run) {
    int64_t width = down.length == 1                 ? across.length
                    : down.length < TILE_COLUMNS / 2 ? TILE_ROWS
                                                     : TILE_COLUMNS;
    for (int64_t top = 0; top < down.length; top += TILE_ROWS)
        for (int64_t left = 0; left < across.length; left += width)
            for (int64_t row = top; row < wf_least(top + TILE_ROWS, down.length); row++)
                for (int64_t column = left, end = wf_least(left + width, across.length); column < end;
                     column++)
                    memcpy(to + row * down.to + column * across.to,
                           from + row * down.from + column * across.from, run);
}

static void copy_any_plane(char *to, const char *from, axis down, axis across, size_t run) {
    switch (run) {
    case 1: copy_plane(to, from, down, across, 1); break;
    case 2: copy_plane(to, from, down, across, 2); break;
    case 4: copy_plane(to, from, down, across, 4); break;
    case 8: copy_plane(to, from, down, across, 8); break;
    default: copy_plane(to, from, down, across, run);
    }
}

/* Of the axes that are longer than 1, or else `none`. */
static axis *finest(axis *axes, int count, bool of_source, axis *none) {
    axis *best = none;
    for (axis *next = axes; next < axes + count; next++)
        if (next->length > 1 && (best == none || (of_source ? llabs(next->from) < llabs(best->from)
                                                            : llabs(next->to) < llabs(best->to))))
            best = next;
    return best;
}

static void copy_alone(char *to, const wf_form *to_form, const char *from, const wf_form *from_form) {
    int count = to_form->shape.rank;
    int64_t run = wf_dtype_size(to_form->dtype);
    axis axes[WF_MAX_RANK], none = {.length = 1};
    for (int i = 0; i < count; i++) {
        int64_t length = to_form->shape.dims[i];
        axes[i] = length > 1 ? (axis){length, to_form->strides[i] * run, from_form->strides[i] * run} : none;
    }
    while (count &&
           (axes[count - 1].length == 1 || (axes[count - 1].to == run && axes[count - 1].from == run)))
        run *= axes[--count].length;

    axis *writes = finest(axes, count, false, &none), *reads = finest(axes, count, true, &none);
    axis across = *writes, down = reads == writes ? none : *reads;
    writes->length = reads->length = 1;
    if (across.length < TILE_COLUMNS / 2 && down.length > across.length) {
        axis few = across; /* too few for the innermost loop */
        across = down, down = few;
    }

    int64_t index[WF_MAX_RANK] = {0};
    for (;;) {
        copy_any_plane(to, from, down, across, (size_t)run);
        int i = count - 1;
        for (; i >= 0 && index[i] == axes[i].length - 1; i--) {
            to -= index[i] * axes[i].to;
            from -= index[i] * axes[i].from;
            index[i] = 0;
        }
        if (i < 0) return;
        index[i]++;
        to += axes[i].to;
        from += axes[i].from;
    }
}

typedef struct job {
    char *to;
    const char *from;
    const wf_form *to_form, *from_form;
    int sliced; /* the axis */
} job;

static void copy_slice(void *const *pointers, int64_t slice) {
    const job *job = pointers[0];
    wf_form to = *job->to_form, from = *job->from_form;
    int64_t length = to.shape.dims[job->sliced], first = length * slice / SLICES,
            size = wf_dtype_size(to.dtype);
    to.shape.dims[job->sliced] = from.shape.dims[job->sliced] = length * (slice + 1) / SLICES - first;
    copy_alone(job->to + first * to.strides[job->sliced] * size, &to,
               job->from + first * from.strides[job->sliced] * size, &from);
}

/* One thread cannot use all of the memory's bandwidth. */
void wf_copy_on_host(char *to, const wf_form *to_form, const char *from, const wf_form *from_form) {
    job job = {to, from, to_form, from_form, .sliced = 0};
    while (job.sliced < to_form->shape.rank && to_form->shape.dims[job.sliced] < SLICES) job.sliced++;
    bool shared =
        to_form->bytes >= SHARED_BYTES && job.sliced < to_form->shape.rank && wf_usual_threads() > 1;
    wf_crew *crew = shared ? wf_crew_hire(wf_usual_threads()) : NULL;
    if (!crew) {
        copy_alone(to, to_form, from, from_form);
        return;
    }
    wf_crew_run(crew, copy_slice, (void *[]){&job}, SLICES);
    wf_crew_release(crew);
}
