/* Schedules. Each prints the routines for one kind of part on one kind of device. They choose by rule,
 * from shapes, strides and the target alone, so that results never depend on timing or on addresses. */
#ifndef WF_KERNELS_SCHEDULE_H
#define WF_KERNELS_SCHEDULE_H

#include "kernels/emit.h"

/* A schedule may rewrite its part's indices. */
typedef void wf_schedule(wf_codegen *codegen, wf_part *part);

wf_schedule wf_schedule_cpu_map, wf_schedule_cuda_map;
wf_schedule wf_schedule_cpu_reduce, wf_schedule_cuda_reduce;
wf_schedule wf_schedule_cpu_scatter, wf_schedule_cuda_scatter;
wf_schedule wf_schedule_cpu_scan, wf_schedule_cuda_scan;
wf_schedule wf_schedule_cpu_argsort, wf_schedule_cuda_argsort;
wf_schedule wf_schedule_cpu_matmul, wf_schedule_cuda_matmul;
wf_schedule wf_schedule_cpu_attention, wf_schedule_cuda_attention;
wf_schedule wf_schedule_cpu_correlation, wf_schedule_cuda_correlation;
wf_schedule wf_schedule_cuda_attention_gradient, wf_schedule_library;

/* Picks the schedule, and runs it. */
wf_schedule wf_schedule_part;

#endif
