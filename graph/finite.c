/* The search is ordinary graph code, so it runs on every device. Each exposed value is reduced to its largest
 * magnitude, and the first bad one makes a gather go out of range, whose fault has the words of the report.
 *
 * Values inside a call are not searched, since composites guard against their own infinities. Nor is an
 * infinity reported that may have come from an operand, such as a mask: only one that a call makes out of
 * finite values. */
#include "graph/finite.h"

#include <math.h>
#include <stdio.h>

#include <weft/reduce.h>

#include "graph/build.h"

static bool only_shows(const wf_node *node) {
    return node->op == WF_OP_MARK || node->op == WF_OP_RESHAPE || node->op == WF_OP_AFFINE;
}

/* A view may be merged into a later one and vanish, so it is what the view shows that counts. */
void wf_expose(wf_node *node) {
    for (; node && !node->exposed; node = only_shows(node) ? node->operands[0] : NULL) node->exposed = true;
}

typedef struct trace {
    wf_node *infinite;    /* bool: an infinity may reach the node from outside its call; NULL if none can */
    const wf_node *input; /* the nearest */
    int32_t distance;     /* to that input */
} trace;

typedef struct tally {
    int32_t total, seen, serial; /* of the calls with one name, and the latest that was counted */
} tally;

typedef struct search {
    wf_graph *graph;
    wf_arena arena;
    trace *traces;    /* by id */
    wf_table tallies; /* by name and direction */
    wf_node *found;   /* bool[1]: something has been reported */
} search;

static bool is_float(const wf_node *node) { return wf_is_float(node->dtype) && wf_node_size(node); }
static bool is_result(const wf_node *node) {
    return node->exposed && node->operand_count && !only_shows(node);
}

static tally *tally_of(search *job, const wf_call *call) {
    char key[64];
    snprintf(key, sizeof key, "%d%s", call->gradient, call->name);
    void **slot = wf_table_slot(&job->arena, &job->tallies, key, strlen(key));
    if (slot && !*slot) *slot = WF_NEW(&job->arena, tally, 1);
    return slot && *slot ? *slot : wf_call_fail(job->graph);
}

/* A call's nodes have consecutive ids, so a new serial is a new call. */
static bool count_calls(search *job, int32_t count) {
    for (int32_t id = 0; id < count; id++) {
        const wf_node *node = job->graph->nodes.items[id];
        if (!is_float(node) || !is_result(node)) continue;
        tally *calls = tally_of(job, &node->call);
        if (!calls) return false;
        calls->total += calls->serial != node->call.serial;
        calls->serial = node->call.serial;
    }
    return true;
}

static wf_node *either(wf_node *a, wf_node *b) { return a && b ? wf_logical_or(a, b) : a ? a : b; }

/* Reports `text` if the rank-0 condition holds and no earlier one has. */
static void report(search *job, wf_node *condition, const char *text) {
    wf_graph *graph = job->graph;
    wf_node *index = wf_cast(wf_logical_and(condition, wf_logical_not(job->found)), WF_I64);
    wf_node *nothing = wf_make_full(graph, WF_BOOL, WF_SHAPE(1), false);
    const char *fault = wf_arena_string(&graph->arena, text);
    if (!fault) wf_call_fail(graph);
    if (!index || !nothing || !fault) return;

    wf_node model = wf_model(WF_OP_GATHER, WF_BOOL, WF_SHAPE(1), 2, WF_NODES(nothing, index));
    wf_node *gather = wf_node_intern(graph, &model);
    if (gather) gather->call.fault = fault;
    job->found = wf_logical_or(wf_logical_or(job->found, gather), condition);
}

static void report_result(search *job, const wf_node *node, wf_node *condition, const char *what) {
    tally *calls = tally_of(job, &node->call);
    if (!calls) return;
    if (!calls->seen || calls->serial != node->call.serial) calls->seen++;
    calls->serial = node->call.serial;

    const wf_node *input = job->traces[node->id].input;
    char which[32] = "", near[128] = "", text[512];
    if (calls->total > 1) snprintf(which, sizeof which, " (%d of %d)", calls->seen, calls->total);
    if (input) snprintf(near, sizeof near, ", near the input \"%.100s\"", input->as.input.name);
    snprintf(text, sizeof text, WF_NOT_FINITE "%s%s%s produced %s in %s%s",
             node->call.gradient ? "the gradient of " : "", node->call.name, which, what,
             wf_node_label(node).text, near);
    report(job, condition, text);
}

static trace inherit(const search *job, const wf_node *node) {
    trace own = {.input = node->op == WF_OP_INPUT ? node : NULL};
    for (int i = 0; i < node->operand_count; i++) {
        const trace *from = &job->traces[node->operands[i]->id];
        if (is_float(node)) own.infinite = either(own.infinite, from->infinite);
        if (from->input && (!own.input || from->distance + 1 < own.distance)) {
            own.input = from->input;
            own.distance = from->distance + 1;
        }
    }
    return own;
}

static void visit(search *job, wf_node *node) {
    trace *own = &job->traces[node->id];
    *own = inherit(job, node);
    if (!is_float(node)) return;
    if (node->op == WF_OP_LITERAL) {
        if (isinf(node->as.literal.real))
            own->infinite = wf_make_full(job->graph, WF_BOOL, &(wf_shape){0}, true);
        return;
    }
    if (!is_result(node) && node->op != WF_OP_CONSTANT && !(node->op == WF_OP_INPUT && node->exposed)) return;

    wf_node *largest = wf_max(wf_abs(node), 0, NULL, false), *infinite = wf_isinf(largest);
    if (node->op == WF_OP_INPUT) {
        char text[256];
        snprintf(text, sizeof text, WF_NOT_FINITE "the input \"%.100s\" holds a NaN", node->as.input.name);
        report(job, wf_isnan(largest), text);
    } else if (node->op != WF_OP_CONSTANT) {
        report_result(job, node, wf_isnan(largest), "a NaN");
        wf_node *fresh = own->infinite ? wf_logical_and(infinite, wf_logical_not(own->infinite)) : infinite;
        report_result(job, node, fresh, "an infinity");
    }
    own->infinite = infinite;
}

/* Only what a sink needs is computed. The smallest becomes `found ? value : value`, which no pass simplifies.
 */
static bool keep_needed(wf_graph *graph, wf_node *found) {
    wf_sink *smallest = NULL;
    WF_EACH (sink, graph->sinks) {
        int64_t size = sink->value->dtype < WF_DTYPE_COUNT ? wf_node_size(sink->value) : 0;
        if (size && (!smallest || size < wf_node_size(smallest->value))) smallest = sink;
    }
    if (!smallest) return true;
    wf_node *value = smallest->value;
    wf_node *condition = wf_conform(wf_make_reshape(found, &(wf_shape){0}), WF_BOOL, &value->shape);
    if (!condition) return false;
    wf_node model = wf_model(WF_OP_WHERE, value->dtype, &value->shape, 3, WF_NODES(condition, value, value));
    return (smallest->value = wf_node_intern(graph, &model));
}

static bool add_search(wf_graph *copy) {
    WF_CALL_SCOPE = wf_call_open("check_finite", copy);
    WF_EACH (sink, graph->sinks) wf_expose(sink->value);
    int32_t count = graph->nodes.count;
    search job = {.graph = graph, .found = wf_make_full(graph, WF_BOOL, WF_SHAPE(1), false)};
    job.traces = WF_NEW(&job.arena, trace, count + 1);
    bool succeeded = job.traces && count_calls(&job, count);
    for (int32_t id = 0; succeeded && id < count; id++) visit(&job, graph->nodes.items[id]);
    wf_arena_free(&job.arena);
    return succeeded && !graph->builder->call_failed && keep_needed(graph, job.found);
}

wf_graph *wf_graph_check_finite(wf_graph *copy) {
    return !copy || add_search(copy) ? copy : (wf_graph_free(copy), NULL);
}
