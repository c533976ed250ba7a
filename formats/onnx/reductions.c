/* Reductions, running sums and the softmax family. */
#include <math.h>

#include "formats/onnx/step.h"

#define REDUCER(name) static wf_node *name(wf_node *x, int32_t count, const int32_t *axes, bool keep)

REDUCER(sum_of_magnitudes) { return wf_sum(wf_abs(x), count, axes, keep); }
REDUCER(sum_of_squares) { return wf_sum(wf_square(x), count, axes, keep); }
REDUCER(root_of_squares) { return wf_sqrt(sum_of_squares(x, count, axes, keep)); }
REDUCER(log_of_sum) { return wf_log(wf_sum(x, count, axes, keep)); }

REDUCER(mean) { return wf_mean(wf_node_is_float(x) ? x : wf_cast(x, WF_F64), count, axes, keep); }

/* Over no elements, an extreme is the type's other end, where weft's is an error. */
static wf_node *filled_like(wf_node *x, double value) {
    if (wf_node_dtype(x) == WF_BOOL) value = value > 0;
    return wf_full(wf_node_graph(x), wf_node_dtype(x), 0, NULL, value);
}

static wf_node *extreme(wf_reducer *reducer, double empty, wf_node *x, int32_t count, const int32_t *axes,
                        bool keep) {
    if (wf_node_size(x)) return reducer(x, count, axes, keep);
    wf_node *shaped = wf_any(x, count, axes, keep);
    return shaped ? wf_broadcast(filled_like(x, empty), wf_node_rank(shaped), wf_node_shape(shaped)) : NULL;
}

REDUCER(largest) { return extreme(wf_max, -INFINITY, x, count, axes, keep); }
REDUCER(smallest) { return extreme(wf_min, INFINITY, x, count, axes, keep); }

static wf_node *reduce(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t axes[WF_MAX_RANK], count = wf_step_axes(step, 1, wf_node_rank(x), axes);
    bool all = !wf_step_integer(step, "noop_with_empty_axes", 0) && count <= 0;
    return step->operation->mapping->reducer(x, count > 0 ? count : 0, all ? NULL : axes,
                                             wf_step_integer(step, "keepdims", 1));
}

static wf_node *pool_globally(wf_step *step) {
    static const int32_t places[] = {2, 3, 4, 5, 6, 7};
    wf_node *x = wf_step_input(step, 0);
    return step->operation->mapping->reducer(x, wf_step_shape(step, x, 2).rank - 2, places, true);
}

static wf_node *position(wf_step *step, wf_node *(*find)(wf_node *, int32_t, bool)) {
    wf_node *x = wf_step_input(step, 0);
    int32_t axis = wf_step_axis(step, wf_step_integer(step, "axis", 0), wf_node_rank(x));
    bool keep = wf_step_integer(step, "keepdims", 1);
    if (!wf_step_integer(step, "select_last_index", 0)) return find(x, axis, keep);
    return wf_sub(wf_step_whole(step, wf_node_dim(x, axis) - 1), find(wf_flip(x, axis), axis, keep));
}

static wf_node *arg_max(wf_step *step) { return position(step, wf_argmax); }
static wf_node *arg_min(wf_step *step) { return position(step, wf_argmin); }

static wf_node *accumulate(wf_step *step, wf_node *(*scan)(wf_node *, int32_t), int64_t start) {
    wf_node *x = wf_step_input(step, 0);
    int32_t rank = wf_node_rank(x),
            axis = wf_step_axis(step, wf_step_setting(step, 1, "axis", WF_REQUIRED), rank);
    bool reverse = wf_step_integer(step, "reverse", 0);
    int64_t before[WF_MAX_RANK] = {0}, after[WF_MAX_RANK] = {0};
    before[axis] = wf_step_integer(step, "exclusive", 0) != 0;
    after[axis] = -before[axis];
    x = scan(wf_pad(reverse ? wf_flip(x, axis) : x, rank, before, after, wf_step_whole(step, start)), axis);
    return reverse ? wf_flip(x, axis) : x;
}

static wf_node *running_sum(wf_step *step) { return accumulate(step, wf_cumsum, 0); }
static wf_node *running_product(wf_step *step) { return accumulate(step, wf_cumprod, 1); }

/* Before opset 13 these work on the axis and all later ones together. */
static wf_node *along_axis(wf_step *step, wf_node *(*normalize)(wf_node *, int32_t)) {
    wf_node *x = wf_step_input(step, 0);
    wf_dims dims = wf_step_shape(step, x, 1);
    int32_t axis = wf_step_axis(step, wf_step_integer(step, "axis", step->opset < 13 ? 1 : -1), dims.rank);
    if (step->opset >= 13 || axis == dims.rank - 1) return normalize(x, axis);
    wf_node *rows = WF_RESHAPE(x, wf_dims_product(&dims, 0, axis), wf_dims_product(&dims, axis, dims.rank));
    return wf_reshape(normalize(wf_step_need(step, rows), 1), dims.rank, dims.at);
}

static wf_node *first_largest(wf_node *x, int32_t axis) {
    wf_node *at = wf_arange(wf_node_graph(x), WF_I64, 0, wf_node_dim(x, axis), 1);
    return wf_cast(wf_eq(wf_argmax(x, axis, true), wf_step_along(at, axis, wf_node_rank(x))),
                   wf_node_dtype(x));
}

static wf_node *softmax(wf_step *step) { return along_axis(step, wf_softmax); }
static wf_node *log_softmax(wf_step *step) { return along_axis(step, wf_log_softmax); }
static wf_node *hardmax(wf_step *step) { return along_axis(step, first_largest); }

#define BY(function) .map = reduce, .reducer = function, .flags = WF_MAP_WIDE, .fixed = WF_OPERAND(1)

const wf_onnx_mapping wf_onnx_reductions[] = {
    {"ArgMax", .map = arg_max},
    {"ArgMin", .map = arg_min},
    {"CumProd", .map = running_product, .flags = WF_MAP_WIDE, .fixed = WF_OPERAND(1)},
    {"CumSum", .map = running_sum, .flags = WF_MAP_WIDE, .fixed = WF_OPERAND(1)},
    {"GlobalAveragePool", .map = pool_globally, .reducer = wf_mean},
    {"GlobalMaxPool", .map = pool_globally, .reducer = wf_max},
    {"Hardmax", .map = hardmax},
    {"LogSoftmax", .map = log_softmax},
    {"ReduceL1", BY(sum_of_magnitudes)},
    {"ReduceL2", BY(root_of_squares)},
    {"ReduceLogSum", BY(log_of_sum)},
    {"ReduceLogSumExp", BY(wf_logsumexp)},
    {"ReduceMax", BY(largest)},
    {"ReduceMean", BY(mean)},
    {"ReduceMin", BY(smallest)},
    {"ReduceProd", BY(wf_prod)},
    {"ReduceSum", BY(wf_sum)},
    {"ReduceSumSquare", BY(sum_of_squares)},
    {"Softmax", .map = softmax},
    {0},
};
