#include "fusion/access.h"

#include <string.h>

wf_access wf_access_at(wf_indices *pool, const wf_shape *shape, const wf_index *at, wf_index guard) {
    wf_access access = {.flat = wf_index_constant(pool, 0), .guard = guard};
    for (int axis = 0; axis < shape->rank; axis++) {
        /* Wherever the guard holds, the coordinate along an axis of one element is 0. */
        access.at[axis] = shape->dims[axis] == 1 ? wf_index_constant(pool, 0) : at[axis];
        access.flat = wf_index_scale_add(pool, access.flat, shape->dims[axis], access.at[axis]);
    }
    return access;
}

wf_access wf_access_flat(wf_indices *pool, const wf_shape *shape, wf_index flat, wf_index guard) {
    wf_access access = {.flat = flat, .guard = guard};
    int64_t stride = 1, count = wf_shape_count(shape);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        wf_index above = wf_index_div(pool, flat, stride);
        stride *= shape->dims[axis];
        bool outermost = stride == count && shape->dims[axis] > 1;
        access.at[axis] = outermost ? above : wf_index_mod(pool, above, shape->dims[axis]);
    }
    return access;
}

static void through_affine(wf_indices *pool, const wf_node *view, const wf_index *from, wf_index *at) {
    for (int axis = 0; axis < view->operands[0]->shape.rank; axis++)
        at[axis] = wf_index_constant(pool, view->as.affine.start[axis]);
    for (int i = 0; i < view->shape.rank; i++) {
        if (!view->as.affine.step[i]) continue;
        wf_index *along = &at[view->as.affine.axis[i]];
        *along = wf_index_scale_add(pool, from[i], view->as.affine.step[i], *along);
    }
}

/* This and the next return the condition for the element to come from the operand. */
static wf_index through_pad(wf_indices *pool, const wf_node *pad, const wf_index *from, wf_index *at) {
    const wf_shape *inner = &pad->operands[0]->shape;
    wf_index inside = wf_index_constant(pool, 1);
    for (int axis = 0; axis < inner->rank; axis++) {
        int64_t step = pad->as.pad.step[axis], before = pad->as.pad.before[axis];
        wf_index shifted = wf_index_affine(pool, from[axis], 1, -before);
        at[axis] = wf_index_div(pool, shifted, step);
        if (inner->dims[axis] == pad->shape.dims[axis]) continue;
        inside =
            wf_index_and(pool, inside, wf_index_inside(pool, shifted, (inner->dims[axis] - 1) * step + 1));
        inside = wf_index_and(pool, inside, wf_index_below(pool, wf_index_mod(pool, shifted, step), 1));
    }
    return inside;
}

static wf_index through_concat(wf_indices *pool, const wf_node *concat, int operand, const wf_index *from,
                               wf_index *at) {
    int axis = concat->as.axis;
    int64_t start = 0;
    for (int i = 0; i < operand; i++) start += concat->operands[i]->shape.dims[axis];
    memcpy(at, from, WF_MAX_RANK * sizeof(wf_index));
    at[axis] = wf_index_affine(pool, from[axis], 1, -start);
    return wf_index_inside(pool, at[axis], concat->operands[operand]->shape.dims[axis]);
}

wf_access wf_access_operand(wf_indices *pool, const wf_node *node, int operand, const wf_access *access,
                            wf_index *chosen) {
    const wf_shape *shape = &node->operands[operand]->shape;
    wf_index at[WF_MAX_RANK] = {0}, condition = wf_index_constant(pool, 1);
    if (chosen) *chosen = condition;
    if (node->op == WF_OP_RESHAPE) return wf_access_flat(pool, shape, access->flat, access->guard);
    if (node->op == WF_OP_AFFINE)
        through_affine(pool, node, access->at, at);
    else if (node->op == WF_OP_PAD && operand == 0)
        condition = through_pad(pool, node, access->at, at);
    else if (node->op == WF_OP_CONCAT)
        condition = through_concat(pool, node, operand, access->at, at);
    else
        return *access;
    if (chosen) *chosen = condition;
    /* A lone element is never out of range, and with no guard one evaluation serves all its readers. */
    if (wf_shape_count(shape) == 1) return wf_access_at(pool, shape, at, wf_index_constant(pool, 1));
    return wf_access_at(pool, shape, at, wf_index_and(pool, access->guard, condition));
}

wf_access wf_access_redirect(wf_indices *pool, const wf_shape *shape, const wf_access *access, int axis,
                             wf_index position) {
    wf_access moved = *access;
    moved.at[axis] = position;
    return wf_access_at(pool, shape, moved.at,
                        wf_index_and(pool, access->guard, wf_index_not_negative(pool, position)));
}

bool wf_covers_operand(const wf_node *node, int operand) {
    if (node->op == WF_OP_CONCAT) return false;
    if (node->op == WF_OP_PAD || node->op == WF_OP_GATHER) return operand == 1;
    if (node->op != WF_OP_AFFINE) return true;

    /* A view stays in range, so it covers the operand if it runs once along the whole of each axis. */
    const wf_shape *from = &node->operands[0]->shape;
    unsigned seen = 0;
    for (int i = 0; i < node->shape.rank; i++) {
        if (node->shape.dims[i] == 1) continue;
        int axis = (int)node->as.affine.axis[i];
        if (!node->as.affine.step[i] || seen >> axis & 1 || node->shape.dims[i] != from->dims[axis])
            return false;
        seen |= 1U << axis;
    }
    return wf_shape_count(&node->shape) == wf_shape_count(from);
}

wf_fold wf_fold_of(const wf_node *reduce) {
    const wf_shape *from = &reduce->operands[0]->shape;
    wf_fold fold = {.rows = 1, .columns = 1, .chunks = reduce->as.reduce.chunks};
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->dims[axis] == 1) continue;
        uint32_t folded = reduce->as.reduce.axes >> axis & 1;
        *(folded ? &fold.columns : &fold.rows) *= from->dims[axis];
        if (fold.shape.rank && (fold.axes >> (fold.shape.rank - 1) & 1) == folded) {
            fold.shape.dims[fold.shape.rank - 1] *= from->dims[axis];
        } else {
            fold.axes |= folded << fold.shape.rank;
            fold.shape.dims[fold.shape.rank++] = from->dims[axis];
        }
    }
    return fold;
}

bool wf_fold_equal(const wf_fold *a, const wf_fold *b) {
    return a->axes == b->axes && a->chunks == b->chunks &&
           !memcmp(a->shape.dims, b->shape.dims, sizeof a->shape.dims);
}

wf_index wf_fold_row(wf_indices *pool, const wf_fold *fold, wf_index element) {
    wf_access access = wf_access_flat(pool, &fold->shape, element, NULL);
    wf_index row = wf_index_constant(pool, 0);
    for (int axis = 0; axis < fold->shape.rank; axis++)
        if (!(fold->axes >> axis & 1))
            row = wf_index_scale_add(pool, row, fold->shape.dims[axis], access.at[axis]);
    return row;
}

wf_index wf_fold_element(wf_indices *pool, const wf_fold *fold, wf_index row, wf_index column) {
    wf_index at[WF_MAX_RANK] = {0}, rest[2] = {row, column};
    for (int axis = fold->shape.rank - 1; axis >= 0; axis--) {
        wf_index *digits = &rest[fold->axes >> axis & 1];
        at[axis] = wf_index_mod(pool, *digits, fold->shape.dims[axis]);
        *digits = wf_index_div(pool, *digits, fold->shape.dims[axis]);
    }
    return wf_access_at(pool, &fold->shape, at, NULL).flat;
}

wf_access wf_access_term(wf_indices *pool, const wf_node *reduce, const wf_access *access, int64_t term) {
    const wf_shape *from = &reduce->operands[0]->shape;
    wf_index at[WF_MAX_RANK];
    for (int axis = from->rank - 1, kept = reduce->shape.rank; axis >= 0; axis--) {
        bool folded = reduce->as.reduce.axes >> axis & 1;
        at[axis] = folded ? wf_index_constant(pool, term % from->dims[axis]) : access->at[--kept];
        if (folded) term /= from->dims[axis];
    }
    return wf_access_at(pool, from, at, access->guard);
}
