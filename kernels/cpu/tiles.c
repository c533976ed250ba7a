/* An operand reaches a tile in up to two moves: out of its buffers, in the direction in which they run, and
 * then through a transpose if the product wants the other direction. */
#include "kernels/cpu/tiles.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/footprint.h"
#include "kernels/memory.h"

extern const char wf_source_cpu_tiles_h[];

enum {
    PAGE_BYTES = 4096,
    CACHED_BYTES = 4 << 20,
    SHORTEST_RUN = 4,
    ROWS_AHEAD = 4,
    UNCACHED_RESULTS = 1 << 18,
    WIDEST_WINDOW = 7,
    TALLEST_BLOCK = 8,
    EMITTER_ELEMENTS = 4096, /* tiles take most of the stack */
};

wf_dtype wf_sum_dtype(const wf_part *part) {
    wf_dtype dtype = part->anchor->dtype;
    return wf_is_float(dtype) ? wf_compute_dtype(dtype) : wf_dtype_size(dtype) == 8 ? WF_U64 : WF_U32;
}

int64_t wf_line_length(const wf_part *part) { return WF_LINE_BYTES / wf_dtype_size(wf_sum_dtype(part)); }

static int64_t extent_of(wf_index variable) { return variable->is.high + 1; }

static bool comes_in_multiples(wf_span span, int64_t multiple) {
    return span.size % multiple == 0 && extent_of(span.variable) % multiple == 0 && !span.ends_early;
}

int64_t wf_fit_to_runs(const wf_part *part, wf_index variable, int64_t wanted) {
    int64_t run = wf_part_run_length(part, variable), line = wf_line_length(part);
    if (wanted >= extent_of(variable)) return extent_of(variable);
    if (run == extent_of(variable) || run == 1) return wanted;
    int64_t whole_lines = run * line / wf_gcd(run, line);
    if (whole_lines <= wanted) return wanted / whole_lines * whole_lines;
    if (run <= wanted) return wanted / run * run;
    for (int64_t size = wanted / line * line; 2 * size >= wanted; size -= line)
        if (run % size == 0) return size;
    return wanted;
}

wf_span wf_span_at(wf_routine *routine, wf_index variable, wf_index number, int64_t size) {
    wf_span span = {variable, wf_index_affine(routine->pool, number, size, 0), size,
                    .count = wf_phrase(routine, "%" PRId64, size)};
    if (extent_of(variable) % size == 0) return span;
    span.count = wf_fresh_name(routine, "count");
    wf_line(routine, "const int %s = least(%" PRId64 ", %" PRId64 " - (%s));", span.count, size,
            extent_of(variable), wf_spell_index(routine->pool->arena, span.start, NULL));
    return span;
}

wf_span wf_span_of(wf_span span, wf_index variable) {
    span.variable = variable;
    return span;
}

/* Roughly how much of the traffic would move in vectors, with lanes along the variable. Taking every other
 * element of a vector is half as good. */
static int64_t merit_of_lanes(const wf_part *part, wf_index variable, uint64_t marks) {
    int64_t merit = 1;
    WF_EACH (access, part->code) {
        if (!wf_touches_memory(access) || (access->marks & marks) != marks) continue;
        int64_t stride = imaxabs(wf_stride_along(access->index, variable));
        merit += stride == 1 ? 2 : stride == 2;
    }
    return merit * wf_within(wf_part_run_length(part, variable), SHORTEST_RUN, wf_line_length(part));
}

bool wf_runs_along_rows(const wf_part *part, wf_index rows, wf_index columns) {
    uint64_t both = rows->is.marks | columns->is.marks;
    return merit_of_lanes(part, rows, both) > merit_of_lanes(part, columns, both);
}

static bool is_nested(wf_index index, uint64_t marks) {
    for (const wf_term *term = index->terms; term < index->terms + index->count; term++)
        if (term->atom->kind != WF_ATOM_VARIABLE && term->atom->is.marks & marks) return true;
    return false;
}

bool wf_is_plain(const wf_part *part, wf_value value, wf_index rows, wf_index columns) {
    const wf_instruction *load = &part->code.items[value];
    bool readable = load->dtype == part->anchor->dtype
                        ? wf_is_half(load->dtype) || wf_dtype_size(load->dtype) >= 4
                        : load->dtype == wf_sum_dtype(part);
    return load->kind == WF_IR_LOAD && readable && wf_index_is(load->guard, 1) &&
           !load->index->is.has_value && !is_nested(load->index, rows->is.marks | columns->is.marks) &&
           (wf_stride_along(load->index, rows) == 1 || wf_stride_along(load->index, columns) == 1);
}

static void require_tiles(wf_routine *routine) {
    static const char *const definitions[] = {
        [WF_F32] = "TILES_OF(f32)\n",        [WF_F64] = "TILES_OF(f64)\n",
        [WF_U32] = "TILES_OF(u32)\n",        [WF_U64] = "TILES_OF(u64)\n",
        [WF_F16] = "FACTORS_OF(f32, f16)\n", [WF_BF16] = "FACTORS_OF(f32, bf16)\n",
    };
    wf_dtype dtype = routine->part->anchor->dtype;
    wf_require_header(routine, wf_source_cpu_tiles_h);
    wf_require_header(routine, definitions[wf_sum_dtype(routine->part)]);
    if (wf_is_half(dtype)) wf_require_header(routine, definitions[dtype]);
}

/* A pitch of an odd number of lines spreads a column over all of a cache's sets. The spare rows are for whole
 * blocks of products. */
static wf_tile declare_tile(wf_routine *routine, const char *stem, wf_dtype dtype, wf_span rows,
                            wf_span columns) {
    int64_t line = WF_LINE_BYTES / wf_dtype_size(dtype), lines = wf_div_up(columns.size, line);
    wf_tile tile = {wf_fresh_name(routine, stem),
                    dtype,
                    rows,
                    columns,
                    .row_stride = (lines > 2 ? lines | 1 : lines) * line,
                    .column_stride = 1};
    wf_line(routine, "LINE_ALIGNED %s %s[%" PRId64 " * %" PRId64 "];", wf_dtype_name(tile.dtype), tile.at,
            rows.size + wf_within(rows.size - 1, 1, TALLEST_BLOCK - 1), tile.row_stride);
    return tile;
}

wf_tile wf_new_tile(wf_routine *routine, const char *stem, wf_span rows, wf_span columns) {
    require_tiles(routine);
    return declare_tile(routine, stem, wf_sum_dtype(routine->part), rows, columns);
}

wf_tile wf_transposed(wf_tile tile) {
    return (wf_tile){tile.at,         tile.dtype,           tile.columns, tile.rows, tile.column_stride,
                     tile.row_stride, .paired = tile.paired};
}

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
    return run < extent_of(span.variable) && run >= line &&
           wf_gcd(run, span.size) < wf_least(wf_least(run, span.size), line);
}

static int32_t lanes_along(const wf_part *part, wf_span span) {
    int64_t run = wf_part_run_length(part, span.variable);
    int64_t lanes = run == extent_of(span.variable) || cuts_runs(part, span) ? wf_least(run, span.size)
                                                                             : wf_gcd(run, span.size);
    int64_t most = wf_most(wf_power_below(EMITTER_ELEMENTS / part->code.count), SHORTEST_RUN);
    return (int32_t)wf_least(lanes < SHORTEST_RUN ? span.size : lanes, most);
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
    return run <= WIDEST_WINDOW && run < extent_of(rows.variable) && comes_in_multiples(rows, run) ? run : 1;
}

/* These open the loop over a span's strips, bind its variable, and give the position of a strip in it. */

static wf_index open_equal_strips(wf_emitter *emitter, wf_span span) {
    wf_routine *routine = emitter->routine;
    wf_index first = open_steps(routine, "strip", span, emitter->lanes);
    if (emitter->lanes == span.size) {
        emitter->lane_count = span.count;
    } else if (!comes_in_multiples(span, emitter->lanes)) {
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
        wf_index_variable(pool, "which_run", extent_of(span.variable) / run, span.variable->is.marks);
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

/* True if that left zeros in the rest of each row's last register. */
static bool fill(wf_routine *routine, wf_value value, wf_tile tile) {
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

/* Gives a tile of sums or of bf16, which runs the way that the value's buffers do. */
static wf_tile evaluate(wf_routine *routine, wf_value value, wf_dtype dtype, wf_span rows, wf_span columns) {
    bool turned = wf_runs_along_rows(routine->part, rows.variable, columns.variable);
    wf_span along = turned ? rows : columns, roomy = along;
    /* A strip's last register must not run into the next row, which may be there already. */
    int64_t lanes = lanes_along(routine->part, along), line = WF_LINE_BYTES / wf_dtype_size(dtype);
    int64_t last = cuts_runs(routine->part, along) ? 1 : (along.size - 1) % lanes + 1;
    roomy.size = along.size - last + wf_round_up(last, line);
    wf_tile tile = declare_tile(routine, "tile", dtype, turned ? columns : rows, roomy);
    tile.columns = along;
    fill(routine, value, tile);
    return turned ? wf_transposed(tile) : tile;
}

static wf_tile in_place(wf_routine *routine, wf_value value, wf_span rows, wf_span columns) {
    const wf_instruction *load = &routine->part->code.items[value];
    wf_index first = wf_index_substitute(routine->pool, load->index, rows.variable, rows.start);
    first = wf_index_substitute(routine->pool, first, columns.variable, columns.start);
    wf_dtype dtype = wf_is_half(load->dtype) ? load->dtype : wf_sum_dtype(routine->part);
    const char *cast = dtype == load->dtype ? "" : wf_phrase(routine, "(const %s *)", wf_dtype_name(dtype));
    return (wf_tile){wf_phrase(routine, "%s&%s[%s]", cast, wf_pointer(routine, load->buffer, false),
                               wf_spell_index(routine->pool->arena, first, NULL)),
                     dtype,
                     rows,
                     columns,
                     wf_stride_along(load->index, rows.variable),
                     .column_stride = wf_stride_along(load->index, columns.variable)};
}

/* Gives a compact tile of sums with the same elements. Only sums can be transposed. */
static wf_tile copy(wf_routine *routine, wf_tile from) {
    wf_tile to = wf_new_tile(routine, "tile", from.rows, from.columns);
    bool straight = from.column_stride == 1;
    to.paired = from.paired;
    wf_line(routine, "%s_%s(%s, %" PRId64 ", %s, %" PRId64 ", %s, %s);", straight ? "copy" : "transpose",
            wf_dtype_name(from.dtype), to.at, to.row_stride, from.at,
            straight ? from.row_stride : from.column_stride, from.rows.count, from.columns.count);
    return to;
}

static bool has_whole_lines(const wf_part *part, wf_span span) {
    return comes_in_multiples(span, wf_line_length(part));
}

/* Whether a column of lines is read as fast where it lies as from a copy. Either it fits the nearest cache,
 * whose sets repeat every page, or its rows share pages, in a matrix that is likely to be in some cache. */
static bool is_compact(wf_tile tile) {
    int64_t pitch = imaxabs(tile.row_stride) * wf_dtype_size(tile.dtype);
    if (pitch < PAGE_BYTES && extent_of(tile.rows.variable) * pitch <= CACHED_BYTES) return true;
    return tile.rows.size * wf_gcd(pitch, PAGE_BYTES) <= 4 * PAGE_BYTES &&
           tile.rows.size * pitch <= 32 * PAGE_BYTES;
}

/* For a tile of sums. If its rows are contiguous already, it must be on the stack. */
static wf_tile as_vectors(wf_routine *routine, wf_tile tile) {
    if (tile.column_stride != 1) tile = copy(routine, tile);
    if (!has_whole_lines(routine->part, tile.columns))
        wf_line(routine, "pad_%s(%s, %" PRId64 ", %s, %s);", wf_dtype_name(tile.dtype), tile.at,
                tile.row_stride, tile.rows.count, tile.columns.count);
    return tile;
}

void wf_fill_tile(wf_routine *routine, wf_value value, wf_tile tile) {
    if (!fill(routine, value, tile)) as_vectors(routine, tile);
}

wf_tile wf_fetch_tile(wf_routine *routine, wf_value value, wf_span rows, wf_span columns, wf_tile_use use) {
    const wf_part *part = routine->part;
    wf_tile tile;
    if (wf_is_plain(part, value, rows.variable, columns.variable)) {
        tile = in_place(routine, value, rows, columns);
        bool straight = tile.column_stride == 1, narrow = wf_is_half(tile.dtype);
        bool readable =
            use == WF_TILE_ELEMENTS || (has_whole_lines(part, columns) &&
                                        ((use != WF_TILE_PANEL && use != WF_TILE_BRIEF) || is_compact(tile)));
        if (straight && use == WF_TILE_RAGGED) return tile.ragged = !readable, tile;
        if (straight && readable && (!narrow || use == WF_TILE_STREAM || use == WF_TILE_BRIEF)) return tile;
        if (straight)
            tile = copy(routine, tile);
        else if (narrow || (use == WF_TILE_ELEMENTS && !is_compact(wf_transposed(tile))))
            tile = wf_transposed(copy(routine, wf_transposed(tile)));
    } else {
        tile = evaluate(routine, value, wf_sum_dtype(part), rows, columns);
    }
    return use == WF_TILE_ELEMENTS ? tile : as_vectors(routine, tile);
}

static wf_span in_pairs(wf_routine *routine, wf_span depth) {
    return (wf_span){depth.variable, .size = wf_div_up(depth.size, 2),
                     .count = wf_phrase(routine, "(%s + 1) / 2", depth.count),
                     .ends_early = !comes_in_multiples(depth, 2 * wf_line_length(routine->part))};
}

/* Pairs up a tile of bf16 with contiguous rows, into padded rows unless it `may_stay` where it is. */
static wf_tile pair_up(wf_routine *routine, wf_tile from, wf_index depth, bool may_stay) {
    bool along = from.columns.variable == depth;
    wf_span rows = along ? from.rows : in_pairs(routine, from.rows),
            columns = along ? in_pairs(routine, from.columns) : from.columns;
    bool stays = may_stay && along && from.row_stride % 2 == 0 && comes_in_multiples(from.columns, 2);
    wf_tile to = stays ? (wf_tile){wf_phrase(routine, "(const pair *)%s", from.at),
                                   WF_F32,
                                   rows,
                                   columns,
                                   from.row_stride / 2,
                                   1,
                                   .ragged = columns.ends_early}
                       : wf_new_tile(routine, "pairs", rows, columns);
    wf_line(routine, "tiny |= pair_%s(%s, %" PRId64 ", %s, %" PRId64 ", %s, %s);", along ? "along" : "across",
            stays ? "0" : to.at, to.row_stride, from.at, from.row_stride, from.rows.count,
            from.columns.count);
    to.paired = true;
    return to;
}

wf_tile wf_fetch_pairs(wf_routine *routine, wf_value value, wf_span rows, wf_span columns, wf_tile_use use,
                       wf_index depth) {
    wf_tile tile = wf_is_plain(routine->part, value, rows.variable, columns.variable)
                       ? in_place(routine, value, rows, columns)
                       : evaluate(routine, value, WF_BF16, rows, columns);
    if (tile.column_stride == 1) return pair_up(routine, tile, depth, use != WF_TILE_VECTORS);
    tile = wf_transposed(pair_up(routine, wf_transposed(tile), depth, true));
    return use == WF_TILE_ELEMENTS ? tile : as_vectors(routine, copy(routine, tile));
}

/* Of the heights that blocks come in, the one that gets through the rows soonest. A lower block needs more
 * loads for each product, which counts as part of another row. */
static int block_height(int64_t rows, const int heights[], int count) {
    int best = heights[0];
    for (const int *height = heights; height < heights + count; height++)
        if (wf_div_up(rows, *height) * (3 * *height + 2) < wf_div_up(rows, best) * (3 * best + 2))
            best = *height;
    return best;
}

static void print_product(wf_routine *routine, const char *kind, int height, wf_tile c, wf_tile a, wf_tile b,
                          const char *adds) {
    wf_line(routine,
            "%s%s_%s_%d(%s, %" PRId64 ", %s, %" PRId64 ", %" PRId64 ", %s, %" PRId64 ", %s, %s, %s, %s);",
            b.ragged ? "ragged_" : "", kind, b.paired ? "pair" : wf_dtype_name(b.dtype), height, c.at,
            c.row_stride, a.at, a.row_stride, a.column_stride, b.at, b.row_stride, c.rows.count,
            c.columns.count, a.columns.count, adds);
}

int wf_outer_height(int64_t rows) {
    static const int heights[] = {1, 2, 4, 6};
    return block_height(rows, heights, WF_COUNT(heights));
}

void wf_print_outer_products(wf_routine *routine, wf_tile c, wf_tile a, wf_tile b, const char *adds) {
    print_product(routine, "outer", wf_outer_height(c.rows.size), c, a, b, adds);
}

void wf_print_sparse_products(wf_routine *routine, wf_tile c, wf_tile a, wf_tile b, const char *adds) {
    print_product(routine, "sparse", 1, c, a, b, adds);
}

void wf_print_dot_products(wf_routine *routine, wf_tile c, wf_tile a, wf_tile b, const char *adds) {
    static const int heights[] = {1, 2, 3, 4};
    print_product(routine, "dots", block_height(c.rows.size, heights, WF_COUNT(heights)), c, a, b, adds);
}

/* On a short row of a half type, a loop's scalar tail, and a vector's wait for what that stores, would take
 * longer than all the rest. f16 is narrowed by half lines, which a longer row would wait for likewise. */
static bool is_best_in_lines(const wf_part *part, wf_span row) {
    int64_t line = wf_line_length(part), lanes = lanes_along(part, row);
    int64_t longest = part->anchor->dtype == WF_BF16 ? 4 * line : part->anchor->dtype == WF_F16 ? line : 0;
    return lanes == extent_of(row.variable) && lanes > 2 && lanes < longest && lanes % line;
}

/* A processor does not foresee the jump from one of a tile's rows to the next. */
static void prefetch_later_row(wf_emitter *emitter, wf_tile tile) {
    const wf_part *part = emitter->part;
    wf_indices *pool = emitter->routine->pool;
    wf_index row = tile.rows.variable;
    if (wf_shape_count(&part->result.shape) < UNCACHED_RESULTS || tile.rows.size <= ROWS_AHEAD ||
        tile.columns.size == extent_of(tile.columns.variable))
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
