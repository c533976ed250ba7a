/* Correlations on a CPU. A unit of work is a rectangle of one group's results. It brings in the patch of the
 * image that their windows cover, once, and each tap then reads vectors from that at an offset of its own. At
 * a stride along rows, each phase of the columns has a plane to itself, so that those vectors are contiguous.
 */
#include "graph/correlation.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/text.h"
#include "kernels/cpu/tiles.h"
#include "kernels/schedule.h"

extern const char wf_source_cpu_correlation_h[];

enum { FILTERS, IMAGE };
enum { BATCH, CHANNEL, ROW, COLUMN };
enum { WIDEST_LINES = 16, NEAR_BYTES = 40 << 10, MOST_BYTES = 200 << 10 };

typedef struct rectangle {
    wf_part *part;
    wf_sliding down, across;
    int64_t filters, channels;
    int64_t height, width;
} rectangle;

static int64_t patch_rows(const rectangle *tile) {
    return (tile->height - 1) * tile->down.stride + wf_reach_of(&tile->down) + 1;
}

static int64_t patch_columns(const rectangle *tile) {
    return tile->width + wf_reach_of(&tile->across) / tile->across.stride;
}

static int64_t pitch_of(const rectangle *tile) {
    return wf_round_up(patch_columns(tile), wf_line_length(tile->part));
}

static int64_t patch_elements(const rectangle *tile) {
    return tile->channels * tile->across.stride * patch_rows(tile) * pitch_of(tile);
}

static int64_t bytes_of(const rectangle *tile) {
    return (patch_elements(tile) + tile->filters * tile->height * tile->width) *
           wf_dtype_size(wf_sum_dtype(tile->part));
}

/* It should fit the nearest cache, unless the patch would then be mostly margin. */
static rectangle choose_rectangle(wf_part *part) {
    const int64_t *dims = part->result.shape.dims, line = wf_line_length(part);
    rectangle tile = {
        part,          part->anchor->as.correlate.down,           part->anchor->as.correlate.across,
        dims[CHANNEL], part->operands[IMAGE].shape.dims[CHANNEL], wf_least(dims[ROW], NEAR_BYTES),
        dims[COLUMN]};
    int64_t pieces = wf_div_up(tile.width, WIDEST_LINES * line);
    if (pieces > 1) tile.width = wf_round_up(wf_div_up(tile.width, pieces), line);
    while (tile.height > 1 &&
           bytes_of(&tile) > (tile.height > 4 * wf_reach_of(&tile.down) ? NEAR_BYTES : MOST_BYTES))
        tile.height = wf_div_up(tile.height, 2);
    while (tile.width > line && bytes_of(&tile) > MOST_BYTES)
        tile.width = wf_round_up(wf_div_up(tile.width, 2), line);
    return tile;
}

/* The stretch of the image's variable that the windows of a stretch of results cover. */
static wf_span covered(wf_routine *routine, wf_span results, wf_index variable, int64_t stride,
                       int64_t margin) {
    int64_t size = (results.size - 1) * stride + margin + 1;
    bool whole = (results.variable->is.high + 1) % results.size == 0;
    return (wf_span){variable, wf_index_affine(routine->pool, results.start, stride, 0), size,
                     whole ? wf_phrase(routine, "%" PRId64, size)
                           : wf_phrase(routine, "(%s * %" PRId64 " + %" PRId64 ")", results.count, stride,
                                       margin + 1 - stride),
                     .ends_early = true};
}

/* Declares `patch`, as [channel][phase][row][column]. The last vectors read a line beyond their rows. */
static void print_patch(wf_routine *routine, const rectangle *tile, wf_span rows, wf_span columns) {
    wf_indices *pool = routine->pool;
    const wf_space *image = &tile->part->operands[IMAGE];
    int64_t stride = tile->across.stride, pitch = pitch_of(tile);
    wf_dtype dtype = wf_sum_dtype(tile->part);
    wf_line(routine, "LINE_ALIGNED %s patch[%" PRId64 " + %" PRId64 "];", wf_dtype_name(dtype),
            patch_elements(tile), wf_line_length(tile->part));

    wf_index channel = wf_open_loop(routine, "channel", tile->channels);
    wf_open(routine, "UNROLLED(phase, %" PRId64 ")", stride);
    wf_index phase = wf_index_variable(pool, "phase", stride, 0);
    wf_index column =
        wf_index_variable(pool, "column", image->shape.dims[COLUMN] / stride, image->at[COLUMN]->is.marks);
    wf_part_substitute(pool, tile->part, image->at[CHANNEL], channel);
    wf_part_substitute(pool, tile->part, image->at[COLUMN], wf_index_scale_add(pool, column, stride, phase));
    wf_index start =
        wf_index_affine(pool, wf_index_scale_add(pool, channel, stride, phase), patch_rows(tile) * pitch, 0);
    wf_tile plane = {wf_phrase(routine, "(patch + %s)", wf_spell_index(pool->arena, start, NULL)),
                     dtype,
                     covered(routine, rows, image->at[ROW], tile->down.stride, wf_reach_of(&tile->down)),
                     covered(routine, columns, column, 1, wf_reach_of(&tile->across) / stride),
                     pitch,
                     .column_stride = 1};
    wf_fill_tile(routine, image->value, plane);
    wf_close(routine);
    wf_close(routine);
}

/* Declares `taps`: where in the patch each term of the first result lies. */
static void print_taps(wf_routine *routine, const rectangle *tile) {
    wf_text list = {.arena = routine->pool->arena};
    int64_t stride = tile->across.stride;
    for (int64_t channel = 0; channel < tile->channels; channel++)
        for (int64_t y = 0; y <= wf_reach_of(&tile->down); y += tile->down.dilation)
            for (int64_t x = 0; x <= wf_reach_of(&tile->across); x += tile->across.dilation)
                wf_text_printf(&list, "%" PRId64 ",",
                               ((channel * stride + x % stride) * patch_rows(tile) + y) * pitch_of(tile) +
                                   x / stride);
    wf_line(routine, "static const int taps[] = {%s};", wf_text_string(&list));
}

/* Whole rows follow each other in the result as they do in the sums, so the epilogue takes them as one. */
static void print_stores(wf_routine *routine, const rectangle *tile, wf_tile sums, wf_span rows,
                         wf_span columns) {
    wf_indices *pool = routine->pool;
    const wf_space *result = &tile->part->result;
    if (tile->width == result->shape.dims[COLUMN]) {
        wf_index place = wf_index_variable(pool, "place", result->shape.dims[ROW] * tile->width,
                                           result->at[ROW]->is.marks | result->at[COLUMN]->is.marks);
        wf_part_substitute(pool, tile->part, result->at[ROW], wf_index_div(pool, place, tile->width));
        wf_part_substitute(pool, tile->part, result->at[COLUMN], wf_index_mod(pool, place, tile->width));
        sums.columns = wf_span_at(routine, place, wf_index_div(pool, rows.start, tile->height),
                                  tile->height * tile->width);
        wf_print_tile_stores(routine, sums);
        return;
    }
    wf_open(routine, "for (int y = 0; y < %s; y++)", rows.count);
    wf_part_substitute(pool, tile->part, result->at[ROW],
                       wf_index_add(pool, rows.start, wf_index_variable(pool, "y", tile->height, 0)));
    sums.at = wf_phrase(routine, "(%s + y * %s)", sums.at, columns.count);
    sums.columns = columns;
    wf_print_tile_stores(routine, sums);
    wf_close(routine);
}

void wf_schedule_cpu_correlation(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const wf_space *result = &part->result, *filters = &part->operands[FILTERS];
    rectangle tile = choose_rectangle(part);
    int64_t down = wf_div_up(result->shape.dims[ROW], tile.height),
            across = wf_div_up(result->shape.dims[COLUMN], tile.width);
    int64_t terms = filters->shape.dims[2], places = tile.height * tile.width;
    wf_index unit, zero = wf_index_constant(pool, 0);
    wf_routine *routine =
        wf_cpu_start(codegen, part, "correlation", result->shape.dims[BATCH] * down * across,
                     (double)((tile.filters + 1) * places * terms), &unit);
    routine->details = wf_phrase(routine, "%" PRId64 " x %" PRId64 " places a tile", tile.height, tile.width);
    wf_index batch = wf_index_div(pool, unit, down * across);
    wf_part_substitute(pool, part, result->at[BATCH], batch);
    for (int i = FILTERS; i <= IMAGE; i++) wf_part_substitute(pool, part, part->operands[i].at[BATCH], batch);

    wf_span rows = wf_span_at(routine, result->at[ROW],
                              wf_index_mod(pool, wf_index_div(pool, unit, across), down), tile.height);
    wf_span columns = wf_span_at(routine, result->at[COLUMN], wf_index_mod(pool, unit, across), tile.width);
    wf_span outputs = wf_span_at(routine, result->at[CHANNEL], zero, tile.filters);
    wf_tile sums = wf_new_tile(routine, "sums", outputs, (wf_span){.size = places + wf_line_length(part)});
    wf_tile weights = wf_fetch_tile(routine, filters->value, wf_span_of(outputs, filters->at[1]),
                                    wf_span_at(routine, filters->at[2], zero, terms), WF_TILE_ELEMENTS);
    print_patch(routine, &tile, rows, columns);
    print_taps(routine, &tile);
    wf_line(routine,
            "slide_%s_%d(%s, %" PRId64 ", %s, %" PRId64 ", %" PRId64 ", patch, %" PRId64 ", taps, %" PRId64
            ", %" PRId64 ", %s, %s);",
            wf_dtype_name(sums.dtype), wf_outer_height(tile.filters), sums.at, sums.row_stride, weights.at,
            weights.row_stride, weights.column_stride, tile.down.stride * pitch_of(&tile), terms,
            tile.filters, rows.count, columns.count);
    wf_require_header(routine, wf_source_cpu_correlation_h);
    wf_require_header(routine, sums.dtype == WF_F64 ? "SLIDES_OF(f64)\n" : "SLIDES_OF(f32)\n");
    print_stores(routine, &tile, sums, rows, columns);
    wf_close(routine);
}
