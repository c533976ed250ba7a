/* Nodes with no operands that need no binding: scalars, constants and ranges. */
#include <inttypes.h>

#include "graph/build.h"
#include "graph/element.h"
#include "graph/stored.h"

wf_node *wf_make_literal(wf_graph *graph, wf_dtype dtype, const wf_shape *shape, wf_element value) {
    if (!wf_check_shape(graph, shape, dtype)) return NULL;
    wf_node model = wf_model(WF_OP_LITERAL, dtype, shape, 0, NULL);
    model.as.literal = value;
    return wf_node_intern(graph, &model);
}

wf_node *wf_make_full(wf_graph *graph, wf_dtype dtype, const wf_shape *shape, double value) {
    return wf_make_literal(graph, dtype, shape, wf_element_cast((wf_element){.real = value}, WF_F64, dtype));
}

wf_node *wf_full_like(const wf_node *x, double value) {
    return x ? wf_make_full(x->graph, x->dtype, &x->shape, value) : NULL;
}

/* Bit for bit, so the two zeros differ. */
bool wf_is_literal(const wf_node *x, double value) {
    return x->op == WF_OP_LITERAL &&
           wf_element_cast(x->as.literal, x->dtype, WF_F64).natural == (wf_element){.real = value}.natural;
}

static wf_node *weak_scalar(wf_graph *owner, wf_dtype dtype, wf_element value) {
    WF_CALL_SCOPE = wf_call_open("scalar", owner);
    if (!graph) return NULL;
    wf_node model = wf_model(WF_OP_LITERAL, dtype, &(wf_shape){0}, 0, NULL);
    model.weak = true;
    model.as.literal = value;
    return wf_node_intern(graph, &model);
}

wf_node *wf_scalar(wf_graph *graph, double value) {
    return weak_scalar(graph, WF_F64, (wf_element){.real = value});
}

wf_node *wf_scalar_int(wf_graph *graph, int64_t value) {
    return weak_scalar(graph, WF_I64, (wf_element){.integer = value});
}

wf_node *wf_scalar_uint(wf_graph *graph, uint64_t value) {
    return weak_scalar(graph, value > INT64_MAX ? WF_U64 : WF_I64, (wf_element){.natural = value});
}

wf_node *wf_full(wf_graph *owner, wf_dtype dtype, int32_t rank, const int64_t *dims, double value) {
    WF_CALL_ON(owner);
    wf_shape shape;
    if (!graph || !wf_check_dtype(graph, dtype, WF_KINDS_ANY) || !wf_read_shape(graph, &shape, rank, dims))
        return NULL;
    return wf_make_full(graph, dtype, &shape, value);
}

static wf_node *stored_constant(wf_graph *graph, wf_node *model, const void *data, size_t bytes) {
    wf_digest digest = model->as.constant.digest = wf_digest_of(data, bytes);
    if (!(model->as.constant.data = wf_constant_store(digest, data, bytes))) return wf_call_fail(graph);
    wf_node *node = wf_node_intern(graph, model);
    wf_constant_hold(model->as.constant.data, -1);
    return node;
}

wf_node *wf_constant(wf_graph *owner, wf_dtype dtype, int32_t rank, const int64_t *dims, const void *data,
                     size_t bytes) {
    if (wf_stored_type_of(dtype)) return wf_stored_constant_of(owner, dtype, rank, dims, data, bytes);
    WF_CALL_ON(owner);
    wf_shape shape;
    if (!graph || !wf_check_dtype(graph, dtype, WF_KINDS_ANY) || !wf_read_shape(graph, &shape, rank, dims) ||
        !wf_check_shape(graph, &shape, dtype))
        return NULL;
    wf_node model = wf_model(WF_OP_CONSTANT, dtype, &shape, 0, NULL);
    size_t size = (size_t)wf_dtype_size(dtype), needed = size * (size_t)wf_shape_count(&shape);
    if (bytes != needed)
        return wf_refuse(graph, "%s takes %zu bytes, not %zu", wf_node_label(&model).text, needed, bytes);
    if (!bytes) return wf_make_full(graph, dtype, &shape, 0);
    if (!data) return wf_refuse(graph, "the data is NULL");
    bool uniform = !memcmp(data, (const char *)data + size, bytes - size);
    return uniform ? wf_make_literal(graph, dtype, &shape, wf_element_load(dtype, data))
                   : stored_constant(graph, &model, data, bytes);
}

wf_node *wf_positions(wf_graph *graph, const wf_shape *shape, int32_t axis) {
    if (shape->dims[axis] == 1) return wf_make_full(graph, WF_I64, shape, 0);
    wf_node iota = wf_model(WF_OP_IOTA, WF_I64, WF_SHAPE(shape->dims[axis]), 0, NULL);
    return wf_spread(wf_make(graph, &iota), shape, ~(1u << axis));
}

wf_node *wf_arange(wf_graph *owner, wf_dtype dtype, int64_t start, int64_t stop, int64_t step) {
    WF_CALL_ON(owner);
    if (!graph || !wf_check_dtype(graph, dtype, WF_KINDS_NUMBER)) return NULL;
    if (step == 0) return wf_refuse(graph, "the step is 0");
    __int128 count = ((__int128)stop - start + step - (step > 0 ? 1 : -1)) / step;
    if (count <= 0) return wf_make_full(graph, dtype, WF_SHAPE(0), 0);
    if (count > WF_MAX_SIZE) return wf_refuse(graph, "the range is too large");

    wf_node *first = wf_scalar_int(graph, start),
            *last = wf_scalar_int(graph, (int64_t)(start + (count - 1) * step));
    if (!wf_cast(first, dtype) || !wf_cast(last, dtype)) return NULL;
    wf_node *steps = wf_mul(wf_positions(graph, WF_SHAPE((int64_t)count), 0), wf_scalar_int(graph, step));
    return wf_cast(wf_add(steps, first), dtype);
}
