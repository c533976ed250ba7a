/* Elementwise work on a CPU: strips along the innermost run of points, visited in tiles if operands
 * disagree on the fast axis. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu.h"
#include "kernels/layout.h"
#include "kernels/schedule.h"

enum { STRIP = 512, TILE = 32, SHORTEST_RUN = 8 };

static void print_strips(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    int64_t run = wf_part_run_length(part, part->point);
    if (run < SHORTEST_RUN) run = part->points; /* a division in each lane costs less than such short loops */
    wf_index outer = wf_index_variable(pool, "outer", part->points / run, WF_MARK_POINT);
    wf_index inner = wf_index_variable(pool, "inner", run, WF_MARK_POINT), unit;
    wf_part_substitute(pool, part, part->point, wf_index_scale_add(pool, outer, run, inner));

    int32_t lanes = wf_cpu_lanes(part, wf_least(run, STRIP));
    int64_t strips = wf_div_up(run, lanes);
    wf_routine *routine = wf_cpu_start(codegen, part, "map", part->points / run * strips,
                                       (double)(lanes * wf_part_cost(part)), &unit);
    routine->details = wf_phrase(routine, "%d lanes", lanes);
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_cpu_bind(emitter, outer, wf_index_div(pool, unit, strips));
    wf_cpu_bind(emitter, inner, wf_cpu_strip(emitter, wf_index_mod(pool, unit, strips), run));
    wf_emit_stores(emitter, part->stores.items, part->stores.count, wf_index_constant(pool, 1));
    wf_close(routine);
}

static void print_tiles(wf_codegen *codegen, wf_part *part, const wf_crossing *crossing) {
    wf_indices *pool = codegen->pool;
    wf_index x, y, outer, unit;
    wf_split_at_crossing(pool, part, crossing, &x, &y, &outer);
    int32_t lanes = wf_cpu_lanes(part, wf_least(crossing->x_extent, TILE));
    int64_t height = wf_least(crossing->y_extent, TILE);
    int64_t across = wf_div_up(crossing->x_extent, lanes), down = wf_div_up(crossing->y_extent, height);

    wf_routine *routine = wf_cpu_start(codegen, part, "tile", across * down * (outer->is.high + 1),
                                       (double)(lanes * height * wf_part_cost(part)), &unit);
    routine->details = wf_phrase(routine, "%" PRId64 " x %d points a tile", height, lanes);
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_cpu_bind(emitter, outer, wf_index_div(pool, unit, across * down));
    wf_cpu_bind(emitter, x, wf_cpu_strip(emitter, wf_index_mod(pool, unit, across), crossing->x_extent));
    wf_index row = wf_index_scale_add(pool, wf_index_mod(pool, wf_index_div(pool, unit, across), down),
                                      height, wf_open_loop(routine, "row", height));
    if (crossing->y_extent % height)
        wf_line(routine, "if (!%s) break;", wf_code(emitter, wf_index_below(pool, row, crossing->y_extent)));
    wf_cpu_bind(emitter, y, row);
    wf_emit_stores(emitter, part->stores.items, part->stores.count, wf_index_constant(pool, 1));
    wf_close(routine);
    wf_close(routine);
}

void wf_schedule_cpu_map(wf_codegen *codegen, wf_part *part) {
    wf_crossing crossing;
    if (wf_find_crossing(part, &crossing) && crossing.x_extent > TILE)
        print_tiles(codegen, part, &crossing);
    else
        print_strips(codegen, part);
}
