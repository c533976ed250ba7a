/* Scans on a CPU. Lanes run across neighbouring rows if those are neighbours in memory. Otherwise they run
 * along a row, and only the running total itself is scalar. */
#include <string.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/cpu/strips.h"
#include "kernels/ordering.h"
#include "kernels/schedule.h"

enum {
    STRIP = 512,
    SHORT_STRIP = 16, /* so that the next one's loads overlap this one's chain of sums */
    SHORTEST_SHARE = 256,
};

void wf_schedule_cpu_scan(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const wf_node *scan = part->anchor;
    const int64_t *dims = scan->shape.dims;
    bool along = wf_scan_runs_along_memory(part);
    bool in_fours = along && scan->dtype == WF_F32 && dims[WF_ALONG] >= 4 &&
                    (scan->as.scan.combine == WF_OP_ADD || scan->as.scan.combine == WF_OP_MUL);
    int64_t share =
        wf_round_up(wf_div_up(dims[WF_OUTER] * dims[WF_INNER], codegen->target->processors), SHORTEST_SHARE);
    int32_t lanes =
        wf_cpu_lanes(part, along ? wf_least(dims[WF_ALONG], in_fours ? 4 * SHORT_STRIP : SHORT_STRIP)
                                 : wf_least(wf_least(dims[WF_INNER], share), STRIP));
    int64_t abreast = along ? dims[WF_INNER] : wf_div_up(dims[WF_INNER], lanes);

    wf_index unit, always = wf_index_constant(pool, 1);
    wf_routine *routine =
        wf_cpu_start(codegen, part, "scan", dims[WF_OUTER] * abreast,
                     (double)dims[WF_ALONG] * (along ? 8 : lanes) * (double)wf_part_cost(part), &unit);
    routine->details = wf_phrase(routine, "%d lanes %s rows", lanes, along ? "along" : "across");
    wf_emitter *emitter = wf_emitter_new(routine, lanes, 1);
    wf_index at[] = {wf_index_div(pool, unit, abreast), NULL, wf_index_mod(pool, unit, abreast)};
    if (!along) at[WF_INNER] = wf_cpu_strip(emitter, at[WF_INNER], dims[WF_INNER]);

    wf_dtype wide = wf_scan_total_dtype(scan);
    uint64_t by_row = along ? 0 : WF_BY_LANE;
    const char *total = wf_declare(emitter, wf_register_type(wide), "total", by_row);
    wf_line(routine, "%s%s = %s;", wf_loops(emitter, by_row), total, wf_scan_identity(scan));

    at[WF_ALONG] = wf_open_loop(routine, "trip", wf_div_up(dims[WF_ALONG], along ? lanes : 1));
    if (along) at[WF_ALONG] = wf_cpu_strip(emitter, at[WF_ALONG], dims[WF_ALONG]);
    const char *value = wf_emit_operand(emitter, 0, at, always);
    const char *result = wf_declare(emitter, wf_register_type(scan->dtype), "scanned", WF_BY_LANE);
    if (in_fours)
        wf_line(routine, "%s = scan_%s_f32(%.*s, %s, %s, %s);", total, wf_ops[scan->as.scan.combine].name,
                (int)strcspn(result, "["), result, wf_cpu_array_of(emitter, part->operands[0].value),
                emitter->lane_count, total);
    else
        wf_line(routine, "%s%s = %s = %s;",
                along ? wf_phrase(routine, "for (int lane = 0; lane < %s; lane++) ", emitter->lane_count)
                      : wf_loops(emitter, WF_BY_LANE),
                result, total, wf_spell_combine(pool->arena, scan->as.scan.combine, wide, total, value));
    wf_emit_epilogue(emitter, at, always, result);
    wf_close(routine);
    wf_close(routine);
}
