#include "kernels/schedule.h"

void wf_schedule_cpu_matmul(wf_codegen *codegen, wf_part *part) {
    (void)part;
    wf_arena_throw(codegen->pool->arena, wf_fail(WF_ERROR_ARGUMENT, "compile: matmul has no schedule yet"));
}
