/* The view primitives, kept in a canonical form.
 *
 * No AFFINE reads an AFFINE, and no RESHAPE a RESHAPE. Adding or dropping axes of length 1 is an AFFINE,
 * so that it composes with its neighbours. An AFFINE axis that does not move has step 0 and axis 0. */
#include <inttypes.h>

#include "base/integer.h"
#include "graph/build.h"

wf_node wf_view_model(wf_node *x) {
    wf_node model = wf_model(WF_OP_AFFINE, x->dtype, &x->shape, 1, &x);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        model.as.affine.axis[axis] = (uint8_t)axis;
        model.as.affine.step[axis] = 1;
    }
    return model;
}

/* Whether an AFFINE shows every element once, in row-major order. */
static bool keeps_order(const wf_node *view) {
    const wf_shape *source = &view->operands[0]->shape;
    int previous = -1;
    for (int i = 0; i < view->shape.rank; i++) {
        if (view->shape.dims[i] == 1) continue;
        int axis = view->as.affine.axis[i];
        if (view->as.affine.step[i] != 1 || axis <= previous || view->shape.dims[i] != source->dims[axis])
            return false;
        previous = axis;
    }
    return wf_shape_count(&view->shape) == wf_shape_count(source);
}

/* The canonical `outer` of `inner`, where both are AFFINEs. */
static wf_node compose(const wf_node *outer, const wf_node *inner) {
    wf_node view = wf_model(WF_OP_AFFINE, outer->dtype, &outer->shape, 1, inner->operands);
    memcpy(view.as.affine.start, inner->as.affine.start, sizeof view.as.affine.start);
    for (int axis = 0; axis < inner->shape.rank; axis++)
        view.as.affine.start[inner->as.affine.axis[axis]] +=
            inner->as.affine.step[axis] * outer->as.affine.start[axis];
    for (int i = 0; i < outer->shape.rank; i++) {
        int axis = outer->as.affine.axis[i];
        if (outer->shape.dims[i] == 1 || !outer->as.affine.step[i] || !inner->as.affine.step[axis]) continue;
        view.as.affine.step[i] = outer->as.affine.step[i] * inner->as.affine.step[axis];
        view.as.affine.axis[i] = inner->as.affine.axis[axis];
    }
    return view;
}

static wf_node *strong_view(const wf_node *model, wf_node *x) {
    if (!x || !wf_check_shape(x->graph, &model->shape, x->dtype)) return NULL;
    if (wf_shape_count(&model->shape) == 0) return wf_make_full(x->graph, x->dtype, &model->shape, 0);
    wf_node inner = x->op == WF_OP_AFFINE ? *x : wf_view_model(x), view = compose(model, &inner);
    wf_node *source = view.operands[0];
    if (keeps_order(&view) && wf_shape_equal(&view.shape, &source->shape)) return source;
    if (keeps_order(&view) && source->op == WF_OP_RESHAPE) return wf_make_reshape(source, &view.shape);
    return wf_make(x->graph, &view);
}

wf_node *wf_make_view(const wf_node *model) {
    wf_node *x = model->operands[0];
    return wf_weak_if(x->weak, strong_view(model, wf_strong(x)));
}

static uint32_t unit_axes(const wf_shape *shape) {
    uint32_t axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) axes |= (uint32_t)(shape->dims[axis] == 1) << axis;
    return axes;
}

/* Gives the axes of `shape` outside the mask to those of x outside `skipped`, in order. */
static wf_node *align_axes(wf_node *x, uint32_t skipped, const wf_shape *shape, uint32_t axes) {
    wf_node model = wf_model(WF_OP_AFFINE, x->dtype, shape, 1, &x);
    for (int i = 0, axis = 0; i < shape->rank; i++) {
        if (axes >> i & 1) continue;
        while (skipped >> axis & 1) axis++;
        model.as.affine.step[i] = x->shape.dims[axis] != 1;
        model.as.affine.axis[i] = (uint8_t)axis++;
    }
    return wf_make_view(&model);
}

wf_node *wf_spread(wf_node *x, const wf_shape *shape, uint32_t axes) {
    return x ? align_axes(x, 0, shape, axes) : NULL;
}

wf_node *wf_make_reshape(wf_node *x, const wf_shape *shape) {
    if (!x || wf_shape_equal(&x->shape, shape)) return x;
    if (x->weak) return wf_weak_if(true, wf_make_reshape(wf_strong(x), shape));
    if (x->op == WF_OP_RESHAPE || (x->op == WF_OP_AFFINE && keeps_order(x))) x = x->operands[0];
    if (x->op == WF_OP_AFFINE && wf_node_size(x->operands[0]) == 1)
        return align_axes(x->operands[0], 0, shape, UINT32_MAX);

    wf_shape before = wf_shape_part(&x->shape, ~unit_axes(&x->shape)),
             after = wf_shape_part(shape, ~unit_axes(shape));
    if (wf_shape_equal(&before, &after)) return align_axes(x, unit_axes(&x->shape), shape, unit_axes(shape));
    wf_node model = wf_model(WF_OP_RESHAPE, x->dtype, shape, 1, &x);
    return wf_make(x->graph, &model);
}

wf_node *wf_move_axis(wf_node *x, int32_t from, int32_t to) {
    if (!x) return NULL;
    int32_t axes[WF_MAX_RANK];
    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        if (next == from) next++;
        axes[i] = i == to ? from : next++;
    }
    return wf_permute(x, x->shape.rank, axes);
}

wf_node *wf_make_pad(wf_node *x, wf_node *fill, const int64_t *before, const int64_t *step) {
    if (!x || !fill) return NULL;
    if (wf_node_size(x) == 0) return fill;
    if (wf_shape_equal(&x->shape, &fill->shape)) return x;
    wf_node model = wf_model(WF_OP_PAD, x->dtype, &fill->shape, 2, WF_NODES(x, fill));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        model.as.pad.before[axis] = before[axis];
        model.as.pad.step[axis] = step && x->shape.dims[axis] > 1 ? step[axis] : 1;
    }
    return wf_make(x->graph, &model);
}

wf_node *wf_surround(wf_node *x, const int64_t *before, const int64_t *after, const int64_t *steps,
                     wf_node *fill) {
    if (!x) return NULL;
    wf_node kept = wf_view_model(x);
    wf_shape shape = x->shape;
    int64_t starts[WF_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t dim = x->shape.dims[axis], step = steps ? steps[axis] : 1;
        if (before[axis] != wf_within(before[axis], -WF_MAX_SIZE, WF_MAX_SIZE) ||
            after[axis] != wf_within(after[axis], -WF_MAX_SIZE, WF_MAX_SIZE) || dim > WF_MAX_SIZE / step)
            return wf_refuse(x->graph, "the padding of axis %d is too large", axis);
        shape.dims[axis] = before[axis] + (dim ? (dim - 1) * step + 1 : 0) + after[axis];
        int64_t first = wf_most(0, wf_div_up(-before[axis], step));
        int64_t end = wf_least(dim, wf_div_up(shape.dims[axis] - before[axis], step));
        kept.as.affine.start[axis] = first;
        kept.shape.dims[axis] = wf_most(0, end - first);
        starts[axis] = before[axis] + first * step;
    }
    return wf_make_pad(wf_make_view(&kept), wf_conform_update(fill, x->dtype, &shape), starts, steps);
}

static wf_node *concat_few(int32_t count, wf_node *const *parts, int32_t axis) {
    if (count == 1) return parts[0];
    wf_node model = wf_model(WF_OP_CONCAT, parts[0]->dtype, &parts[0]->shape, count, parts);
    model.as.axis = axis;
    for (int i = 1; i < count; i++) model.shape.dims[axis] += parts[i]->shape.dims[axis];
    return wf_make(parts[0]->graph, &model);
}

wf_node *wf_make_concat(int32_t count, wf_node **parts, int32_t axis) {
    int32_t kept = 0;
    for (int i = 0; i < count; i++) {
        if (!parts[i]) return NULL;
        if (parts[i]->shape.dims[axis]) parts[kept++] = parts[i];
    }
    /* One level of a balanced tree at a time. */
    for (count = kept; count > 1; count = kept) {
        kept = 0;
        for (int first = 0; first < count; first += WF_MAX_OPERANDS) {
            wf_node *joined =
                concat_few((int32_t)wf_least(count - first, WF_MAX_OPERANDS), parts + first, axis);
            if (!(parts[kept++] = joined)) return NULL;
        }
    }
    return parts[0];
}

/* The first operand that is neither a number nor a broadcast, if there is one. */
static const wf_node *full_operand(const wf_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->op != WF_OP_LITERAL && !wf_is_broadcast(node->operands[i]))
            return node->operands[i];
    return NULL;
}

/* How far apart neighbours along the axis lie; 0 if they are one element. */
static int64_t likely_stride(const wf_node *x, int32_t axis) {
    enum { DEEPEST = 16 };
    int64_t step = 1;
    for (int depth = 0; depth < DEEPEST && step; depth++) {
        if (x->op == WF_OP_AFFINE) {
            step *= x->as.affine.step[axis];
            axis = x->as.affine.axis[axis];
            x = x->operands[0];
        } else if (wf_ops[x->op].op_class == WF_CLASS_ELEMENTWISE && full_operand(x)) {
            x = full_operand(x);
        }
    }
    return imaxabs(step * (x->op == WF_OP_INPUT ? x->as.input.strides[axis]
                                                : wf_shape_extent(&x->shape, ~wf_axis_range(0, axis + 1))));
}

int32_t wf_fastest_axis(const wf_node *x) {
    int32_t fastest = x->shape.rank - 1;
    int64_t least = INT64_MAX;
    for (int32_t axis = fastest; axis >= 0; axis--) {
        int64_t stride = x->shape.dims[axis] > 1 ? likely_stride(x, axis) : 0;
        if (stride && stride < least) least = stride, fastest = axis;
    }
    return fastest;
}
