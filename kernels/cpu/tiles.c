/* An operand reaches a tile in up to two moves: out of its buffers, in the direction in which they run, and
 * then through a transpose if the product wants the other direction. */
#include "kernels/cpu/tiles.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu/sweeps.h"
#include "kernels/footprint.h"

extern const char wf_source_cpu_tiles_h[];

enum {
    PAGE_BYTES = 4096,
    CACHED_BYTES = 4 << 20,
    TALLEST_BLOCK = 8,
};

wf_dtype wf_sum_dtype(const wf_part *part) {
    wf_dtype dtype = part->anchor->dtype;
    return wf_is_float(dtype) ? wf_compute_dtype(dtype) : wf_dtype_size(dtype) == 8 ? WF_U64 : WF_U32;
}

int64_t wf_line_length(const wf_part *part) { return WF_LINE_BYTES / wf_dtype_size(wf_sum_dtype(part)); }

int64_t wf_fit_to_runs(const wf_part *part, wf_index variable, int64_t wanted) {
    int64_t run = wf_part_run_length(part, variable), line = wf_line_length(part);
    if (wanted >= wf_extent_of(variable)) return wf_extent_of(variable);
    if (run == wf_extent_of(variable) || run == 1) return wanted;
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
    if (wf_extent_of(variable) % size == 0) return span;
    span.count = wf_fresh_name(routine, "count");
    wf_line(routine, "const int %s = least(%" PRId64 ", %" PRId64 " - (%s));", span.count, size,
            wf_extent_of(variable), wf_spell_index(routine->pool->arena, span.start, NULL));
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
    return merit * wf_within(wf_part_run_length(part, variable), WF_SHORTEST_STRIP, wf_line_length(part));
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

/* Gives a tile of sums or of bf16, which runs the way that the value's buffers do. */
static wf_tile evaluate(wf_routine *routine, wf_value value, wf_dtype dtype, wf_span rows, wf_span columns) {
    bool turned = wf_runs_along_rows(routine->part, rows.variable, columns.variable);
    wf_span along = turned ? rows : columns, roomy = along;
    roomy.size = wf_room_for_strips(routine->part, along, dtype);
    wf_tile tile = declare_tile(routine, "tile", dtype, turned ? columns : rows, roomy);
    tile.columns = along;
    wf_sweep_into(routine, value, tile);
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
    return wf_comes_in_multiples(span, wf_line_length(part));
}

/* Whether a column of lines is read as fast where it lies as from a copy. Either it fits the nearest cache,
 * whose sets repeat every page, or its rows share pages, in a matrix that is likely to be in some cache. */
static bool is_compact(wf_tile tile) {
    int64_t pitch = imaxabs(tile.row_stride) * wf_dtype_size(tile.dtype);
    if (pitch < PAGE_BYTES && wf_extent_of(tile.rows.variable) * pitch <= CACHED_BYTES) return true;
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
    if (!wf_sweep_into(routine, value, tile)) as_vectors(routine, tile);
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
                     .ends_early = !wf_comes_in_multiples(depth, 2 * wf_line_length(routine->part))};
}

/* Pairs up a tile of bf16 with contiguous rows, into padded rows unless it `may_stay` where it is. */
static wf_tile pair_up(wf_routine *routine, wf_tile from, wf_index depth, bool may_stay) {
    bool along = from.columns.variable == depth;
    wf_span rows = along ? from.rows : in_pairs(routine, from.rows),
            columns = along ? in_pairs(routine, from.columns) : from.columns;
    bool stays = may_stay && along && from.row_stride % 2 == 0 && wf_comes_in_multiples(from.columns, 2);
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
