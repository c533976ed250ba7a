/* Elementwise work on a CPU: strips along the innermost run of points, visited in tiles if operands
 * disagree on the fast axis. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/cpu/digits.h"
#include "kernels/cpu/strips.h"
#include "kernels/footprint.h"
#include "kernels/ordering.h"
#include "kernels/schedule.h"

enum { STRIP = 512, SHORT_STRIP = 64, UNCACHED_POINTS = 1 << 18 };
enum { TILE = 64, LOWEST_STAGED_TILE = 16, MOST_STAGED_LOADS = 4, CROWDING_BYTES = 512 };

/* Math functions keep a long strip away from memory until the processor stops fetching ahead. Half types need
 * less memory, and longer loops for their conversions. */
static int64_t strip_length(const wf_part *part) {
    if (part->points < UNCACHED_POINTS || !wf_cpu_has_calls(part)) return STRIP;
    WF_EACH (instruction, part->code)
        if (wf_is_half(instruction->dtype)) return STRIP / 2;
    return SHORT_STRIP;
}

/* A gather instruction within each row would wait for its lines one after another, so each strip fetches as
 * much of a later row. */
static void prefetch_gathered_rows(wf_emitter *emitter, wf_index outer, wf_index inner) {
    wf_indices *pool = emitter->routine->pool;
    const wf_part *part = emitter->part;
    for (wf_value value = 0; value < part->code.count; value++) {
        const wf_instruction *load = &part->code.items[value];
        if (load->kind != WF_IR_LOAD || !wf_stride_along(load->index, outer)) continue;
        for (const wf_term *term = load->index->terms; term < load->index->terms + load->index->count;
             term++) {
            const wf_atom *position = term->atom;
            if (position->kind != WF_ATOM_VALUE || term->coefficient != 1 ||
                position->is.high > inner->is.high)
                continue;
            wf_index row = wf_index_scale_add(pool, wf_index_of_atom(pool, position), -1, load->index);
            int64_t ahead = wf_stride_along(row, outer) * wf_div_up(STRIP, inner->is.high + 1);
            wf_cpu_prefetch(emitter, value, wf_index_affine(pool, wf_index_add(pool, row, inner), 1, ahead));
        }
    }
}

static void print_strips(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    int64_t run = wf_cpu_run_length(part, part->point);
    wf_index outer = wf_index_variable(pool, "outer", part->points / run, WF_MARK_POINT);
    wf_index inner = wf_index_variable(pool, "inner", run, WF_MARK_POINT), unit;
    wf_part_substitute(pool, part, part->point, wf_index_scale_add(pool, outer, run, inner));

    int32_t lanes = wf_cpu_lanes(part, wf_least(run, strip_length(part)));
    int64_t strips = wf_div_up(run, lanes);
    wf_routine *routine = wf_cpu_start(codegen, part, "map", part->points / run * strips,
                                       (double)(lanes * wf_part_cost(part)), &unit);
    routine->details = wf_phrase(routine, "%d lanes", lanes);
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_cpu_bind(emitter, outer, wf_index_div(pool, unit, strips));
    wf_cpu_bind(emitter, inner, wf_cpu_strip(emitter, wf_index_mod(pool, unit, strips), run));
    wf_cpu_print_digits(emitter, WF_MARK_POINT);
    if (part->points >= UNCACHED_POINTS) prefetch_gathered_rows(emitter, outer, inner);
    wf_emit_stores(emitter, part->stores.items, part->stores.count, wf_index_constant(pool, 1));
    wf_close(routine);
}

/* Reads a tile of a load in the direction in which it runs, and hands its transpose to `emitter`. */
static void stage_load(wf_emitter *emitter, wf_value load, wf_index x, wf_index y, wf_index band,
                       int32_t height) {
    wf_routine *routine = emitter->routine;
    wf_dtype dtype = emitter->part->code.items[load].dtype;
    bool widened = dtype == WF_F16 && !emitter->values[load].bits_used;
    const char *type = widened ? "f32" : wf_memory_type(dtype), *tile = wf_fresh_name(routine, "tile");
    int32_t across = wf_bits_below(emitter->lanes), down = wf_bits_below(height);
    wf_line(routine, "LINE_ALIGNED %s %s[2][%d];", type, tile, 1 << (across + down));

    wf_emitter *reader = wf_emitter_new(routine, height, 1);
    wf_index strip = wf_cpu_strip(reader, band, y->is.high + 1);
    wf_index column = wf_index_variable(routine->pool, "column", emitter->lanes, 0);
    wf_open(routine, "for (int column = 0; column < %s; column++)", emitter->lane_count);
    WF_EACH (binding, emitter->bindings)
        wf_cpu_bind(reader, binding->variable,
                    binding->variable == x
                        ? wf_index_substitute(routine->pool, binding->index, emitter->lane, column)
                        : binding->index);
    wf_cpu_bind(reader, y, strip);
    wf_emit(reader, &load, 1);
    wf_line(routine, "%s%s[0][column * %d + lane] = %s;", wf_loops(reader, WF_BY_LANE), tile, 1 << down,
            widened ? reader->names[load] : wf_element_of(reader, load));
    wf_close(routine);
    const char *turned = wf_fresh_name(routine, "turned");
    wf_line(routine, "const %s *%s = turn_tile_u%d(%s[0], %s[1], %d, %d);", type, turned,
            widened ? 32 : 8 * wf_dtype_size(dtype), tile, tile, across, 1 << (across + down));
    (widened ? wf_supply : wf_supply_element)(
        emitter, load, wf_phrase(routine, "%s[row * %d + lane]", turned, 1 << across), WF_BY_LANE);
}

static bool runs_down(const wf_instruction *load, wf_index x, wf_index y) {
    return load->kind == WF_IR_LOAD && imaxabs(wf_stride_along(load->index, y)) == 1 &&
           imaxabs(wf_stride_along(load->index, x)) > 1;
}

/* Plain loads are quicker, unless their elements are narrow, or their lines crowd into a few sets of the
 * cache. */
static bool needs_staging(const wf_instruction *load, wf_index x) {
    int64_t size = wf_dtype_size(load->dtype);
    return size < 4 || wf_stride_along(load->index, x) * size % CROWDING_BYTES == 0;
}

static void print_tiles(wf_codegen *codegen, wf_part *part, const wf_crossing *crossing) {
    wf_indices *pool = codegen->pool;
    wf_index x, y, outer, unit;
    wf_split_at_crossing(pool, part, crossing, &x, &y, &outer);
    int64_t height = wf_least(crossing->y_extent, TILE);
    bool staged = height >= LOWEST_STAGED_TILE;
    int32_t lanes = wf_cpu_lanes(part, wf_least(crossing->x_extent, staged ? TILE : STRIP));
    int64_t across = wf_div_up(crossing->x_extent, lanes), down = wf_div_up(crossing->y_extent, height);

    wf_routine *routine = wf_cpu_start(codegen, part, "tile", across * down * (outer->is.high + 1),
                                       (double)(lanes * height * wf_part_cost(part)), &unit);
    routine->details = wf_phrase(routine, "%" PRId64 " x %d points a tile", height, lanes);
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_cpu_bind(emitter, outer, wf_index_div(pool, unit, across * down));
    wf_cpu_bind(emitter, x, wf_cpu_strip(emitter, wf_index_mod(pool, unit, across), crossing->x_extent));
    wf_index band = wf_index_mod(pool, wf_index_div(pool, unit, across), down);
    for (wf_value value = 0, room = staged ? MOST_STAGED_LOADS : 0; value < part->code.count && room;
         value++) {
        if (!runs_down(&part->code.items[value], x, y) || !needs_staging(&part->code.items[value], x))
            continue;
        stage_load(emitter, value, x, y, band, (int32_t)height);
        room--;
    }

    wf_open(routine, "for (int row = 0; row < %" PRId64 "; row++)", height);
    wf_index row = wf_index_scale_add(pool, band, height, wf_index_variable(pool, "row", height, 0));
    if (crossing->y_extent % height)
        wf_line(routine, "if (!%s) break;", wf_code(emitter, wf_index_below(pool, row, crossing->y_extent)));
    wf_cpu_bind(emitter, y, row);
    wf_emit_stores(emitter, part->stores.items, part->stores.count, wf_index_constant(pool, 1));
    wf_close(routine);
    wf_close(routine);
}

void wf_schedule_cpu_map(wf_codegen *codegen, wf_part *part) {
    wf_crossing crossing;
    if (wf_find_crossing(part, &crossing) && crossing.x_extent > TILE / 2)
        print_tiles(codegen, part, &crossing);
    else
        print_strips(codegen, part);
}
