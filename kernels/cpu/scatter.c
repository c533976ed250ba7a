/* Scatters on a CPU apply their updates in order. Updates can meet only along the axis, so threads and
 * lanes divide the other axes. */
#include "base/integer.h"
#include "kernels/cpu/strips.h"
#include "kernels/ordering.h"
#include "kernels/schedule.h"

enum { STRIP = 512, SHORT_STRIP = 64, FEWEST_LANES = 8, SHORTEST_SHARE = 128 };

/* With nothing beside the axis for lanes, they find positions and updates along it, and a plain loop applies
 * those. */
static void print_along(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const int64_t *dims = part->result.shape.dims;
    int32_t lanes = wf_cpu_lanes(part, wf_least(dims[WF_ALONG], SHORT_STRIP));
    wf_index unit, always = wf_index_constant(pool, 1);
    wf_routine *routine =
        wf_cpu_start(codegen, part, "scatter", dims[WF_OUTER],
                     (double)dims[WF_ALONG] * FEWEST_LANES * (double)wf_part_cost(part), &unit);
    routine->details = wf_phrase(routine, "%d lanes along the axis", lanes);
    wf_emitter *finder = wf_emitter_new(routine, lanes, 1), *applier = wf_emitter_new(routine, 1, 1);
    wf_index trip = wf_open_loop(routine, "trip", wf_div_up(dims[WF_ALONG], lanes));
    wf_index at[] = {unit, wf_cpu_strip(finder, trip, dims[WF_ALONG]), wf_index_constant(pool, 0)};
    wf_value found[] = {part->operands[WF_POSITION].value, part->operands[WF_UPDATE].value};
    wf_bind_space(finder, &part->result, at, always);
    wf_emit(finder, found, WF_COUNT(found));

    wf_line(routine, "#pragma GCC unroll 4");
    wf_open(routine, "for (int lane = 0; lane < %s; lane++)", finder->lane_count);
    at[WF_ALONG] = wf_index_scale_add(pool, trip, lanes, wf_index_variable(pool, "lane", lanes, 0));
    wf_bind_space(applier, &part->result, at, always);
    wf_supply(applier, found[0], finder->names[found[0]], 0);
    if (finder->values[found[1]].element)
        wf_supply_element(applier, found[1], finder->values[found[1]].element, 0);
    else
        wf_supply(applier, found[1], finder->names[found[1]], 0);
    wf_emit_stores(applier, part->stores.items, part->stores.count, always);
    for (int loop = 0; loop < 3; loop++) wf_close(routine);
}

static void print_across(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const int64_t *dims = part->result.shape.dims;
    int64_t share =
        wf_round_up(wf_div_up(dims[WF_OUTER] * dims[WF_INNER], codegen->target->processors), SHORTEST_SHARE);
    int32_t lanes = wf_cpu_lanes(part, wf_least(wf_least(dims[WF_INNER], share), STRIP));
    int64_t strips = wf_div_up(dims[WF_INNER], lanes);

    wf_index unit, always = wf_index_constant(pool, 1);
    wf_routine *routine = wf_cpu_start(
        codegen, part, "scatter", dims[WF_OUTER] * strips,
        (double)(dims[WF_ALONG] * wf_most(lanes, FEWEST_LANES)) * (double)wf_part_cost(part), &unit);
    routine->details = wf_phrase(routine, "%d lanes", lanes);
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_index at[] = {wf_index_div(pool, unit, strips), NULL,
                     wf_cpu_strip(emitter, wf_index_mod(pool, unit, strips), dims[WF_INNER])};
    at[WF_ALONG] = wf_open_loop(routine, "update", dims[WF_ALONG]);
    wf_bind_space(emitter, &part->result, at, always);
    wf_emit_stores(emitter, part->stores.items, part->stores.count, always);
    wf_close(routine);
    wf_close(routine);
}

void wf_schedule_cpu_scatter(wf_codegen *codegen, wf_part *part) {
    (part->result.shape.dims[WF_INNER] == 1 ? print_along : print_across)(codegen, part);
}
