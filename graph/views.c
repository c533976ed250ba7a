/* The public views: checks their arguments, and spells each as a view primitive. */
#include <inttypes.h>

#include "base/integer.h"
#include "graph/build.h"

wf_node *wf_reshape(wf_node *x, int32_t rank, const int64_t *dims) {
    WF_CALL(x);
    if (!graph) return NULL;
    int64_t known[WF_MAX_RANK];
    int inferred = -1;
    for (int axis = 0; dims && axis < rank && axis < WF_MAX_RANK; axis++) {
        if (dims[axis] == -1 && inferred >= 0) return wf_refuse(graph, "only one length can be -1");
        if (dims[axis] == -1) inferred = axis;
        known[axis] = dims[axis] == -1 ? 1 : dims[axis];
    }
    wf_shape shape;
    if (!wf_read_shape(graph, &shape, rank, dims ? known : NULL)) return NULL;
    int64_t size = wf_node_size(x), count = wf_shape_count(&shape);
    bool fits = inferred < 0 ? size == count : count && size % count == 0;
    if (inferred >= 0) shape.dims[inferred] = fits ? size / count : -1;
    if (!fits)
        return wf_refuse(graph, "%" PRId64 " elements do not make the shape %s", size,
                         wf_shape_label(&shape).text);
    return wf_make_reshape(x, &shape);
}

wf_node *wf_squeeze(wf_node *x, int32_t axis) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    if (x->shape.dims[axis] != 1) return wf_refuse(graph, "axis %d is not of length 1", axis);
    wf_shape shape = wf_shape_part(&x->shape, ~(1u << axis));
    return wf_make_reshape(x, &shape);
}

static bool has_spare_axis(const wf_node *x) {
    return x->shape.rank < WF_MAX_RANK || wf_refuse(x->graph, "the rank would exceed %d", WF_MAX_RANK);
}

wf_node *wf_unsqueeze(wf_node *x, int32_t axis) {
    WF_CALL(x);
    if (!graph || !has_spare_axis(x) || !wf_read_axis(graph, &axis, x->shape.rank + 1)) return NULL;
    wf_shape shape = {.rank = x->shape.rank + 1};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = i == axis ? 1 : x->shape.dims[i - (i > axis)];
    return wf_make_reshape(x, &shape);
}

static bool has_each_axis(const wf_node *x, int32_t count, bool present) {
    if (count != x->shape.rank)
        return wf_refuse(x->graph, "needs an entry for each axis, not %d entries", count);
    return present || !count || wf_refuse(x->graph, "an array is NULL");
}

wf_node *wf_permute(wf_node *x, int32_t rank, const int32_t *axes) {
    WF_CALL(x);
    uint32_t seen;
    if (!graph || !has_each_axis(x, rank, axes) || !wf_read_axes(graph, &seen, rank, axes, rank)) return NULL;
    wf_node view = wf_view_model(x);
    for (int i = 0; i < rank; i++) {
        int axis = axes[i] < 0 ? axes[i] + rank : axes[i];
        view.as.affine.axis[i] = (uint8_t)axis;
        view.shape.dims[i] = x->shape.dims[axis];
    }
    return wf_make_view(&view);
}

wf_node *wf_transpose(wf_node *x, int32_t first, int32_t second) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &first, x->shape.rank) || !wf_read_axis(graph, &second, x->shape.rank))
        return NULL;
    int32_t axes[WF_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++) axes[i] = i == first ? second : i == second ? first : i;
    return wf_permute(x, x->shape.rank, axes);
}

wf_node *wf_broadcast(wf_node *x, int32_t rank, const int64_t *dims) {
    WF_CALL(x);
    wf_shape shape;
    if (!graph || !wf_read_shape(graph, &shape, rank, dims)) return NULL;
    int added = rank - x->shape.rank;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < x->shape.rank; axis++)
        fits = x->shape.dims[axis] == 1 || x->shape.dims[axis] == shape.dims[added + axis];
    if (!fits)
        return wf_refuse(graph, "the shape %s does not broadcast to %s", wf_shape_label(&x->shape).text,
                         wf_shape_label(&shape).text);
    return wf_spread(x, &shape, wf_axis_range(0, added));
}

static int64_t clamp_bound(int64_t bound, int64_t dim, int64_t step) {
    return wf_within(bound < 0 ? bound + dim : bound, step > 0 ? 0 : -1, step > 0 ? dim : dim - 1);
}

/* Narrows one axis of a view that has not been narrowed there yet. */
static bool slice_axis(wf_graph *graph, wf_node *view, int axis, int64_t start, int64_t stop, int64_t step) {
    if (step == 0) return wf_refuse(graph, "the step is 0");
    int64_t dim = view->shape.dims[axis];
    step = wf_within(step, -WF_MAX_SIZE, WF_MAX_SIZE);
    start = clamp_bound(start, dim, step);
    stop = clamp_bound(stop, dim, step);
    view->shape.dims[axis] =
        wf_most(0, step > 0 ? wf_div_up(stop - start, step) : wf_div_up(start - stop, -step));
    view->as.affine.start[axis] = start;
    view->as.affine.step[axis] = step;
    return true;
}

wf_node *wf_slice(wf_node *x, int32_t axis, int64_t start, int64_t stop, int64_t step) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    wf_node view = wf_view_model(x);
    return slice_axis(graph, &view, axis, start, stop, step) ? wf_make_view(&view) : NULL;
}

wf_node *wf_flip(wf_node *x, int32_t axis) {
    WF_CALL(x);
    return graph ? wf_slice(x, axis, INT64_MAX, INT64_MIN, -1) : NULL;
}

wf_node *wf_select(wf_node *x, int32_t axis, int64_t index) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    int64_t dim = x->shape.dims[axis];
    if (index < -dim || index >= dim)
        return wf_refuse(graph, "index %" PRId64 " is out of range on axis %d", index, axis);
    return wf_squeeze(wf_slice(x, axis, index, INT64_MAX, dim), axis);
}

wf_node *wf_windows(wf_node *x, int32_t axis, int64_t size, int64_t step, int64_t dilation) {
    WF_CALL(x);
    if (!graph || !has_spare_axis(x) || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    if (size < 1 || step < 1 || dilation < 1)
        return wf_refuse(graph, "the window, its step and its dilation must be positive");
    int64_t dim = x->shape.dims[axis];
    if (dim == 0 || size - 1 > (dim - 1) / dilation)
        return wf_refuse(graph,
                         "a window of %" PRId64 " with dilation %" PRId64 " exceeds the length %" PRId64,
                         size, dilation, dim);
    wf_node view = wf_view_model(x);
    int last = view.shape.rank++;
    view.shape.dims[axis] = (dim - 1 - (size - 1) * dilation) / step + 1;
    view.shape.dims[last] = size;
    view.as.affine.axis[last] = (uint8_t)axis;
    view.as.affine.step[axis] = step;
    view.as.affine.step[last] = dilation;
    return wf_make_view(&view);
}

wf_node *wf_pad(wf_node *x, int32_t rank, const int64_t *before, const int64_t *after, wf_node *fill) {
    WF_CALL(x);
    if (!graph || !wf_check_optional(graph, fill) || !has_each_axis(x, rank, before && after)) return NULL;
    return wf_surround(wf_settle(x), before, after, NULL, fill ? fill : wf_whole(x, 0));
}

wf_node *wf_replace_slice(wf_node *x, int32_t rank, const int64_t *starts, const int64_t *stops,
                          const int64_t *steps, wf_node *value) {
    WF_CALL(x, value);
    if (!graph || !has_each_axis(x, rank, starts && stops) || !(x = wf_settle(x))) return NULL;
    wf_node slice = wf_view_model(x);
    for (int axis = 0; starts && stops && axis < rank; axis++)
        if (!slice_axis(graph, &slice, axis, starts[axis], stops[axis], steps ? steps[axis] : 1)) return NULL;
    value = wf_conform_update(value, x->dtype, &slice.shape);

    int64_t *start = slice.as.affine.start, *step = slice.as.affine.step;
    for (int axis = 0; axis < rank; axis++) {
        if (step[axis] > 0) continue;
        value = wf_flip(value, axis);
        start[axis] += (slice.shape.dims[axis] - 1) * step[axis];
        step[axis] = -step[axis];
    }
    return wf_make_pad(value, x, start, step);
}

/* With `stacked`, each part first gains the axis. */
static wf_node *join(wf_graph *graph, int32_t count, wf_node *const *parts, int32_t axis, bool stacked) {
    if (!wf_read_axis(graph, &axis, parts[0]->shape.rank + stacked)) return NULL;
    wf_node **alike = WF_NEW(&graph->arena, wf_node *, count);
    if (!alike) return wf_call_fail(graph);
    wf_dtype dtype = wf_settled_dtype(count, parts);
    uint32_t others = stacked ? UINT32_MAX : ~(1u << axis);
    wf_shape first = wf_shape_part(&parts[0]->shape, others);
    for (int i = 0; i < count; i++) {
        wf_shape rest = wf_shape_part(&parts[i]->shape, others);
        if (parts[i]->shape.rank != parts[0]->shape.rank || !wf_shape_equal(&rest, &first))
            return wf_refuse(graph, "part %d, of shape %s, does not match the first", i,
                             wf_shape_label(&parts[i]->shape).text);
        alike[i] = wf_cast(stacked ? wf_unsqueeze(parts[i], axis) : parts[i], dtype);
    }
    return wf_make_concat(count, alike, axis);
}

wf_node *wf_concat(int32_t count, wf_node *const *parts, int32_t axis) {
    WF_CALL_ALL(count, parts);
    return graph ? join(graph, count, parts, axis, false) : NULL;
}

wf_node *wf_stack(int32_t count, wf_node *const *parts, int32_t axis) {
    WF_CALL_ALL(count, parts);
    return graph ? join(graph, count, parts, axis, true) : NULL;
}
