/* A plan's life: compiling it, listing its tensors and freeing it. */
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

#include "graph/finite.h"
#include "runtime/ranges.h"

static void add_slot(wf_plan *plan, const char *name, wf_role role, const wf_node *node,
                     const int64_t *strides) {
    wf_slot slot = {.name = name, .role = role};
    if (wf_form_make(&slot.form, node->dtype, node->shape.rank, node->shape.dims, strides))
        wf_arena_throw(&plan->arena, wf_fail(WF_ERROR_ARGUMENT, "\"%s\": %s", name, wf_last_error()));
    if (role != WF_ROLE_INPUT) WF_PUSH(&plan->arena, plan->written, plan->slots.count);
    WF_PUSH(&plan->arena, plan->slots, slot);
}

static const char *make_label(wf_plan *plan) {
    enum { MOST_NAMES = 3 };
    wf_text label = {.arena = &plan->arena};
    wf_text_printf(&label, "run");
    /* Outputs are last, and say more than state does. */
    for (int32_t i = 0; i < plan->written.count && i < MOST_NAMES; i++)
        wf_text_printf(&label, "%s %s", i ? "," : "",
                       plan->slots.items[plan->written.items[plan->written.count - 1 - i]].name);
    return wf_text_string(&label);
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
    WF_EACH (stored, graph->stored) {
        int32_t index = wf_plan_tensor_index(plan, stored->name);
        if (index < 0 || wf_form_from_words(&plan->slots.items[index].form, stored->dtype))
            wf_arena_throw(&plan->arena, WF_ERROR_ARGUMENT);
    }
    plan->label = make_label(plan);
    plan->unchecked.items = WF_NEW(&plan->arena, int32_t, plan->slots.count);
    plan->addresses = WF_NEW(&plan->arena, void *, plan->slots.count);
    plan->reaches = WF_NEW(&plan->arena, wf_reach, plan->slots.count);
    plan->alignments = WF_NEW(&plan->arena, int32_t, plan->slots.count);
}

wf_plan *wf_plan_new(wf_graph *graph, wf_queue *queue, const wf_options *options, wf_code *code,
                     const wf_bundle *bundle) {
    if (!graph) return NULL;
    WF_RANGE("compile");
    wf_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return wf_graph_free(graph), wf_fail_out_of_memory(), NULL;
    plan->queue = wf_queue_retain(queue);
    plan->graph = graph;
    plan->options = options ? *options : wf_default_options;
    if (wf_arena_try(&plan->arena, make_slots, plan) || wf_plan_start_binding(plan, code, bundle))
        return wf_plan_free(plan), NULL;
    return plan;
}

wf_plan *wf_compile_on(const wf_graph *graph, wf_queue *queue, const wf_options *options) {
    if (WF_MISSING(graph) || WF_MISSING(queue)) return NULL;
    wf_graph *copy = wf_graph_rewrite(graph, NULL, NULL);
    if (options && options->check_finite) copy = wf_graph_check_finite(copy);
    return wf_plan_new(copy, queue, options, NULL, NULL);
}

wf_plan *wf_compile(const wf_graph *graph, wf_device *device, const wf_options *options) {
    if (WF_MISSING(graph) || WF_MISSING(device)) return NULL;
    return wf_compile_on(graph, &device->queue, options);
}

wf_plan *wf_plan_clone(const wf_plan *plan, wf_queue *queue) {
    if (WF_MISSING(plan)) return NULL;
    if (!queue) queue = plan->queue;
    wf_code *code = plan->variant && queue->device == plan->queue->device ? plan->variants[0]->code : NULL;
    return wf_plan_new(wf_graph_rewrite(plan->graph, NULL, NULL), queue, &plan->options, code, NULL);
}

void wf_plan_free(wf_plan *plan) {
    if (!plan) return;
    if (plan->variant_count) wf_queue_finish(plan->queue);
    for (int32_t i = 0; i < plan->variant_count; i++) wf_variant_free(plan->variants[i]);
    WF_EACH (slot, plan->slots) wf_tensor_free(slot->tensor);
    wf_tensor_free(plan->loop_count);
    wf_graph_free(plan->graph);
    wf_arena_free(&plan->arena);
    wf_queue_release(plan->queue);
    free(plan);
}

wf_tensor *wf_eval(const wf_node *node, wf_device *device) {
    if (WF_MISSING(node) || WF_MISSING(device)) return NULL;
    wf_plan *plan = wf_plan_new(wf_graph_of_node(node), &device->queue, NULL, NULL, NULL);
    if (!plan) return NULL;
    bool failed = wf_plan_run(plan) || wf_plan_wait(plan);
    wf_tensor *result = failed ? NULL : wf_tensor_retain(plan->slots.items[0].tensor);
    wf_plan_free(plan);
    return result;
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
