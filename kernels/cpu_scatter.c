/* Scatters on a CPU apply their updates in order. Updates can meet only along the axis, so threads and
 * lanes divide the other axes. Where those are too short for lanes, a strip of positions and updates is
 * computed along the axis, and only the stores are scalar. */
#include "base/integer.h"
#include "kernels/cpu.h"
#include "kernels/ordering.h"
#include "kernels/schedule.h"

enum { STRIP = 512, SHORTEST_SHARE = 128, SHORTEST_RUN = 4 };

void wf_schedule_cpu_scatter(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const int64_t *dims = part->result.shape.dims;
    bool along = dims[WF_INNER] < SHORTEST_RUN;
    int64_t share =
        wf_round_up(wf_div_up(dims[WF_OUTER] * dims[WF_INNER], codegen->target->processors), SHORTEST_SHARE);
    int32_t lanes =
        wf_cpu_lanes(part, wf_least(along ? dims[WF_ALONG] : wf_least(dims[WF_INNER], share), STRIP));
    int64_t strips = along ? 1 : wf_div_up(dims[WF_INNER], lanes);

    wf_index unit, always = wf_index_constant(pool, 1);
    wf_routine *routine =
        wf_cpu_start(codegen, part, "scatter", dims[WF_OUTER] * strips,
                     (double)dims[WF_ALONG] * (along ? 8 : lanes) * (double)wf_part_cost(part), &unit);
    routine->details = wf_phrase(routine, "%d lanes %s the axis", lanes, along ? "along" : "across");
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_index trip = wf_open_loop(routine, "trip", wf_div_up(dims[WF_ALONG], along ? lanes : 1));
    wf_index at[] = {wf_index_div(pool, unit, strips),
                     along ? wf_cpu_strip(emitter, trip, dims[WF_ALONG]) : trip,
                     along ? wf_open_loop(routine, "inner", dims[WF_INNER])
                           : wf_cpu_strip(emitter, wf_index_mod(pool, unit, strips), dims[WF_INNER])};
    if (along) {
        const char *position = wf_emit_operand(emitter, WF_POSITION, at, always);
        const char *update = wf_emit_operand(emitter, WF_UPDATE, at, always);
        wf_open(routine, "for (int lane = 0; lane < %s; lane++)", emitter->lane_count);
        wf_emitter *scalar = wf_emitter_new(routine, 1, 1);
        at[WF_ALONG] = wf_index_constant(pool, 0);
        wf_bind_space(scalar, &part->result, at, always);
        wf_emit_scatter_store(scalar, position, 0, update, always);
        wf_close(routine);
        wf_close(routine);
    } else {
        wf_bind_space(emitter, &part->result, at, always);
        wf_emit_stores(emitter, part->stores.items, part->stores.count, always);
    }
    wf_close(routine);
    wf_close(routine);
}
