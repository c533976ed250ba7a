/* Elementwise primitives, and the rewrites of them that change no bit of any result but a NaN's. */
#include <math.h>

#include "graph/build.h"

/* Whether a cast keeps every value. Those from integers to floats are not worth telling apart. */
static bool is_lossless(wf_dtype from, wf_dtype to) {
    return from == WF_BOOL || (wf_is_float(from) == wf_is_float(to) && wf_promote_types(from, to) == to);
}

static wf_node *conversion(wf_op op, wf_node *x, wf_dtype dtype) {
    if (!x || x->dtype == dtype) return x;
    wf_node model = wf_model(op, dtype, &x->shape, 1, &x);
    return wf_make(x->graph, &model);
}

wf_node *wf_make_cast(wf_node *x, wf_dtype dtype) {
    if (!x || x->dtype == dtype) return x;
    wf_node *const *inner = x->operands;
    if (x->op == WF_OP_CAST && is_lossless(inner[0]->dtype, x->dtype))
        return conversion(WF_OP_CAST, inner[0], dtype);
    /* A choice between weak scalars would otherwise be made in 64 bits. */
    if (x->op == WF_OP_WHERE && inner[1]->op == WF_OP_LITERAL && inner[2]->op == WF_OP_LITERAL)
        return wf_make_elementwise(WF_OP_WHERE,
                                   WF_NODES(inner[0], wf_cast(inner[1], dtype), wf_cast(inner[2], dtype)));
    return conversion(WF_OP_CAST, x, dtype);
}

wf_node *wf_bitcast(wf_node *x, wf_dtype dtype) {
    WF_CALL(x);
    x = wf_settle(x);
    if (!x || !wf_check_dtype(graph, dtype, WF_KINDS_NUMBER) ||
        !wf_check_dtype(graph, x->dtype, WF_KINDS_NUMBER))
        return NULL;
    if (wf_dtype_size(x->dtype) != wf_dtype_size(dtype))
        return wf_refuse(graph, "%s is of another size", wf_dtype_name(dtype));
    return conversion(WF_OP_BITCAST, x, dtype);
}

/* Whether `a op b` is `a`, for every a. In floats, -0 + 0 is not -0. */
static bool is_identity(wf_op op, const wf_node *b) {
    switch (op) {
    case WF_OP_ADD: return wf_is_literal(b, wf_is_float(b->dtype) ? -0.0 : 0);
    case WF_OP_MUL:
    case WF_OP_DIV: return wf_is_literal(b, 1);
    case WF_OP_AND: return b->dtype == WF_BOOL && wf_is_literal(b, 1);
    case WF_OP_SUB:
    case WF_OP_OR:
    case WF_OP_XOR:
    case WF_OP_SHIFT_LEFT:
    case WF_OP_SHIFT_RIGHT: return wf_is_literal(b, 0);
    default: return false;
    }
}

static bool commutes(wf_op op) {
    return op == WF_OP_ADD || op == WF_OP_MUL || op == WF_OP_AND || op == WF_OP_OR || op == WF_OP_XOR;
}

/* The reciprocal of a literal power of two is exact, if it is in range. Otherwise NULL. */
static wf_node *exact_reciprocal(const wf_node *x) {
    int exponent;
    if (x->op != WF_OP_LITERAL || fabs(frexp(x->as.literal.real, &exponent)) != 0.5) return NULL;
    wf_node *reciprocal = wf_full_like(x, 1 / x->as.literal.real);
    return reciprocal && reciprocal->as.literal.real * x->as.literal.real == 1 ? reciprocal : NULL;
}

wf_node *wf_make_elementwise(wf_op op, wf_node *const *operands) {
    int arity = wf_ops[op].arity;
    for (int i = 0; i < arity; i++)
        if (!operands[i]) return NULL;
    wf_node *first = operands[0], *last = operands[arity - 1];

    if (is_identity(op, last)) return first;
    if (commutes(op) && is_identity(op, first)) return last;
    if (op == WF_OP_NEG && first->op == WF_OP_NEG) return first->operands[0];
    if (op == WF_OP_WHERE && operands[1] == last) return last;
    if (op == WF_OP_WHERE && first->op == WF_OP_LITERAL)
        return first->as.literal.natural ? operands[1] : last;
    wf_node *reciprocal = op == WF_OP_DIV ? exact_reciprocal(last) : NULL;
    if (reciprocal) return wf_make_elementwise(WF_OP_MUL, WF_NODES(first, reciprocal));

    wf_dtype dtype = wf_ops[op].traits & WF_TRAIT_PREDICATE ? WF_BOOL
                     : op == WF_OP_PHILOX                   ? WF_U32
                                                            : last->dtype;
    wf_node model = wf_model(op, dtype, &last->shape, arity, operands);
    return wf_make(last->graph, &model);
}

static bool is_ordinary_literal(const wf_node *x) {
    return x->op == WF_OP_LITERAL && isnormal(x->as.literal.real);
}

static wf_node *guarded(wf_op op, wf_op plain, wf_node *g, wf_node *other) {
    if (!g || !other) return NULL;
    wf_shape shape = g->shape;
    if (!wf_join_shapes(g->graph, &shape, &other->shape)) return NULL;
    wf_dtype dtype = wf_common_dtype(2, WF_NODES(g, other));
    g = wf_conform(g, dtype, &shape);
    other = wf_conform(other, dtype, &shape);
    if (!g || !other) return NULL;
    return wf_make_elementwise(is_ordinary_literal(g) || is_ordinary_literal(other) ? plain : op,
                               WF_NODES(g, other));
}

wf_node *wf_chain(wf_node *g, wf_node *factor) { return guarded(WF_OP_MUL_OR_ZERO, WF_OP_MUL, g, factor); }
wf_node *wf_chain_over(wf_node *g, wf_node *divisor) {
    return guarded(WF_OP_DIV_OR_ZERO, WF_OP_DIV, g, divisor);
}
