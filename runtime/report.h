/* What the reports on a plan share. */
#ifndef WF_RUNTIME_REPORT_H
#define WF_RUNTIME_REPORT_H

#include "runtime/plan.h"

typedef struct wf_report {
    const wf_plan *plan;
    int32_t flags;
    const double *microseconds; /* by launch; may be NULL */
    wf_arena arena;
    wf_text text;
} wf_report;

/* Fills in the times. A failure ends the report. */
bool wf_report_time(wf_report *report, wf_plan *plan);

/* Runs `write`, which is given the report, and ends it. The text is for wf_free. */
char *wf_report_write(wf_report *report, void (*write)(void *context));

/* The rest is for `write`. */
const char *wf_describe_bytes(wf_arena *arena, int64_t bytes);

/* The calls that the user made, such as "mul x2, tanh": each name once, in order of first appearance. */
const char *wf_describe_ops(wf_arena *arena, const wf_task *tasks, int32_t count);

const char *wf_launch_name(const wf_program *program, const wf_launch *launch);
int64_t wf_launch_bytes(const wf_launch *launch);

#endif
