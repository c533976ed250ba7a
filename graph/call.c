/* API calls in progress, a graph's first failure, and the checks of arguments. */
#include "graph/call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "graph/finite.h"
#include "graph/stored.h"

/* wf_assign(NULL, NULL) cannot tell which graph it spoils. Such calls are counted, and a graph is spoilt
 * if there has been one since it failed. */
static atomic_uint_fast64_t lost_sinks;

WF_PRINTF(3, 4) static void append(char *text, size_t room, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, room - used, format, arguments);
    va_end(arguments);
}

wf_label wf_shape_label(const wf_shape *shape) {
    wf_label label = {"["};
    for (int axis = 0; axis < shape->rank; axis++)
        append(label.text, sizeof label.text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    append(label.text, sizeof label.text, "]");
    return label;
}

wf_label wf_node_label(const wf_node *node) {
    const char *weak = wf_is_float(node->dtype) ? "weak float" : "weak integer";
    wf_label label = {""};
    append(label.text, sizeof label.text, "%s%s", node->weak ? weak : wf_dtype_name(node->dtype),
           node->weak && !node->shape.rank ? "" : wf_shape_label(&node->shape).text);
    return label;
}

/* A NULL usually comes from an earlier failure, whose message is the useful one. */
static wf_graph *no_graph(const char *name) {
    if (wf_last_status() == WF_OK) wf_fail(WF_ERROR_ARGUMENT, "%s: an argument is NULL", name);
    return NULL;
}

wf_graph *wf_call_open(const char *name, wf_graph *graph) {
    if (!graph) return no_graph(name);
    struct wf_builder *builder = graph->builder;
    if (builder->depth++ == 0) {
        builder->call = (wf_call){.name = name, .serial = ++builder->serials};
        builder->argument_count = 0;
        builder->call_failed = false;
    }
    return graph;
}

void wf_call_end(wf_graph *const *graph) {
    if (*graph) (*graph)->builder->depth--;
}

wf_graph *wf_call_begin(const char *name, int32_t count, wf_node *const *operands) {
    if (count <= 0) {
        wf_fail(WF_ERROR_ARGUMENT, "%s: there are no operands", name);
        return NULL;
    }
    wf_graph *graph = NULL;
    for (int i = 0; operands && i < count && !graph; i++) graph = wf_node_graph(operands[i]);
    if (!wf_call_open(name, graph) || wf_check_operands(graph, count, operands)) return graph;
    wf_call_end(&graph);
    return NULL;
}

void *wf_call_fail(wf_graph *graph) {
    struct wf_builder *builder = graph->builder;
    builder->call_failed = true;
    if (builder->status == WF_OK) {
        builder->status = wf_last_status();
        builder->lost_sinks = lost_sinks;
        snprintf(builder->error, sizeof builder->error, "%s", wf_last_error());
    }
    return NULL;
}

void *wf_refuse(wf_graph *graph, const char *format, ...) {
    const struct wf_builder *builder = graph->builder;
    if (builder->call_failed) return NULL;
    char operands[512] = "", cause[512];
    for (int i = 0; i < builder->argument_count; i++)
        append(operands, sizeof operands, "%s%s", i ? ", " : "(", wf_node_label(builder->arguments[i]).text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    wf_fail(WF_ERROR_ARGUMENT, "%s%s%s%s: %s", builder->call.gradient ? "gradient of " : "",
            builder->call.name, operands, *operands ? ")" : "", cause);
    return wf_call_fail(graph);
}

wf_status wf_graph_spoil(wf_graph *graph) {
    if (graph)
        graph->builder->spoilt = true;
    else
        lost_sinks++;
    return wf_last_status();
}

static bool is_spoilt(const struct wf_builder *builder) {
    return builder->spoilt || (builder->status != WF_OK && builder->lost_sinks != lost_sinks);
}

wf_status wf_graph_check(const wf_graph *graph) {
    return is_spoilt(graph->builder) ? wf_fail(graph->builder->status, "%s", graph->builder->error) : WF_OK;
}

const char *wf_graph_error(const wf_graph *graph) {
    return graph && graph->builder->status != WF_OK ? graph->builder->error : NULL;
}

void wf_graph_clear_error(wf_graph *graph) {
    if (!graph || graph->builder->spoilt) return;
    graph->builder->status = WF_OK;
    graph->builder->call_failed = false;
}

bool wf_check_operands(wf_graph *graph, int32_t count, wf_node *const *operands) {
    struct wf_builder *builder = graph->builder;
    if (count < 0) return wf_refuse(graph, "the count %d is negative", count);
    if (count && !operands) return wf_refuse(graph, "an array of operands is NULL");
    for (int i = 0; i < count; i++) {
        if (!operands[i] && builder->status == WF_OK) return wf_refuse(graph, "an operand is NULL");
        if (!operands[i]) {
            if (wf_last_status() == WF_OK) wf_fail(builder->status, "%s", builder->error);
            return wf_call_fail(graph);
        }
        if (builder->depth == 1 && builder->argument_count < WF_MAX_OPERANDS)
            builder->arguments[builder->argument_count++] = operands[i];
        if (operands[i]->graph != graph) return wf_refuse(graph, "the operands belong to different graphs");
        if (builder->depth == 1) wf_expose(operands[i]);
    }
    return true;
}

bool wf_check_optional(wf_graph *graph, wf_node *operand) {
    const struct wf_builder *builder = graph->builder;
    bool failed = builder->depth == 1 ? builder->status != WF_OK : builder->call_failed;
    return (!operand && !failed) || wf_check_operands(graph, 1, &operand);
}

bool wf_check_dtype(wf_graph *graph, wf_dtype dtype, wf_kind kinds) {
    if (wf_stored_type_of(dtype))
        return wf_refuse(graph, "%s is only for storage, so use its compute type and cast",
                         wf_dtype_name(dtype));
    if (dtype < 0 || dtype >= WF_DTYPE_COUNT) return wf_refuse(graph, "%d is not an element type", dtype);
    if (wf_dtype_kind(dtype) & kinds) return true;
    const char *wanted = kinds == WF_KIND_FLOAT  ? "a float type"
                         : kinds & WF_KIND_FLOAT ? "a number type"
                                                 : "an integer type";
    return wf_refuse(graph, "needs %s, not %s", wanted, wf_dtype_name(dtype));
}

bool wf_check_shape(wf_graph *graph, const wf_shape *shape, wf_dtype dtype) {
    /* Empty axes do not excuse the others, whose product is still used for strides. */
    int64_t bytes = wf_dtype_size(dtype);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (dim < 0)
            return wf_refuse(graph, "the shape %s has a negative length", wf_shape_label(shape).text);
        if (dim && (__builtin_mul_overflow(bytes, dim, &bytes) || bytes > WF_MAX_SIZE))
            return wf_refuse(graph, "the shape %s is too large", wf_shape_label(shape).text);
    }
    return true;
}

bool wf_read_shape(wf_graph *graph, wf_shape *shape, int32_t rank, const int64_t *dims) {
    if (rank < 0 || rank > WF_MAX_RANK)
        return wf_refuse(graph, "rank %d is not between 0 and %d", rank, WF_MAX_RANK);
    if (rank && !dims) return wf_refuse(graph, "the shape is NULL");
    wf_shape result = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) result.dims[axis] = dims[axis];
    *shape = result;
    return wf_check_shape(graph, shape, WF_BOOL);
}

bool wf_read_axis(wf_graph *graph, int32_t *axis, int32_t rank) {
    if (*axis < -rank || *axis >= rank)
        return wf_refuse(graph, "axis %d is out of range for rank %d", *axis, rank);
    if (*axis < 0) *axis += rank;
    return true;
}

bool wf_read_axes(wf_graph *graph, uint32_t *mask, int32_t count, const int32_t *axes, int32_t rank) {
    *mask = axes ? 0 : (1u << rank) - 1;
    if (count < 0 || (count && !axes)) return wf_refuse(graph, "there is no list of %d axes", count);
    for (int i = 0; i < count; i++) {
        int32_t axis = axes[i];
        if (!wf_read_axis(graph, &axis, rank)) return false;
        if (*mask >> axis & 1) return wf_refuse(graph, "axis %d is repeated", axis);
        *mask |= 1u << axis;
    }
    return true;
}
