/* A CPU moves windows in vectors along an image's rows. It reads each element many times, so a pass that
 * makes those rows contiguous soon pays. */
#include "fusion/windows.h"

#include "fusion/access.h"
#include "fusion/strided.h"
#include "graph/build.h"

/* Whether two of the view's axes move along one axis of its operand. */
static bool has_windows(const wf_node *view) {
    uint32_t moved = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (!view->as.affine.step[axis] || view->shape.dims[axis] == 1) continue;
        if (moved >> view->as.affine.axis[axis] & 1) return true;
        moved |= 1u << view->as.affine.axis[axis];
    }
    return false;
}

bool wf_is_windowed(const wf_node *factor) {
    for (; factor->op == WF_OP_RESHAPE || factor->op == WF_OP_AFFINE; factor = factor->operands[0])
        if (factor->op == WF_OP_AFFINE && has_windows(factor)) return true;
    return false;
}

static bool has_contiguous_rows(const wf_shape *shape, const int64_t *strides) {
    return shape->rank == 0 || strides[shape->rank - 1] == 1;
}

wf_node *wf_with_contiguous_rows(wf_node *x) {
    return wf_as_strided(x, has_contiguous_rows, (int64_t[WF_MAX_RANK]){0});
}

static wf_node *with_operand(const wf_node *view, wf_node *operand) {
    if (!operand) return NULL;
    wf_node model = *view;
    model.operands[0] = operand;
    return view->op == WF_OP_AFFINE ? wf_make_view(&model) : wf_node_intern(operand->graph, &model);
}

/* Whether the view's last axis goes from one window to the next, and they overlap. */
static bool ends_in_places(const wf_node *view) {
    int last = view->shape.rank - 1;
    if (wf_node_size(view) <= wf_node_size(view->operands[0]) || !view->as.affine.step[last]) return false;
    for (int i = 0; i < last; i++)
        if (view->as.affine.step[i] && view->as.affine.axis[i] == view->as.affine.axis[last])
            return view->shape.dims[i] <= view->shape.dims[last];
    return false;
}

wf_node *wf_prepare_windows(wf_graph *graph, const wf_node *view) {
    if (!ends_in_places(view)) return wf_node_intern(graph, view);
    int32_t axis = view->as.affine.axis[view->shape.rank - 1];
    wf_node *padded = view->operands[0];
    /* A margin costs nothing where rows are read, but would slow a transpose. */
    bool margin = padded->op == WF_OP_PAD && padded->as.pad.step[axis] == 1;
    wf_node *image = margin ? padded->operands[0] : padded;
    int32_t last = image->shape.rank - 1;
    wf_node *turned = wf_move_axis(image, axis, last), *laid = wf_with_contiguous_rows(turned);
    if (!laid) return NULL;
    if (laid == turned) return wf_node_intern(graph, view);
    image = wf_move_axis(laid, last, axis);
    return with_operand(view, margin ? with_operand(padded, image) : image);
}

wf_node *wf_prepare_filters(wf_node *filters) {
    wf_node *repeated = filters->op == WF_OP_RESHAPE ? filters->operands[0] : filters;
    if (!wf_is_broadcast(repeated)) return wf_with_contiguous_rows(filters);
    return wf_make_reshape(with_operand(repeated, wf_with_contiguous_rows(repeated->operands[0])),
                           &filters->shape);
}
