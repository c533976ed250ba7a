#include "kernels/schedule.h"

/* By dialect. */
static wf_schedule *const maps[] = {wf_schedule_cpu_map, wf_schedule_cuda_map};
static wf_schedule *const by_op[WF_OP_COUNT][2] = {
    [WF_OP_REDUCE] = {wf_schedule_cpu_reduce, wf_schedule_cuda_reduce},
    [WF_OP_SCATTER] = {wf_schedule_cpu_scatter, wf_schedule_cuda_scatter},
    [WF_OP_SCAN] = {wf_schedule_cpu_scan, wf_schedule_cuda_scan},
    [WF_OP_ARGSORT] = {wf_schedule_cpu_argsort, wf_schedule_cuda_argsort},
    [WF_OP_MATMUL] = {wf_schedule_cpu_matmul, wf_schedule_cuda_matmul},
    [WF_OP_CORRELATE] = {wf_schedule_cpu_correlation, wf_schedule_cuda_correlation},
    [WF_OP_ATTENTION] = {wf_schedule_cpu_attention, wf_schedule_cuda_attention},
    [WF_OP_ATTENTION_GRADIENT] = {NULL, wf_schedule_cuda_attention_gradient},
    [WF_OP_LIBRARY] = {NULL, wf_schedule_library},
};

void wf_schedule_part(wf_codegen *codegen, wf_part *part) {
    wf_schedule *const *pair =
        part->kind == WF_PART_MAP ? maps : by_op[part->anchor ? part->anchor->op : WF_OP_REDUCE];
    pair[codegen->target->dialect](codegen, part);
}
