/* Runs a graph one node at a time, keeping each value until its last use. */
#include "graph/reference.h"

#include <stdlib.h>

#include "graph/element.h"
#include "graph/evaluate.h"
#include "graph/shape.h"

typedef struct value {
    void *data;  /* an input's is the caller's */
    void *saved; /* a row-major copy of an input that a sink reads, from before any assignment */
    int64_t uses;
} value;

static void *allocate(const wf_node *node) {
    return malloc((size_t)(wf_shape_count(&node->shape) * wf_dtype_size(node->dtype)) + 1);
}

/* Each side is laid out as its node says. */
static void copy_elements(const wf_node *to, void *target, const wf_node *from, const void *source) {
    if (wf_shape_count(&to->shape) == 0) return;
    int64_t index[WF_MAX_RANK] = {0};
    do {
        char *place = (char *)target + wf_element_offset(to, index) * wf_dtype_size(to->dtype);
        wf_element_store(to->dtype, wf_read_element(from, source, index), place);
    } while (wf_shape_advance(&to->shape, index));
}

/* A stand-in for the node whose layout is row-major. */
static wf_node packed(const wf_node *node) {
    return (wf_node){.op = WF_OP_RESHAPE, .dtype = node->dtype, .shape = node->shape};
}

static wf_status compute(const wf_node *node, value *values, const char **fault) {
    wf_evaluation job = {.node = node, .result = values[node->id].data = allocate(node)};
    if (!job.result) return wf_fail_out_of_memory();
    for (int i = 0; i < node->operand_count; i++) job.operands[i] = values[node->operands[i]->id].data;
    wf_status status = wf_evaluate(&job);
    if (job.fault && !*fault) *fault = wf_call_fault(&node->call);
    for (int i = 0; i < node->operand_count; i++) {
        value *used = &values[node->operands[i]->id];
        if (--used->uses || node->operands[i]->op == WF_OP_INPUT) continue;
        free(used->data);
        used->data = NULL;
    }
    return status;
}

static wf_status compute_all(const wf_graph *graph, value *values, const char **fault) {
    WF_EACH (node, graph->nodes)
        if ((*node)->operand_count && compute(*node, values, fault)) return wf_last_status();
    WF_EACH (sink, graph->sinks) {
        value *result = &values[sink->value->id];
        if (sink->value->op != WF_OP_INPUT || result->saved) continue;
        if (!(result->saved = allocate(sink->value))) return wf_fail_out_of_memory();
        wf_node layout = packed(sink->value);
        copy_elements(&layout, result->saved, sink->value, result->data);
    }
    return WF_OK;
}

static void store_sinks(const wf_graph *graph, const value *values, void *const *outputs) {
    WF_EACH (sink, graph->sinks) {
        const value *result = &values[sink->value->id];
        wf_node layout = packed(sink->value);
        void *target = sink->input ? values[sink->input->id].data : *outputs++;
        copy_elements(sink->input ? sink->input : &layout, target, result->saved ? &layout : sink->value,
                      result->saved ? result->saved : result->data);
    }
}

wf_status wf_reference_run(const wf_graph *graph, void *const *inputs, void *const *outputs,
                           const char **fault) {
    value *values = calloc((size_t)graph->nodes.count + 1, sizeof *values);
    if (!values) return wf_fail_out_of_memory();
    WF_EACH (node, graph->nodes) {
        if ((*node)->op == WF_OP_INPUT) values[(*node)->id].data = *inputs++;
        for (int i = 0; i < (*node)->operand_count; i++) values[(*node)->operands[i]->id].uses++;
    }
    WF_EACH (sink, graph->sinks) values[sink->value->id].uses++;

    const char *first_fault = NULL;
    wf_status status = compute_all(graph, values, &first_fault);
    if (status == WF_OK) store_sinks(graph, values, outputs);
    if (first_fault) *fault = first_fault;
    WF_EACH (node, graph->nodes)
        free((*node)->op == WF_OP_INPUT ? values[(*node)->id].saved : values[(*node)->id].data);
    free(values);
    return status;
}
