/* Seeded calls with careless arguments. Each must fail with a message or give a node, and whatever is built,
 * gradients included, must keep the rules that the planner relies on. */
#include "graph/build.h"
#include "tests/support/building.h"

BUILDING_SUITE(calls);

enum { CALLS = 60, MOST_EVALUATED = 2000 };

static random_state seed;
static wf_node *pool[CALLS + 1];
static int pooled;

static bool flag(void) { return one_in(&seed, 2); }
static int32_t axis(void) { return (int32_t)random_between(&seed, -3, 3); }
static wf_dtype type(void) {
    return flag() ? WF_F32 : (wf_dtype)random_between(&seed, 0, WF_DTYPE_COUNT - 1);
}

static int64_t number(void) {
    static const int64_t odd[] = {INT64_MIN, INT64_MAX, INT32_MAX, INT64_C(1) << 55, -3, -2, -1, 0, 0, 0, 5};
    return one_in(&seed, 8) ? PICK(&seed, odd) : random_between(&seed, 1, 2);
}

static const int64_t *numbers(void) {
    int64_t *array = WF_NEW(&built->arena, int64_t, WF_MAX_RANK);
    for (int i = 0; i < WF_MAX_RANK; i++) array[i] = number();
    return array;
}

static wf_node *of_rank(wf_dtype dtype, int32_t rank) {
    int64_t dims[WF_MAX_RANK];
    for (int i = 0; i < rank; i++) dims[i] = one_in(&seed, 3) ? random_between(&seed, 0, 4) : 2;
    return wf_variable(wf_cast(counting(WF_I32, rank, dims), dtype));
}

static wf_node *any(void) {
    if (one_in(&seed, 10)) return flag() ? REAL(0.5) : INTEGER(number());
    if (pooled && flag()) return pool[random_between(&seed, 0, pooled - 1)];
    return of_rank(type(), (int32_t)random_between(&seed, 0, one_in(&seed, 8) ? WF_MAX_RANK : 4));
}

static wf_node *optional(void) { return one_in(&seed, 3) ? any() : NULL; }
static wf_node *indices(void) { return of_rank(WF_I32, (int32_t)random_between(&seed, 0, 3)); }
static wf_node *image(void) { return of_rank(type(), 4); }

static wf_node *random_call(wf_node *x) {
    static const char *const equations[] = {"ij,jk", "...i,i...", "iij,j->", "...,...", "a...b,bb->b...a"};
    int32_t rank = wf_node_rank(x), op = (int32_t)random_between(&seed, 0, wf_elementwise_count() - 1);
    switch (random_between(&seed, 0, 39)) {
    case 0: return wf_where(any(), x, any());
    case 1: return wf_reshape(x, DIMS(number(), -1));
    case 2: return wf_transpose(wf_unsqueeze(x, axis()), axis(), axis());
    case 3: return wf_broadcast(x, axis(), numbers());
    case 4: return wf_slice(x, axis(), number(), number(), number());
    case 5: return wf_windows(x, axis(), number(), number(), number());
    case 6: return wf_pad(x, rank, numbers(), numbers(), optional());
    case 7: return wf_replace_slice(x, rank, numbers(), numbers(), numbers(), any());
    case 8: return (flag() ? wf_concat : wf_stack)(NODES(x, any(), x), axis());
    case 9: return (flag() ? wf_prod : wf_max)(x, AXES(axis()), flag());
    case 10: return (flag() ? wf_logsumexp : wf_all)(x, AXES(axis(), axis()), flag());
    case 11: return (flag() ? wf_norm : wf_std)(x, AXES(axis()), flag(), (double)number());
    case 12: return (flag() ? wf_cumprod : wf_softmax)(x, axis());
    case 13: return wf_argmin(x, axis(), flag());
    case 14: return wf_layer_norm(x, optional(), optional(), axis(), 1);
    case 15: return (flag() ? wf_take : wf_take_along_axis)(x, indices(), axis());
    case 16: return (flag() ? wf_scatter : wf_scatter_add_along_axis)(x, indices(), any(), axis());
    case 17: return wf_slice_at(x, indices(), number(), axis());
    case 18: return wf_replace_slice_at(x, INTEGER(number()), any(), axis());
    case 19: return wf_one_hot(x, number(), type());
    case 20: return wf_top_k(x, number(), axis(), flag());
    case 21: return wf_matmul(x, any());
    case 22: return wf_einsum(PICK(&seed, equations), NODES(x, any()));
    case 23: return wf_attention(x, any(), any(), optional(), NULL, optional(), 0, flag());
    case 24: return wf_attention(any(), x, x, optional(), optional(), NULL, 0, flag());
    case 25: return wf_conv(image(), image(), optional(), 2, numbers(), numbers(), numbers(), number());
    case 26:
        return wf_conv_transpose(image(), image(), NULL, 2, numbers(), numbers(), numbers(), number(),
                                 numbers());
    case 27: return wf_max_pool(image(), 2, numbers(), numbers(), flag() ? numbers() : NULL, numbers());
    case 28: return wf_avg_pool(x, rank - 2, numbers(), numbers(), flag() ? numbers() : NULL, flag());
    case 29: return wf_group_norm(x, optional(), optional(), number(), 1);
    case 30: return wf_batch_norm(x, optional(), NULL, any(), any(), 1);
    case 31: return wf_resize(x, axis(), numbers(), axis());
    case 32: return wf_cross_entropy(x, indices(), number(), axis());
    case 33: return (flag() ? wf_mse : wf_binary_cross_entropy)(x, any(), axis());
    case 34: return (flag() ? wf_cast : wf_bitcast)(x, type());
    default: return wf_apply(op, wf_elementwise_arity(op), WF_NODES(x, any(), any()));
    }
}

static void check_rules(const wf_node *node) {
    cr_assert_neq(node->op, WF_OP_MARK);
    const wf_op_info *info = &wf_ops[node->op];
    bool computes = info->op_class == WF_CLASS_ELEMENTWISE;
    for (int i = 0; i < node->operand_count; i++) {
        const wf_node *operand = node->operands[i], *last = node->operands[node->operand_count - 1];
        bool sound = !operand->weak && wf_node_size(operand) > 0 && wf_node_size(node) > 0;
        if (info->op_class == WF_CLASS_VIEW || node->op == WF_OP_MATMUL)
            sound &= operand->dtype == node->dtype;
        if (computes)
            sound &=
                wf_shape_equal(&operand->shape, &node->shape) && wf_dtype_kind(operand->dtype) & info->kinds;
        if (computes) sound &= operand->dtype == (node->op == WF_OP_WHERE && i == 0 ? WF_BOOL : last->dtype);
        if (node->op == WF_OP_REDUCE) sound &= wf_shape_extent(&operand->shape, node->as.reduce.axes) > 1;
        if (!sound)
            cr_assert_fail("%s made a %s of %s", node->call.name, info->name, wf_node_label(operand).text);
    }
}

/* An empty tensor may still have a huge axis, which a wider type would not allow. */
static bool is_small(const wf_node *node) {
    int64_t count = 1;
    for (int i = 0; i < node->shape.rank; i++) count *= node->shape.dims[i] ? node->shape.dims[i] : 1;
    return count <= MOST_EVALUATED;
}

/* Evaluating it lets the sanitizers see a view that reads outside its operand. */
static void check_result(wf_node *result) {
    wf_graph *alone = wf_graph_of_node(result);
    cr_assert(alone, "%s", wf_last_error());
    bool small = true;
    WF_EACH (node, alone->nodes) {
        check_rules(*node);
        small &= is_small(*node);
    }
    if (small) values_of(result);
    wf_graph_free(alone);
}

Test(calls, careless_arguments) {
    int made = 0, rounds = 60 * test_effort();
    for (int round = 0; round < rounds; round++) {
        for (int call = pooled = 0; call < CALLS; call++) {
            wf_node *x = wf_variable(any()), *y = random_call(x), *gradient;
            if (!y != !!wf_graph_error(built)) cr_assert_fail("round %d: %s", round, wf_last_error());
            wf_graph_clear_error(built);
            if (!y || !is_small(y)) continue;
            check_result(pool[pooled++] = y);
            made++;
            if (!wf_is_float(x->dtype) || !wf_is_float(y->dtype)) continue;
            cr_assert_eq(wf_vjp(1, &y, &y, 1, &x, &gradient), WF_OK, "%s", wf_last_error());
            cr_assert(gradient->dtype == x->dtype && wf_shape_equal(&gradient->shape, &x->shape));
            check_result(gradient);
        }
        stop_building();
        start_building();
    }
    cr_expect_gt(made, rounds * CALLS / 4);
}
