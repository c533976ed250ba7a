/* Resizing, one axis at a time. Source positions are exact fractions, so no rounding picks a wrong cell. */
#include <inttypes.h>
#include <weft/layers.h>

#include "graph/indexed.h"
#include "graph/reduction.h"

static wf_node *nearest(wf_node *x, int32_t axis, int64_t length) {
    int64_t old = x->shape.dims[axis];
    if (old % length == 0) return wf_slice(x, axis, 0, old, old / length);
    if (length % old)
        return wf_take(
            x, wf_floor_div(wf_arange(x->graph, WF_I64, 0, length * old, old), wf_whole(x, length)), axis);

    wf_node *lines = wf_around_axis(x, axis);
    if (!lines) return NULL;
    wf_shape shape = wf_shape_with(&x->shape, axis, length);
    return wf_make_reshape(
        wf_spread(lines, WF_SHAPE(lines->shape.dims[0], old, length / old, lines->shape.dims[2]), 1u << 2),
        &shape);
}

static wf_node *linear(wf_node *x, int32_t axis, int64_t length, bool corners) {
    int64_t old = x->shape.dims[axis];
    if (corners && length == 1) return wf_slice(x, axis, 0, 1, 1);
    /* Position i reads at (i * step + start) / unit. */
    int64_t step = corners ? old - 1 : 2 * old, start = corners ? 0 : old - length;
    wf_node *unit = wf_whole(x, corners ? length - 1 : 2 * length);
    wf_node *source =
        wf_add(wf_mul(wf_positions(x->graph, WF_SHAPE(length), 0), wf_whole(x, step)), wf_whole(x, start));
    source = wf_maximum(source, wf_whole(x, 0));
    wf_node *low = wf_floor_div(source, unit),
            *high = wf_minimum(wf_add(low, wf_whole(x, 1)), wf_whole(x, old - 1));

    wf_shape shape = wf_shape_with(&x->shape, axis, length);
    wf_node *part = wf_spread(wf_div(wf_cast(wf_mod(source, unit), x->dtype), unit), &shape, ~(1u << axis));
    return wf_add(wf_chain(wf_one_minus(part), wf_take(x, low, axis)),
                  wf_chain(part, wf_take(x, high, axis)));
}

wf_node *wf_resize(wf_node *x, int32_t count, const int64_t *lengths, wf_resize_mode mode) {
    WF_CALL(x);
    if (!graph) return NULL;
    if (count < 0 || count > x->shape.rank || (count && !lengths))
        return wf_refuse(graph, "there are not %d axes and lengths", count);
    if (mode < WF_RESIZE_NEAREST || mode > WF_RESIZE_LINEAR_CORNERS)
        return wf_refuse(graph, "there is no mode %d", mode);
    wf_node *y = mode == WF_RESIZE_NEAREST ? wf_settle(x) : wf_widen(x);
    for (int i = count - 1, axis = x->shape.rank - 1; i >= 0 && y; i--, axis--) {
        int64_t old = x->shape.dims[axis], length = lengths[i];
        if (old < 1 || length < 1 || old > INT32_MAX || length > INT32_MAX)
            return wf_refuse(graph, "cannot resize a length of %" PRId64 " to %" PRId64, old, length);
        if (length != old)
            y = mode == WF_RESIZE_NEAREST ? nearest(y, axis, length)
                                          : linear(y, axis, length, mode == WF_RESIZE_LINEAR_CORNERS);
    }
    return mode == WF_RESIZE_NEAREST ? y : wf_narrow(y, x);
}
