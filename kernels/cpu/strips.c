#include "kernels/cpu/strips.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/footprint.h"

enum { STACK_ELEMENTS = 32768, BLOCK_OPERATIONS = 1 << 17, MAX_BLOCKS = 1 << 12 };
enum { SHORTEST_RUN = 8, SHORTEST_RUN_OF_BYTES = 16, SHORTEST_RAGGED_RUN = 32 };

int32_t wf_cpu_lanes(const wf_part *part, int64_t wanted) {
    int64_t most = wf_most(wf_power_below(STACK_ELEMENTS / part->code.count), 4);
    return (int32_t)wf_least(wanted, most);
}

bool wf_cpu_stalls_calls(const wf_part *part, int64_t lanes) {
    return lanes < SHORTEST_RAGGED_RUN && lanes % (WF_LINE_BYTES / 4) && wf_cpu_has_calls(part);
}

/* A conversion, too, waits for the stores of a scalar tail. That is the lesser evil only if the runs keep
 * some access in vectors. */
static bool stalls_conversions(const wf_part *part, wf_index variable, int64_t run) {
    bool converts = false;
    WF_EACH (access, part->code) {
        if (!wf_touches_memory(access)) continue;
        int64_t stride = imaxabs(wf_stride_along(access->index, variable));
        if ((stride == 1 || stride == 2) && wf_run_length(access->index, variable) <= variable->is.high)
            return false;
        converts |= wf_is_half(access->dtype);
    }
    return converts && run % SHORTEST_RUN;
}

int64_t wf_cpu_run_length(const wf_part *part, wf_index variable) {
    /* A loop over both bytes and floats is vectorised only in steps of half a register of bytes or more. */
    int64_t shortest = SHORTEST_RUN, run = wf_part_run_length(part, variable);
    WF_EACH (access, part->code)
        if (wf_touches_memory(access) && access->dtype == WF_BOOL && access->marks & variable->is.marks)
            shortest = SHORTEST_RUN_OF_BYTES;
    if (wf_cpu_stalls_calls(part, run) || stalls_conversions(part, variable, run))
        shortest = SHORTEST_RAGGED_RUN;
    return run < shortest ? variable->is.high + 1 : run;
}

/* GCC 12 crashes on a masked minimum or maximum of 8 or 16 bits, if it folds a load into it. It finds those
 * in other ops too. */
static void spare_the_compiler(wf_routine *routine) {
    static const char header[] =
        "#if __GNUC__ == 12 && defined __AVX512BW__\n#pragma GCC optimize(\"no-tree-ter\")\n#endif\n";
    WF_EACH (each, routine->part->code) {
        bool counts = each->dtype != WF_BOOL || each->op == WF_OP_MIN || each->op == WF_OP_MAX;
        if (each->kind == WF_IR_COMPUTE && counts && !wf_is_float(each->dtype) &&
            wf_dtype_size(each->dtype) <= 2)
            return wf_require_header(routine, header);
    }
}

wf_routine *wf_cpu_start(wf_codegen *codegen, const wf_part *part, const char *name, int64_t units,
                         double operations, wf_index *unit) {
    int64_t per_block =
        wf_within((int64_t)(BLOCK_OPERATIONS / (operations + 1)), wf_div_up(units, MAX_BLOCKS), units);
    wf_routine *routine =
        wf_routine_start(codegen, part, name, (wf_grid){.blocks = wf_div_up(units, per_block)});
    routine->operations = (double)units * operations;
    routine->light = true;
    spare_the_compiler(routine);
    wf_line(routine,
            "const i64 end = (block + 1) * %" PRId64 " < %" PRId64 " ? (block + 1) * %" PRId64 " : %" PRId64
            ";",
            per_block, units, per_block, units);
    wf_open(routine, "for (i64 unit = block * %" PRId64 "; unit < end; unit++)", per_block);
    *unit = wf_index_variable(codegen->pool, "unit", units, 0);
    return routine;
}

wf_index wf_cpu_strip(wf_emitter *emitter, wf_index strip, int64_t extent) {
    wf_routine *routine = emitter->routine;
    if (extent % emitter->lanes) {
        emitter->lane_count = wf_fresh_name(routine, "lanes");
        wf_line(routine, "const int %s = %s ? %d : %" PRId64 ";", emitter->lane_count,
                wf_code(emitter, wf_index_below(routine->pool, strip, extent / emitter->lanes)),
                emitter->lanes, extent % emitter->lanes);
    }
    return wf_index_scale_add(routine->pool, strip, emitter->lanes, emitter->lane);
}

void wf_cpu_bind(wf_emitter *emitter, wf_index variable, wf_index index) {
    wf_bind_guarded(emitter, variable, index, wf_index_constant(emitter->routine->pool, 1));
}
