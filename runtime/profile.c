/* A plan's launches against the device's bandwidth, as a table and as a trace. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <weft/ops.h>

#include "runtime/report.h"

enum { STREAMED_BYTES = 256 << 20 }; /* each way, and beyond any cache */

/* On a queue of its own, whose pool ends with it. */
static double measure_bandwidth(wf_device *device) {
    wf_graph *graph = wf_graph_new();
    wf_output(graph, "y",
              wf_neg(wf_input(graph, "x", WF_F32, 1, &(int64_t){STREAMED_BYTES / sizeof(float)})));
    wf_queue *queue = wf_queue_new(device, 0);
    wf_plan *plan = wf_compile_on(graph, queue, NULL);
    double microseconds;
    bool measured = plan && !wf_plan_benchmark(plan, 0.02, &microseconds, NULL, NULL);
    wf_plan_free(plan);
    wf_queue_free(queue);
    wf_graph_free(graph);
    return measured ? 2e-3 * STREAMED_BYTES / microseconds : -1;
}

double wf_device_bandwidth(wf_device *device) {
    if (WF_MISSING(device)) return -1;
    if (!device->backend->compiler)
        return wf_fail(WF_ERROR_ARGUMENT, "the reference device has no kernels to time"), -1;
    if (device->bandwidth <= 0) device->bandwidth = measure_bandwidth(device);
    return device->bandwidth;
}

typedef struct row {
    int32_t index;
    const wf_launch *launch;
    const char *name, *ops;
    double microseconds, rate, share; /* in GB/s, and in percent of the bandwidth */
} row;

static row *make_rows(wf_report *report) {
    const wf_program *program = report->plan->variant->program;
    row *rows = WF_NEW(&report->arena, row, program->launches.count);
    for (int32_t i = 0; i < program->launches.count; i++) {
        const wf_launch *launch = &program->launches.items[i];
        double microseconds = report->microseconds[i],
               rate = 1e-3 * (double)wf_launch_bytes(launch) / microseconds;
        rows[i] = (row){i,
                        launch,
                        wf_launch_name(program, launch),
                        wf_describe_ops(&report->arena, launch->tasks.items, launch->tasks.count),
                        microseconds,
                        rate,
                        100 * rate / report->plan->queue->device->bandwidth};
    }
    return rows;
}

static int slowest_first(const void *left, const void *right) {
    const row *a = left, *b = right;
    return (a->microseconds < b->microseconds) - (a->microseconds > b->microseconds);
}

static void write_table(void *context) {
    wf_report *report = context;
    const wf_device *device = report->plan->queue->device;
    int32_t count = wf_plan_kernel_count(report->plan);
    row *rows = make_rows(report);
    qsort(rows, (size_t)count, sizeof *rows, slowest_first);
    double total = 0;
    for (int32_t i = 0; i < count; i++) total += rows[i].microseconds;

    wf_text *text = &report->text;
    wf_text_printf(text,
                   "%s: %d launch%s, %.2f us one after another; the measured bandwidth is %.0f GB/s\n\n",
                   device->name, count, count == 1 ? "" : "es", total, (double)device->bandwidth);
    wf_text_printf(text, "%6s %10s %6s %10s %8s %9s  %s\n", "launch", "us", "time", "traffic", "GB/s",
                   "bandwidth", "kernel (ops)");
    for (const row *each = rows; each < rows + count; each++)
        wf_text_printf(text, "%6d %10.2f %5.1f%% %10s %8.1f %8.1f%%  %s (%s)\n", each->index,
                       each->microseconds, 100 * each->microseconds / total,
                       wf_describe_bytes(&report->arena, wf_launch_bytes(each->launch)), each->rate,
                       each->share, each->name, each->ops);
}

/* Whatever the locale's decimal mark. */
static const char *json_number(wf_arena *arena, int64_t thousandths) {
    return wf_format(arena, "%" PRId64 ".%03" PRId64, thousandths / 1000, thousandths % 1000);
}

/* The Trace Event Format. No name needs escaping, since all are made of identifiers. Slices on one track may
 * not overlap, so a launch takes the first that is free; a CPU has only one. */
static void write_trace(void *context) {
    wf_report *report = context;
    const wf_device *device = report->plan->queue->device;
    wf_arena *arena = &report->arena;
    int32_t count = wf_plan_kernel_count(report->plan);
    const row *rows = make_rows(report);
    int64_t *ends = WF_NEW(arena, int64_t, count),
            *track_ends = WF_NEW(arena, int64_t, count); /* nanoseconds */

    wf_text_printf(
        &report->text,
        "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
        "{\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", \"args\": {\"name\": \"weft on %s\"}}",
        device->name);
    for (int32_t i = 0; i < count; i++) {
        int64_t start = device->backend->streams ? 0 : track_ends[0],
                length = llround(1e3 * rows[i].microseconds);
        WF_EACH (earlier, report->plan->variant->code->layout.after[i])
            if (ends[*earlier] > start) start = ends[*earlier];
        int32_t track = 0;
        while (track_ends[track] > start) track++;
        ends[i] = track_ends[track] = start + length;
        wf_text_printf(&report->text,
                       ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"ts\": %s, \"dur\": %s, \"name\": "
                       "\"%s\", \"args\": "
                       "{\"launch\": %d, \"ops\": \"%s\", \"bytes\": %" PRId64
                       ", \"GB/s\": %s, \"percent of bandwidth\": %s}}",
                       track + 1, json_number(arena, start), json_number(arena, length), rows[i].name, i,
                       rows[i].ops, wf_launch_bytes(rows[i].launch),
                       json_number(arena, llround(1e3 * rows[i].rate)),
                       json_number(arena, llround(1e3 * rows[i].share)));
    }
    wf_text_printf(&report->text, "\n]}\n");
}

static char *profile(wf_plan *plan, void (*write)(void *context)) {
    wf_report report = {.plan = plan};
    bool timed = wf_report_time(&report, plan);
    if (timed && wf_device_bandwidth(plan->queue->device) > 0) return wf_report_write(&report, write);
    wf_arena_free(&report.arena);
    return NULL;
}

char *wf_plan_profile_table(wf_plan *plan) { return WF_MISSING(plan) ? NULL : profile(plan, write_table); }
char *wf_plan_profile_trace(wf_plan *plan) { return WF_MISSING(plan) ? NULL : profile(plan, write_trace); }
