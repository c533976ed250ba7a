/* Where values enter and leave a graph: inputs, outputs and assignments.
 *
 * A result that cannot be recorded spoils the graph, so that checking wf_compile alone is enough. */
#include "graph/build.h"
#include "graph/stored.h"

/* The graph's own copy of a name that nothing has yet. */
static const char *claim_name(wf_graph *graph, const char *name) {
    if (!name || !*name) return wf_refuse(graph, "the name is empty");
    void **slot = wf_table_slot(&graph->arena, &graph->builder->names, name, strlen(name));
    if (slot && *slot) return wf_refuse(graph, "the name \"%s\" is taken", name);
    if (!slot || !(*slot = wf_arena_string(&graph->arena, name))) return wf_call_fail(graph);
    return *slot;
}

/* A stride that is never used, on an axis of one element or in an empty tensor, is made row-major. */
static bool set_strides(wf_graph *graph, wf_node *model, const int64_t *strides) {
    int64_t packed = 1, room = WF_MAX_SIZE / wf_dtype_size(model->dtype) - 1;
    for (int axis = model->shape.rank - 1; axis >= 0; axis--) {
        int64_t dim = model->shape.dims[axis], stride = packed;
        if (strides && dim > 1 && wf_shape_count(&model->shape)) {
            stride = strides[axis];
            if (stride > room / (dim - 1) || stride < -room / (dim - 1))
                return wf_refuse(graph, "the strides of %s span too many bytes", wf_node_label(model).text);
            room -= (stride < 0 ? -stride : stride) * (dim - 1);
        }
        model->as.input.strides[axis] = stride;
        packed *= dim;
    }
    return true;
}

wf_node *wf_input_strided(wf_graph *owner, const char *name, wf_dtype dtype, int32_t rank,
                          const int64_t *dims, const int64_t *strides) {
    if (wf_stored_type_of(dtype)) return wf_stored_input(owner, name, dtype, rank, dims, strides);
    WF_CALL_SCOPE = wf_call_open("input", owner);
    wf_shape shape;
    if (!graph || !wf_check_dtype(graph, dtype, WF_KINDS_ANY) || !wf_read_shape(graph, &shape, rank, dims))
        return NULL;
    wf_node model = wf_model(WF_OP_INPUT, dtype, &shape, 0, NULL);
    if (!wf_check_shape(graph, &shape, dtype) || !set_strides(graph, &model, strides)) return NULL;
    model.as.input.name = claim_name(graph, name);
    return model.as.input.name ? wf_node_intern(graph, &model) : NULL;
}

wf_node *wf_input(wf_graph *graph, const char *name, wf_dtype dtype, int32_t rank, const int64_t *shape) {
    return wf_input_strided(graph, name, dtype, rank, shape, NULL);
}

wf_node *wf_input_scalar(wf_graph *owner, const char *name, wf_dtype dtype) {
    WF_CALL_ON(owner);
    return wf_weak_if(true, wf_input(graph, name, dtype, 0, NULL));
}

static bool add_sink(wf_graph *graph, wf_sink sink) {
    return sink.value && sink.name && (WF_PUSH(&graph->arena, graph->sinks, sink) || wf_call_fail(graph));
}

wf_status wf_output(wf_graph *owner, const char *name, wf_node *value) {
    WF_CALL_ON(owner);
    if (!graph) return wf_last_status();
    bool added = wf_check_operands(graph, 1, &value) &&
                 add_sink(graph, (wf_sink){.value = wf_settle(value), .name = claim_name(graph, name)});
    return added ? WF_OK : wf_graph_spoil(graph);
}

static bool add_assignment(wf_graph *graph, wf_node *input, wf_node *value) {
    if (!input || !wf_stored_assignment(&input, &value)) return false;
    if (input->op != WF_OP_INPUT) return wf_refuse(graph, "only an input can be assigned to");
    const char *name = input->as.input.name;
    if (!value->weak && value->dtype != input->dtype)
        return wf_refuse(graph, "\"%s\" is of another type, so cast the value", name);
    value = wf_conform_update(value, input->dtype, &input->shape);
    void **assigned = wf_note(input, "assigned");
    if (!assigned) return false;
    if (*assigned) return wf_refuse(graph, "\"%s\" is already assigned to", name);
    *assigned = value;
    return add_sink(graph, (wf_sink){.value = value, .name = name, .input = input});
}

wf_status wf_assign(wf_node *input, wf_node *value) {
    WF_CALL(input, value);
    if (graph && add_assignment(graph, wf_strong(input), value)) return WF_OK;
    return wf_graph_spoil(wf_node_graph(input ? input : value));
}
