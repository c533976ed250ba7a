#include "kernels/cpu/sweeps.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/footprint.h"
#include "kernels/memory.h"

enum {
    ROWS_AHEAD = 4,
    UNCACHED_RESULTS = 1 << 18,
    WIDEST_WINDOW = 7,
    EMITTER_ELEMENTS = 4096, /* tiles take most of the stack */
};

/* Loops over a tile's elements, with lanes along its rows. */
typedef struct sweep {
    wf_emitter *emitter;
    const char *element, *start; /* a lane's, and a pointer to the first lane's */
    int32_t indent;              /* outside the loops */
    const wf_instruction *code;  /* the part's, to restore if the sweep rewrites it */
} sweep;

/* Whether spans of this size begin and end at so many places in the variable's runs that equal strips would
 * be short. */
static bool cuts_runs(const wf_part *part, wf_span span) {
    int64_t run = wf_part_run_length(part, span.variable), line = wf_line_length(part);
    return run < wf_extent_of(span.variable) && run >= line &&
           wf_gcd(run, span.size) < wf_least(wf_least(run, span.size), line);
}

static int32_t lanes_along(const wf_part *part, wf_span span) {
    int64_t run = wf_part_run_length(part, span.variable);
    int64_t lanes = run == wf_extent_of(span.variable) || cuts_runs(part, span) ? wf_least(run, span.size)
                                                                                : wf_gcd(run, span.size);
    int64_t most = wf_most(wf_power_below(EMITTER_ELEMENTS / part->code.count), WF_SHORTEST_STRIP);
    return (int32_t)wf_least(lanes < WF_SHORTEST_STRIP ? span.size : lanes, most);
}

/* Opens a loop over the span in steps of `step`, if it has more than one, and gives the position in it. */
static wf_index open_steps(wf_routine *routine, const char *stem, wf_span span, int64_t step) {
    if (span.size <= step) return wf_index_constant(routine->pool, 0);
    const char *name = wf_fresh_name(routine, stem);
    wf_index counter = wf_index_variable(routine->pool, name, wf_div_up(span.size, step), 0);
    wf_index position = wf_index_affine(routine->pool, counter, step, 0);
    wf_open(routine, "for (int %s = 0; %s < %s; %s++)", name,
            wf_spell_index(routine->pool->arena, position, NULL), span.count, name);
    return position;
}

/* Rows that differ only by a window's last axis go together, unrolled. They share most of the work of finding
 * a strip, and their guards across lanes become constants. */
static int64_t rows_together(const wf_part *part, wf_span rows) {
    int64_t run = wf_part_run_length(part, rows.variable);
    return run <= WIDEST_WINDOW && run < wf_extent_of(rows.variable) && wf_comes_in_multiples(rows, run) ? run
                                                                                                         : 1;
}

/* These open the loop over a span's strips, bind its variable, and give the position of a strip in it. */

static wf_index open_equal_strips(wf_emitter *emitter, wf_span span) {
    wf_routine *routine = emitter->routine;
    wf_index first = open_steps(routine, "strip", span, emitter->lanes);
    if (emitter->lanes == span.size) {
        emitter->lane_count = span.count;
    } else if (!wf_comes_in_multiples(span, emitter->lanes)) {
        emitter->lane_count = wf_fresh_name(routine, "lanes");
        wf_line(routine, "const int %s = least(%d, %s - %s);", emitter->lane_count, emitter->lanes,
                span.count, wf_code(emitter, first));
    }
    wf_cpu_bind(emitter, span.variable,
                wf_index_add(routine->pool, span.start, wf_index_add(routine->pool, first, emitter->lane)));
    return first;
}

/* Each of these stops where its run does. That rewrites the part in terms of the run and the place in it. */
static wf_index open_cut_strips(wf_emitter *emitter, wf_span span) {
    wf_routine *routine = emitter->routine;
    wf_indices *pool = routine->pool;
    int64_t run = wf_part_run_length(routine->part, span.variable);
    const char *name = wf_fresh_name(routine, "first"),
               *lanes = emitter->lane_count = wf_fresh_name(routine, "lanes");
    wf_index first = wf_index_variable(pool, name, span.size, 0),
             position = wf_index_add(pool, span.start, first);
    wf_index place = wf_index_mod(pool, position, run);
    wf_open(routine, "for (int %s = 0, %s; %s < %s; %s += %s)", name, lanes, name, span.count, name, lanes);
    wf_line(routine, "%s = least(least(%d, %s - %s), %" PRId64 " - (%s));", lanes, emitter->lanes, span.count,
            name, run, wf_code(emitter, place));

    wf_index outer =
        wf_index_variable(pool, "which_run", wf_extent_of(span.variable) / run, span.variable->is.marks);
    wf_index inner = wf_index_variable(pool, "in_run", run, span.variable->is.marks);
    wf_part_substitute(pool, (wf_part *)routine->part, span.variable,
                       wf_index_scale_add(pool, outer, run, inner));
    wf_cpu_bind(emitter, outer, wf_index_div(pool, position, run));
    wf_cpu_bind(emitter, inner, wf_index_add(pool, place, emitter->lane));
    return first;
}

/* With `in_lines`, the tile has whole rows, and lanes go on to the end of a line under a guard. */
static sweep open_sweep(wf_routine *routine, wf_tile tile, bool in_lines) {
    wf_indices *pool = routine->pool;
    const wf_part *part = routine->part;
    int64_t lanes = lanes_along(part, tile.columns), line = wf_line_length(part);
    sweep sweep = {wf_emitter_new(routine, (int32_t)(in_lines ? wf_round_up(lanes, line) : lanes), 1),
                   .indent = routine->indent};
    wf_emitter *emitter = sweep.emitter;
    int64_t together = rows_together(part, tile.rows);
    wf_index row = open_steps(routine, "row", tile.rows, together);
    if (cuts_runs(part, tile.columns))
        sweep.code = wf_arena_copy(pool->arena, part->code.items, part->code.count * sizeof *sweep.code);
    wf_index first = in_lines ? wf_index_constant(pool, 0)
                              : (sweep.code ? open_cut_strips : open_equal_strips)(emitter, tile.columns);
    if (in_lines) wf_bind(emitter, tile.columns.variable, emitter->lane);
    if (together > 1) {
        const char *tap = wf_fresh_name(routine, "tap");
        wf_open(routine, "UNROLLED(%s, %" PRId64 ")", tap, together);
        row = wf_index_add(pool, row, wf_index_variable(pool, tap, together, 0));
    }
    wf_cpu_bind(emitter, tile.rows.variable, wf_index_add(pool, tile.rows.start, row));
    wf_index start = wf_index_scale_add(pool, row, tile.row_stride, first);
    sweep.element =
        wf_phrase(routine, "%s[%s]", tile.at, wf_code(emitter, wf_index_add(pool, start, emitter->lane)));
    sweep.start = wf_phrase(routine, "&%s[%s]", tile.at, wf_code(emitter, start));
    return sweep;
}

static void close_sweep(const sweep *sweep) {
    wf_routine *routine = sweep->emitter->routine;
    while (routine->indent > sweep->indent) wf_close(routine);
    if (sweep->code)
        memcpy(routine->part->code.items, sweep->code, routine->part->code.count * sizeof *sweep->code);
}

/* A strip's last register must not run into the next row, which may be there already. */
int64_t wf_room_for_strips(const wf_part *part, wf_span row, wf_dtype dtype) {
    int64_t last = cuts_runs(part, row) ? 1 : (row.size - 1) % lanes_along(part, row) + 1;
    return row.size - last + wf_round_up(last, WF_LINE_BYTES / wf_dtype_size(dtype));
}

bool wf_sweep_into(wf_routine *routine, wf_value value, wf_tile tile) {
    sweep sweep = open_sweep(routine, tile, false);
    bool loaded = wf_cpu_load_into(sweep.emitter, value, tile.dtype, sweep.start);
    if (!loaded) {
        wf_emit(sweep.emitter, &value, 1);
        wf_line(routine, "%s%s = %s;", wf_loops(sweep.emitter, WF_BY_LANE), sweep.element,
                wf_is_half(tile.dtype) ? wf_element_of(sweep.emitter, value) : sweep.emitter->names[value]);
    }
    close_sweep(&sweep);
    return loaded;
}

/* On a short row of a half type, a loop's scalar tail, and a vector's wait for what that stores, would take
 * longer than all the rest. f16 is narrowed by half lines, which a longer row would wait for likewise. */
static bool is_best_in_lines(const wf_part *part, wf_span row) {
    int64_t line = wf_line_length(part), lanes = lanes_along(part, row);
    int64_t longest = part->anchor->dtype == WF_BF16 ? 4 * line : part->anchor->dtype == WF_F16 ? line : 0;
    return lanes == wf_extent_of(row.variable) && lanes > 2 && lanes < longest && lanes % line;
}

/* A processor does not foresee the jump from one of a tile's rows to the next. */
static void prefetch_later_row(wf_emitter *emitter, wf_tile tile) {
    const wf_part *part = emitter->part;
    wf_indices *pool = emitter->routine->pool;
    wf_index row = tile.rows.variable;
    if (wf_shape_count(&part->result.shape) < UNCACHED_RESULTS || tile.rows.size <= ROWS_AHEAD ||
        tile.columns.size == wf_extent_of(tile.columns.variable))
        return;
    uint64_t both = row->is.marks | tile.columns.variable->is.marks;
    for (wf_value value = 0; value < part->code.count; value++) {
        const wf_instruction *access = &part->code.items[value];
        if (wf_touches_memory(access) && (access->marks & both) == both)
            wf_cpu_prefetch(
                emitter, value,
                wf_index_substitute(pool, access->index, row, wf_index_affine(pool, row, 1, ROWS_AHEAD)));
    }
}

/* Prints an epilogue that only rounds to bf16, into contiguous memory. False for any other. */
static bool print_bare_store(const sweep *sweep) {
    wf_emitter *emitter = sweep->emitter;
    const wf_part *part = emitter->part;
    wf_indices *pool = emitter->routine->pool;
    wf_value store = part->stores.items[0];
    const wf_instruction *stored = &part->code.items[part->code.items[store].operands[0]];
    if (part->stores.count > 1 || stored->kind != WF_IR_RESULT || stored->dtype != WF_BF16 ||
        emitter->lanes % (2 * wf_line_length(part)) || part->code.items[store].index->is.has_value ||
        part->code.items[store].guard->count)
        return false;
    wf_bind_indices(emitter, store, wf_index_constant(pool, 1));
    wf_run run;
    if (!wf_find_run(pool, emitter->values[store].index, emitter->values[store].guard, emitter->lane, &run) ||
        !wf_index_is(run.whole, 1) || run.stride != 1)
        return false;
    wf_line(emitter->routine, "round_into_bf16(&%s, %s, %s);", wf_spell_element(emitter, store, run.base),
            sweep->start, emitter->lane_count);
    return true;
}

void wf_print_tile_stores(wf_routine *routine, wf_tile sums) {
    const wf_part *part = routine->part;
    wf_arena *arena = routine->pool->arena;
    wf_dtype dtype = part->anchor->dtype;
    sweep sweep = open_sweep(routine, sums, is_best_in_lines(part, sums.columns));
    prefetch_later_row(sweep.emitter, sums);
    if (print_bare_store(&sweep)) return close_sweep(&sweep);
    const char *row = wf_fresh_name(routine, "sums");
    wf_line(routine, "const %s *%s = %s;", wf_dtype_name(sums.dtype), row, sweep.start);
    const char *entry = wf_phrase(routine, "%s[%s]", row, wf_code(sweep.emitter, sweep.emitter->lane));
    const char *sum = wf_phrase(routine, "(%s)", wf_spell_cast(arena, sums.dtype, dtype, entry));
    for (wf_value value = 0; value < part->code.count; value++) {
        if (part->code.items[value].kind != WF_IR_RESULT) continue;
        wf_supply(sweep.emitter, value, wf_spell_round(arena, part->code.items[value].dtype, sum),
                  WF_BY_LANE);
        if (wf_is_float(dtype)) sweep.emitter->values[value].entry = entry;
    }
    wf_emit_stores(sweep.emitter, part->stores.items, part->stores.count,
                   wf_index_constant(routine->pool, 1));
    close_sweep(&sweep);
}
