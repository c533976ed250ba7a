/* What a plan will do, in figures, in words and as a drawing. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/dot.h"
#include "runtime/plan.h"

static int64_t launch_bytes(const wf_launch *launch) {
    int64_t bytes = 0;
    WF_EACH (task, launch->tasks) bytes += task->bytes;
    return bytes;
}

int32_t wf_plan_kernel_count(const wf_plan *plan) {
    if (WF_MISSING(plan)) return -1;
    return plan->variant ? plan->variant->program->launches.count : 0;
}

int64_t wf_plan_traffic_bytes(const wf_plan *plan) {
    if (WF_MISSING(plan)) return -1;
    int64_t bytes = 0;
    if (plan->variant)
        WF_EACH (launch, plan->variant->program->launches) bytes += launch_bytes(launch);
    return bytes;
}

int64_t wf_plan_arena_bytes(const wf_plan *plan) {
    if (WF_MISSING(plan)) return -1;
    return plan->variant ? plan->variant->code->layout.arena_bytes : 0;
}

typedef struct report {
    const wf_plan *plan;
    int32_t flags;
    const double *microseconds; /* by launch; may be NULL */
    wf_arena arena;
    wf_text text;
} report;

static char *write_report(report *self, void (*write)(void *context)) {
    self->text.arena = &self->arena;
    char *result = NULL;
    if (!wf_arena_try(&self->arena, write, self) && !(result = strdup(wf_text_string(&self->text))))
        wf_fail_out_of_memory();
    wf_arena_free(&self->arena);
    return result;
}

static const char *launch_name(const wf_program *program, const wf_launch *launch) {
    return launch->library ? "library matmul" : program->kernels.items[launch->kernel].name;
}

static const char *describe_bytes(wf_arena *arena, int64_t bytes) {
    static const char *const units[] = {"kB", "MB", "GB", "TB"};
    if (bytes < 10000) return wf_format(arena, "%" PRId64 " B", bytes);
    double scaled = (double)bytes / 1000;
    int unit = 0;
    for (; scaled >= 1000 && unit < WF_COUNT(units) - 1; unit++) scaled /= 1000;
    return wf_format(arena, "%.1f %s", scaled, units[unit]);
}

typedef struct tally {
    const char *name;
    int32_t calls;
} tally;

/* The calls that the user made, each name once and in order of first appearance. */
static void list_ops(report *self, const wf_task *task) {
    wf_table serials = {0};
    WF_ARRAY(tally) tallies = {0};
    WF_EACH (each, task->nodes) {
        const wf_node *node = *each;
        bool data = node->op == WF_OP_INPUT || node->op == WF_OP_LITERAL || node->op == WF_OP_CONSTANT;
        if (data || !node->call.name) continue;
        void **seen = wf_table_slot(&self->arena, &serials, &node->call.serial, sizeof node->call.serial);
        if (*seen) continue;
        *seen = self;
        const char *name = node->call.name;
        if (node->call.gradient) name = wf_format(&self->arena, "gradient of %s", name);
        int32_t at = 0;
        while (at < tallies.count && strcmp(tallies.items[at].name, name) != 0) at++;
        if (at == tallies.count) WF_PUSH(&self->arena, tallies, (tally){name, 0});
        tallies.items[at].calls++;
    }
    wf_text_printf(&self->text, "    ops: %s", tallies.count ? "" : "copy");
    WF_EACH (entry, tallies) {
        wf_text_printf(&self->text, "%s%s", entry == tallies.items ? "" : ", ", entry->name);
        if (entry->calls > 1) wf_text_printf(&self->text, " x%d", entry->calls);
    }
    wf_text_printf(&self->text, "\n");
}

static void explain_launch(report *self, int32_t index) {
    const wf_variant *variant = self->plan->variant;
    const wf_launch *launch = &variant->program->launches.items[index];
    wf_text *text = &self->text;
    wf_text_printf(text, "\nlaunch %d: %s", index, launch_name(variant->program, launch));
    const wf_edges *after = &variant->code->layout.after[index];
    for (int32_t i = after->count - 1; i >= 0; i--)
        wf_text_printf(text, "%s %d", i == after->count - 1 ? ", after" : "", after->items[i]);
    if (self->microseconds)
        wf_text_printf(text, ", %.2f us, %.0f GB/s", self->microseconds[index],
                       (double)launch_bytes(launch) / self->microseconds[index] / 1000);
    wf_text_printf(text, "\n");
    WF_EACH (task, launch->tasks) {
        wf_text_printf(text, "  %s; %s\n", task->schedule, describe_bytes(&self->arena, task->bytes));
        list_ops(self, task);
        WF_EACH (stop, task->stops) wf_text_printf(text, "    stops: %s\n", *stop);
    }
}

static void explain(void *context) {
    report *self = context;
    const wf_plan *plan = self->plan;
    wf_text *text = &self->text;
    if (!plan->variant) {
        wf_text_printf(text, "reference: no launches; %d nodes are evaluated one by one\n",
                       plan->graph->nodes.count);
        return;
    }
    const wf_program *program = plan->variant->program;
    int32_t count = program->launches.count;
    wf_text_printf(text, "%s: %d launch%s, %s of traffic, %s of arena\n", plan->queue->device->name, count,
                   count == 1 ? "" : "es", describe_bytes(&self->arena, wf_plan_traffic_bytes(plan)),
                   describe_bytes(&self->arena, wf_plan_arena_bytes(plan)));
    for (int32_t i = 0; i < count; i++) explain_launch(self, i);
    if (self->flags & WF_EXPLAIN_SOURCE)
        WF_EACH (kernel, program->kernels) wf_text_printf(text, "\n%s", kernel->source);
}

char *wf_plan_explain(wf_plan *plan, int32_t flags) {
    if (WF_MISSING(plan)) return NULL;
    if (flags & ~(WF_EXPLAIN_SOURCE | WF_EXPLAIN_TIMES))
        return wf_fail(WF_ERROR_ARGUMENT, "a report cannot have the flags %d", flags), NULL;
    report self = {.plan = plan, .flags = flags};
    if (flags & WF_EXPLAIN_TIMES) {
        int32_t count = wf_plan_kernel_count(plan);
        double *microseconds = WF_NEW(&self.arena, double, count);
        if (!microseconds || wf_plan_profile(plan, microseconds, count))
            return wf_arena_free(&self.arena), NULL;
        self.microseconds = microseconds;
    }
    return write_report(&self, explain);
}

/* A node can stand in only one box, so one that several launches recompute is drawn in the first. */
static void draw_launch(report *self, int32_t index, bool *drawn) {
    const wf_program *program = self->plan->variant->program;
    const wf_launch *launch = &program->launches.items[index];
    wf_text *text = &self->text;
    wf_text_printf(text, "subgraph cluster_%d {\nstyle=rounded;\nlabel=\"launch %d", index, index);
    WF_EACH (task, launch->tasks) {
        wf_text_printf(text, "\\n");
        wf_dot_escape(text, task->schedule);
    }
    wf_text_printf(text, "\";\n");
    WF_EACH (task, launch->tasks)
        WF_EACH (node, task->nodes) {
            if (drawn[(*node)->id] || (*node)->op == WF_OP_INPUT) continue;
            drawn[(*node)->id] = true;
            wf_dot_node(text, *node);
        }
    wf_text_printf(text, "}\n");
}

static void draw(void *context) {
    report *self = context;
    const wf_graph *graph = self->plan->variant ? self->plan->variant->program->graph : self->plan->graph;
    bool *drawn = WF_NEW(&self->arena, bool, graph->nodes.count);
    wf_text_printf(&self->text, "digraph plan {\n");
    for (int32_t i = 0; i < wf_plan_kernel_count(self->plan); i++) draw_launch(self, i, drawn);
    WF_EACH (node, graph->nodes)
        if (!drawn[(*node)->id]) wf_dot_node(&self->text, *node);
    wf_dot_edges(&self->text, graph);
    wf_text_printf(&self->text, "}\n");
}

char *wf_plan_dot(const wf_plan *plan) {
    return WF_MISSING(plan) ? NULL : write_report(&(report){.plan = plan}, draw);
}
