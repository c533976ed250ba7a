/* The derivatives of the structural primitives. None divides by an operand, so zeros are safe at any order.
 */
#include "graph/derivative.h"
#include "graph/indexed.h"
#include "graph/reduction.h"

static wf_node *derive_pad(wf_node *node, int operand, wf_node *g) {
    wf_node *x = node->operands[0];
    if (operand == 1) return wf_make_pad(wf_full_like(x, 0), g, node->as.pad.before, node->as.pad.step);
    wf_node view = wf_view_model(g);
    view.shape = x->shape;
    memcpy(view.as.affine.start, node->as.pad.before, sizeof view.as.affine.start);
    memcpy(view.as.affine.step, node->as.pad.step, sizeof view.as.affine.step);
    return wf_make_view(&view);
}

static wf_node *derive_concat(wf_node *node, int operand, wf_node *g) {
    int32_t axis = node->as.axis;
    int64_t start = 0;
    for (int i = 0; i < operand; i++) start += node->operands[i]->shape.dims[axis];
    return wf_slice(g, axis, start, start + node->operands[operand]->shape.dims[axis], 1);
}

static wf_node *derive_scatter(wf_node *node, int operand, wf_node *g) {
    wf_node *indices = node->operands[1], *updates = node->operands[2];
    int32_t axis = node->as.scatter.axis;
    if (operand == 0)
        return node->as.scatter.add ? g : wf_make_scatter(g, indices, wf_full_like(updates, 0), axis, false);
    wf_node *read = wf_make_gather(g, indices, axis);
    if (node->as.scatter.add || node->as.scatter.distinct) return read;

    /* Only the update that landed last has any effect. Lines with the same indices agree on which that is. */
    wf_shape places = node->shape;
    wf_node *lines = indices;
    for (int32_t other = 0; indices->op == WF_OP_AFFINE && other < places.rank; other++) {
        if (other == axis || indices->as.affine.step[other]) continue;
        lines = wf_slice(lines, other, 0, 1, 1);
        places.dims[other] = 1;
    }
    wf_node *turns = lines ? wf_positions(node->graph, &lines->shape, axis) : NULL;
    wf_node *last =
        wf_make_scatter(wf_make_full(node->graph, WF_I64, &places, -1), lines, turns, axis, false);
    return wf_where(wf_eq(wf_make_gather(last, lines, axis), turns), read, wf_number(g, 0));
}

/* Moves [lines, length, columns] along its middle axis, towards the end if `distance` is positive. */
static wf_node *shifted(wf_node *x, int64_t distance, double fill) {
    return wf_surround(x, (int64_t[]){0, distance, 0}, (int64_t[]){0, -distance, 0}, NULL,
                       wf_number(x, fill));
}

static wf_node *scan_backwards(wf_node *x, wf_op combine) {
    return wf_flip(wf_make_scan(wf_flip(x, 1), combine, 1), 1);
}

/* For each element, the product of those before it times the product of those after it. The axes are brought
 * together at the last of them, so neighbouring ones do not move. */
static wf_node *product_of_others(wf_node *x, uint32_t axes) {
    uint32_t after = ~wf_axis_range(0, 32 - __builtin_clz(axes)), before = ~(axes | after);
    const uint32_t groups[] = {before, axes, after};
    int32_t order[WF_MAX_RANK], back[WF_MAX_RANK], placed = 0;
    wf_shape grouped = {3, {0}};
    for (int group = 0; group < 3; group++) {
        grouped.dims[group] = wf_shape_extent(&x->shape, groups[group]);
        for (int axis = 0; axis < x->shape.rank; axis++) {
            if (!(groups[group] >> axis & 1)) continue;
            back[axis] = placed;
            order[placed++] = axis;
        }
    }
    wf_node *moved = wf_permute(x, placed, order);
    if (!moved) return NULL;
    wf_node *lines = wf_make_reshape(moved, &grouped);
    wf_node *earlier = shifted(wf_make_scan(lines, WF_OP_MUL, 1), 1, 1);
    wf_node *others = wf_mul(earlier, shifted(scan_backwards(lines, WF_OP_MUL), -1, 1));
    return wf_permute(wf_make_reshape(others, &moved->shape), placed, back);
}

static wf_node *derive_reduce(wf_node *node, wf_node *g) {
    wf_node *x = node->operands[0];
    uint32_t axes = node->as.reduce.axes;
    if (node->as.reduce.combine == WF_OP_ADD) return wf_spread(g, &x->shape, axes);
    if (node->as.reduce.combine == WF_OP_MUL)
        return wf_chain(wf_spread(g, &x->shape, axes), product_of_others(x, axes));

    wf_node *chosen = wf_logical_or(wf_eq(x, wf_spread(node, &x->shape, axes)), wf_isnan(x));
    wf_node *ties = wf_total(wf_cast(chosen, wf_compute_dtype(x->dtype)), axes);
    return wf_where(chosen, wf_spread(wf_narrow(wf_div(g, ties), x), &x->shape, axes), wf_number(g, 0));
}

/* Along the middle axis, with a zero at the end if that evens out the two halves. */
static wf_node *every_other(wf_node *x, int64_t first) {
    int64_t length = x->shape.dims[1];
    x = wf_surround(x, (int64_t[3]){0}, (int64_t[]){0, length % 2, 0}, NULL, wf_number(x, 0));
    return wf_slice(x, 1, first, length + 1, 2);
}

/* Solves s[i] = g[i] + link[i] * s[i + 1] along the middle axis. The even places obey a recurrence of the
 * same kind and half the length, so all the rounds together do a few times the work of one. */
static wf_node *solve_backwards(wf_node *g, wf_node *link) {
    if (!g || !link) return NULL;
    int64_t length = g->shape.dims[1];
    if (length <= 1) return g;
    wf_node *g_even = every_other(g, 0), *g_odd = every_other(g, 1), *link_even = every_other(link, 0),
            *link_odd = every_other(link, 1);
    wf_node *even = solve_backwards(wf_add(g_even, wf_chain(g_odd, wf_cast(link_even, g->dtype))),
                                    wf_chain(link_odd, link_even));
    if (!even) return NULL;
    wf_node *odd = wf_add(g_odd, wf_chain(shifted(even, -1, 0), wf_cast(link_odd, g->dtype)));
    wf_node *pairs = wf_make_concat(2, (wf_node *[]){wf_unsqueeze(even, 2), wf_unsqueeze(odd, 2)}, 2);
    wf_shape joined = wf_shape_with(&g->shape, 1, length + length % 2);
    return wf_slice(wf_make_reshape(pairs, &joined), 1, 0, length, 1);
}

/* For a product, element i gets y[i - 1] * s[i], where s[i] = g[i] + x[i + 1] * s[i + 1]. */
static wf_node *derive_scan(wf_node *node, wf_node *g) {
    if (node->as.scan.combine == WF_OP_ADD) return scan_backwards(g, WF_OP_ADD);
    /* A link has a rounding for each of its factors, and along a long axis those add up. */
    enum { LONGEST_IN_OWN_TYPE = 4096 };
    wf_node *link = shifted(node->operands[0], -1, 0);
    if (node->shape.dims[1] > LONGEST_IN_OWN_TYPE) link = wf_cast(link, WF_F64);
    return wf_chain(solve_backwards(g, link), shifted(node, 1, 1));
}

wf_node *wf_derive(wf_node *node, int operand, wf_node *g) {
    wf_node *x = node->operands[0];
    switch (node->op) {
    case WF_OP_RESHAPE: return wf_make_reshape(g, &x->shape);
    case WF_OP_OFFER: return operand ? NULL : g;
    case WF_OP_PAD: return derive_pad(node, operand, g);
    case WF_OP_CONCAT: return derive_concat(node, operand, g);
    case WF_OP_GATHER: return wf_make_scatter(wf_full_like(x, 0), node->operands[1], g, node->as.axis, true);
    case WF_OP_SCATTER: return derive_scatter(node, operand, g);
    case WF_OP_REDUCE: return derive_reduce(node, g);
    case WF_OP_SCAN: return derive_scan(node, g);
    case WF_OP_MATMUL: return wf_derive_matmul(node, operand, g);
    case WF_OP_ATTENTION: return wf_derive_attention(node, operand, g);
    default: return wf_derive_elementwise(node, operand, g);
    }
}
