/* A plan's life: compiling it, running it, listing its tensors and freeing it. */
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

#include "graph/finite.h"
#include "graph/reference.h"

static void add_slot(wf_plan *plan, const char *name, wf_role role, const wf_node *node,
                     const int64_t *strides) {
    wf_slot slot = {.name = name, .role = role};
    if (wf_form_make(&slot.form, node->dtype, node->shape.rank, node->shape.dims, strides))
        wf_arena_throw(&plan->arena, wf_fail(WF_ERROR_ARGUMENT, "\"%s\": %s", name, wf_last_error()));
    if (role != WF_ROLE_INPUT) WF_PUSH(&plan->arena, plan->written, plan->slots.count);
    WF_PUSH(&plan->arena, plan->slots, slot);
}

static void make_slots(void *context) {
    wf_plan *plan = context;
    const wf_graph *graph = plan->graph;
    bool *assigned = WF_NEW(&plan->arena, bool, graph->nodes.count);
    WF_EACH (sink, graph->sinks)
        if (sink->input) assigned[sink->input->id] = true;
    WF_EACH (each, graph->nodes) {
        const wf_node *node = *each;
        if (node->op != WF_OP_INPUT) continue;
        wf_role role = assigned[node->id] ? WF_ROLE_STATE : WF_ROLE_INPUT;
        add_slot(plan, node->as.input.name, role, node, node->as.input.strides);
    }
    plan->input_count = plan->slots.count;
    WF_EACH (sink, graph->sinks)
        if (!sink->input) add_slot(plan, sink->name, WF_ROLE_OUTPUT, sink->value, NULL);

    WF_EACH (slot, plan->slots)
        *wf_table_slot(&plan->arena, &plan->names, slot->name, strlen(slot->name)) = slot;
    plan->unchecked.items = WF_NEW(&plan->arena, int32_t, plan->slots.count);
    plan->addresses = WF_NEW(&plan->arena, void *, plan->slots.count);
    plan->reaches = WF_NEW(&plan->arena, wf_reach, plan->slots.count);
    plan->alignments = WF_NEW(&plan->arena, int32_t, plan->slots.count);
}

/* Takes the graph, which may be NULL from a failure. */
static wf_plan *compile_copy(wf_graph *copy, wf_queue *queue, const wf_options *options) {
    if (!copy) return NULL;
    wf_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return wf_graph_free(copy), wf_fail_out_of_memory(), NULL;
    plan->queue = wf_queue_retain(queue);
    plan->graph = copy;
    plan->options = options ? *options : wf_default_options;
    if (wf_arena_try(&plan->arena, make_slots, plan) || wf_plan_start_binding(plan))
        return wf_plan_free(plan), NULL;
    return plan;
}

wf_plan *wf_compile_on(const wf_graph *graph, wf_queue *queue, const wf_options *options) {
    if (WF_MISSING(graph) || WF_MISSING(queue)) return NULL;
    wf_graph *copy = wf_graph_rewrite(graph, NULL, NULL);
    return compile_copy(options && options->check_finite ? wf_graph_check_finite(copy) : copy, queue,
                        options);
}

wf_plan *wf_compile(const wf_graph *graph, wf_device *device, const wf_options *options) {
    if (WF_MISSING(graph) || WF_MISSING(device)) return NULL;
    return wf_compile_on(graph, &device->queue, options);
}

wf_plan *wf_plan_clone(const wf_plan *plan, wf_queue *queue) {
    if (WF_MISSING(plan)) return NULL;
    return compile_copy(wf_graph_rewrite(plan->graph, NULL, NULL), queue ? queue : plan->queue,
                        &plan->options);
}

void wf_plan_free(wf_plan *plan) {
    if (!plan) return;
    if (plan->variant_count) wf_queue_finish(plan->queue);
    for (int32_t i = 0; i < plan->variant_count; i++) wf_variant_free(plan->variants[i]);
    WF_EACH (slot, plan->slots) wf_tensor_free(slot->tensor);
    wf_graph_free(plan->graph);
    wf_arena_free(&plan->arena);
    wf_queue_release(plan->queue);
    free(plan);
}

wf_tensor *wf_eval(const wf_node *node, wf_device *device) {
    if (WF_MISSING(node) || WF_MISSING(device)) return NULL;
    wf_plan *plan = compile_copy(wf_graph_of_node(node), &device->queue, NULL);
    if (!plan) return NULL;
    bool failed = wf_plan_run(plan) || wf_plan_wait(plan);
    wf_tensor *result = failed ? NULL : wf_tensor_retain(plan->slots.items[0].tensor);
    wf_plan_free(plan);
    return result;
}

wf_status wf_plan_interpret(wf_plan *plan, const char **fault) {
    return wf_reference_run(plan->graph, plan->addresses, plan->addresses + plan->input_count, fault);
}

wf_status wf_plan_run(wf_plan *plan) {
    if (WF_MISSING(plan)) return WF_ERROR_ARGUMENT;
    wf_status status = plan->unchecked.count ? wf_plan_check_bindings(plan) : WF_OK;
    if (status) return status;
    if (plan->variant) return wf_executable_run(&plan->variant->executable, plan->queue);

    const char *fault = NULL;
    status = wf_plan_interpret(plan, &fault);
    if (fault) wf_queue_note_fault(plan->queue, fault);
    return status;
}

wf_status wf_plan_wait(wf_plan *plan) {
    return WF_MISSING(plan) ? WF_ERROR_ARGUMENT : wf_queue_wait(plan->queue);
}

bool wf_plan_done(wf_plan *plan) {
    if (WF_MISSING(plan)) return true;
    const wf_queue *queue = plan->queue;
    const wf_stream_functions *streams = queue->device->backend->streams;
    return !streams || streams->idle(queue->device, queue->stream);
}

wf_queue *wf_plan_queue(const wf_plan *plan) { return WF_MISSING(plan) ? NULL : plan->queue; }

int32_t wf_plan_tensor_count(const wf_plan *plan) { return WF_MISSING(plan) ? -1 : plan->slots.count; }

int32_t wf_plan_tensor_index(const wf_plan *plan, const char *name) {
    if (WF_MISSING(plan) || WF_MISSING(name)) return -1;
    const wf_slot *slot = wf_table_get(&plan->names, name, strlen(name));
    if (!slot) return wf_fail(WF_ERROR_ARGUMENT, "the plan has no input or output called \"%s\"", name), -1;
    return (int32_t)(slot - plan->slots.items);
}

const wf_slot *wf_plan_slot(const wf_plan *plan, int32_t index) {
    if (WF_MISSING(plan)) return NULL;
    if (index >= 0 && index < plan->slots.count) return &plan->slots.items[index];
    wf_fail(WF_ERROR_ARGUMENT, "the plan has %d tensors, so none has the index %d", plan->slots.count, index);
    return NULL;
}

const char *wf_plan_tensor_name(const wf_plan *plan, int32_t index) {
    const wf_slot *slot = wf_plan_slot(plan, index);
    return slot ? slot->name : NULL;
}

wf_role wf_plan_tensor_role(const wf_plan *plan, int32_t index) {
    const wf_slot *slot = wf_plan_slot(plan, index);
    return slot ? slot->role : -1;
}

wf_dtype wf_plan_tensor_dtype(const wf_plan *plan, int32_t index) {
    const wf_slot *slot = wf_plan_slot(plan, index);
    return slot ? slot->form.dtype : -1;
}

int32_t wf_plan_tensor_rank(const wf_plan *plan, int32_t index) {
    const wf_slot *slot = wf_plan_slot(plan, index);
    return slot ? slot->form.shape.rank : -1;
}

const int64_t *wf_plan_tensor_shape(const wf_plan *plan, int32_t index) {
    const wf_slot *slot = wf_plan_slot(plan, index);
    return slot ? slot->form.shape.dims : NULL;
}

const int64_t *wf_plan_tensor_strides(const wf_plan *plan, int32_t index) {
    const wf_slot *slot = wf_plan_slot(plan, index);
    return slot ? slot->form.strides : NULL;
}
