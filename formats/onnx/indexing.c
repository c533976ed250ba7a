/* Operators that read or write at positions given by a tensor. */
#include "formats/onnx/step.h"

static int32_t axis_of(wf_step *step, int64_t usual) {
    return wf_step_axis(step, wf_step_integer(step, "axis", usual), wf_node_rank(wf_step_input(step, 0)));
}

static wf_node *gather(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *indices = wf_step_input(step, 1);
    int32_t axis = axis_of(step, 0);
    if (wf_step_is_known(step, 1) && !wf_node_rank(indices))
        return wf_select(x, axis, wf_step_setting(step, 1, "index", 0));
    return wf_take(x, indices, axis);
}

/* Off the axis, indices may be shorter than the data. This is the part of the data that they cover. */
static wf_node *covered(wf_step *step, int32_t axis, wf_dims *ends) {
    wf_node *x = wf_step_input(step, 0);
    *ends = wf_step_shape(step, wf_step_input(step, 1), wf_node_rank(x));
    ends->at[axis] = INT64_MAX;
    for (int32_t i = 0; i < ends->rank; i++) x = wf_slice(x, i, 0, ends->at[i], 1);
    return x;
}

static wf_node *gather_elements(wf_step *step) {
    int32_t axis = axis_of(step, 0);
    return wf_take_along_axis(covered(step, axis, &(wf_dims){0}), wf_step_input(step, 1), axis);
}

static wf_node *scatter_elements(wf_step *step) {
    int32_t axis = axis_of(step, 0);
    bool add = WF_CHOICE(step, "reduction", "none", "add");
    wf_dims ends;
    wf_node *part = (add ? wf_scatter_add_along_axis : wf_scatter_along_axis)(
        covered(step, axis, &ends), wf_step_input(step, 1), wf_step_input(step, 2), axis);
    return wf_replace_slice(wf_step_input(step, 0), ends.rank, (int64_t[WF_MAX_RANK]){0}, ends.at, NULL,
                            part);
}

/* Joins the axes of the data that the tuples of indices address, after `batch` leading ones, into one, and
 * gives positions along it. A tuple that is out of range on any axis stays so. */
static wf_node *join_tuples(wf_step *step, int32_t batch, wf_node **data) {
    wf_node *tuples = wf_cast(wf_step_input(step, 1), WF_I64), *zero = wf_step_whole(step, 0);
    wf_dims dims = wf_step_shape(step, *data, batch + 1), shape = wf_step_shape(step, tuples, batch + 1);
    int64_t end = batch + shape.at[shape.rank - 1];
    if (end <= batch || end > dims.rank) wf_step_refuse(step, "the tuples of indices do not fit the data");
    wf_node *at = zero, *inside = wf_step_whole(step, 1);
    for (int32_t axis = 0; axis < end; axis++) {
        wf_node *length = wf_step_whole(step, dims.at[axis]);
        wf_node *index = axis < batch ? wf_step_positions(step, shape.at[axis], axis, shape.rank - 1)
                                      : wf_select(tuples, -1, axis - batch);
        index = wf_where(wf_lt(index, zero), wf_add(index, length), index);
        inside = wf_logical_and(inside, wf_logical_and(wf_ge(index, zero), wf_lt(index, length)));
        at = wf_add(wf_mul(at, length), index);
    }
    dims.at[end - 1] = wf_dims_product(&dims, 0, (int32_t)end);
    *data = wf_reshape(*data, dims.rank - (int32_t)end + 1, dims.at + end - 1);
    return wf_where(inside, at, wf_step_whole(step, dims.at[end - 1]));
}

static wf_node *gather_nd(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t batch = wf_step_axis(step, wf_step_count(step, "batch_dims", 0, 0), wf_node_rank(x));
    wf_node *at = join_tuples(step, batch, &x);
    return wf_take(x, at, 0);
}

static wf_node *scatter_nd(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *rows = x, *at = join_tuples(step, 0, &rows);
    bool add = WF_CHOICE(step, "reduction", "none", "add");
    rows = (add ? wf_scatter_add : wf_scatter)(rows, at, wf_step_input(step, 2), 0);
    return wf_reshape(rows, wf_node_rank(x), wf_node_shape(x));
}

static wf_node *tensor_scatter(wf_step *step) {
    wf_node *cache = wf_step_input(step, 0), *update = wf_step_input(step, 1);
    int32_t axis = axis_of(step, -2), rank = wf_node_rank(cache);
    wf_node *at = wf_step_positions(step, wf_step_shape(step, update, rank).at[axis], axis, rank);
    if (wf_step_optional(step, 2)) at = wf_add(at, wf_step_along(wf_step_input(step, 2), 0, rank));
    if (WF_CHOICE(step, "mode", "linear", "circular"))
        at = wf_mod(at, wf_step_whole(step, wf_node_dim(cache, axis)));
    return wf_scatter_along_axis(cache, at, update, axis);
}

static wf_node *one_hot(wf_step *step) {
    wf_node *indices = wf_cast(wf_step_input(step, 0), WF_I64), *values = wf_step_input(step, 2);
    int32_t rank = wf_node_rank(indices) + 1,
            axis = wf_step_axis(step, wf_step_integer(step, "axis", -1), rank);
    int64_t depth = wf_step_bounded(step, "depth", wf_step_setting(step, 1, "depth", WF_REQUIRED), 0);
    indices = wf_where(wf_lt(indices, wf_step_whole(step, 0)), wf_add(indices, wf_step_whole(step, depth)),
                       indices);
    indices = wf_step_need(step, wf_unsqueeze(indices, axis));
    return wf_where(wf_eq(indices, wf_step_positions(step, depth, axis, rank)), wf_select(values, 0, 1),
                    wf_select(values, 0, 0));
}

static wf_node *triangle(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *k = wf_step_optional(step, 1);
    wf_dims dims = wf_step_shape(step, x, 2);
    wf_node *diagonal = wf_sub(wf_step_positions(step, dims.at[dims.rank - 1], 1, 2),
                               wf_step_positions(step, dims.at[dims.rank - 2], 0, 2));
    wf_node *kept =
        (wf_step_integer(step, "upper", 1) ? wf_ge : wf_le)(diagonal, k ? k : wf_step_whole(step, 0));
    return wf_where(kept, x, wf_full(step->graph, wf_node_dtype(x), 0, NULL, 0));
}

static wf_node *reverse_sequence(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t rank = wf_node_rank(x), time = wf_step_axis(step, wf_step_integer(step, "time_axis", 0), rank),
            batch = wf_step_axis(step, wf_step_integer(step, "batch_axis", 1), rank);
    wf_node *at = wf_step_positions(step, wf_node_dim(x, time), time, rank);
    wf_node *last = wf_sub(wf_step_along(wf_step_input(step, 1), batch, rank), wf_step_whole(step, 1));
    return wf_take_along_axis(x, wf_where(wf_le(at, last), wf_sub(last, at), at), time);
}

static wf_node *top_k(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t axis = axis_of(step, -1);
    int64_t k = wf_step_setting(step, 1, "k", WF_REQUIRED);
    bool largest = wf_step_integer(step, "largest", 1);
    wf_step_attribute(step, "sorted"); /* if not, any order will do */
    wf_step_output(step, 1, wf_arg_top_k(x, k, axis, largest));
    return wf_top_k(x, k, axis, largest);
}

const wf_onnx_mapping wf_onnx_indexing[] = {
    {"Gather", .map = gather},
    {"GatherElements", .map = gather_elements},
    {"GatherND", .map = gather_nd},
    {"OneHot", .map = one_hot, .fixed = WF_OPERAND(1)},
    {"ReverseSequence", .map = reverse_sequence},
    {"Scatter", .map = scatter_elements},
    {"ScatterElements", .map = scatter_elements},
    {"ScatterND", .map = scatter_nd},
    {"TensorScatter", .map = tensor_scatter},
    {"TopK", .map = top_k, .fixed = WF_OPERAND(1)},
    {"Trilu", .map = triangle},
    {0},
};
