/* Random steps that reduce, scan and sort. */
#include "graph/build.h"
#include "tests/support/steps.h"
#include "tests/support/terms.h"

static wf_node *reduce(generator *g, wf_node *x, bool keep) {
    int32_t axes[WF_MAX_RANK] = {random_axis(g, x)}, count = 1, mask = 1 << axes[0];
    for (int32_t axis = 0; axis < x->shape.rank; axis++)
        if (axis != axes[0] && one_in(g->random, 4)) mask |= 1 << (axes[count++] = axis);

    static const char *const names[] = {"sum", "sum", "sum", "mean",   "prod",  "min",
                                        "max", "any", "all", "argmin", "argmax"};
    int which = (int)random_between(g->random, 0, WF_COUNT(names) - 1);
    wf_node *result;
    switch (which) {
    default: result = settled(wf_sum(summand(g, x), count, axes, keep)); break;
    case 3: result = settled(wf_mean(summand(g, of_kind(g, x, WF_KIND_FLOAT)), count, axes, keep)); break;
    case 4: result = wf_prod(factor(x), count, axes, keep); break;
    case 5: result = wf_min(without_nan(x), count, axes, keep); break;
    case 6: result = wf_max(x, count, axes, keep); break;
    case 7: result = wf_any(wf_gt(x, wf_whole(x, 4)), count, axes, keep); break;
    case 8: result = wf_all(x, count, axes, keep); break;
    case 9: result = wf_argmin(x, axes[0], keep), mask = 1 << axes[0]; break;
    case 10: result = wf_argmax(x, axes[0], keep), mask = 1 << axes[0];
    }
    return emit(g, result, "%s(v%d, axis mask %#x)", names[which], x->id, mask);
}

void step_reduce(generator *g, wf_node *x) {
    if (x->shape.rank) reduce(g, x, one_in(g->random, 2));
}

void step_reduce_and_reuse(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    x = of_kind(g, x, WF_KINDS_NUMBER);
    wf_node *folded = reduce(g, x, true);
    g->pool[g->count - 1].used = true;
    emit(g, wf_sub(x, wf_cast(folded, x->dtype)), "v%d - v%d", x->id, folded->id);
}

/* As the gradient of a norm does. */
void step_reduce_both_ways(generator *g, wf_node *x) {
    if (x->shape.rank < 2) return;
    wf_node *rows = wf_reshape(of_kind(g, x, WF_KIND_FLOAT), DIMS(-1, wf_node_dim(x, -1)));
    if (one_in(g->random, 8)) { /* large enough for one kernel to do both */
        int64_t count = random_between(g->random, 256, 300), width = random_between(g->random, 256, 300);
        x = rows = new_source(g, rows->dtype, *WF_SHAPE(count, width), false);
    }
    wf_node *terms = summand(g, rows);
    emit(g, settled(wf_sum(terms, AXES(0), false)), "the sums of v%d's columns", x->id);
    emit(g, wf_sub(rows, settled(wf_sum(terms, AXES(1), true))), "v%d less the sums of its rows", x->id);
}

void step_normalise(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    wf_node *safe = bounded(of_kind(g, x, WF_KIND_FLOAT)), *result;
    static const char *const names[] = {"softmax", "log_softmax", "logsumexp", "layer_norm", "rms_norm",
                                        "var",     "std",         "norm",      "mse"};
    int which = (int)random_between(g->random, 0, WF_COUNT(names) - 1);
    switch (which) {
    case 0: result = wf_softmax(safe, axis); break;
    case 1: result = wf_log_softmax(safe, axis); break;
    case 2: result = wf_logsumexp(safe, AXES(axis), false); break;
    case 3: result = wf_layer_norm(safe, NULL, NULL, axis, 1); break;
    case 4: result = wf_rms_norm(safe, safe, axis, 1); break;
    case 5: result = wf_var(safe, AXES(axis), false, 0); break;
    case 6: result = wf_std(safe, AXES(axis), true, 0); break;
    case 7: result = wf_norm(safe, AXES(axis), false, 2); break;
    default: result = wf_mse(safe, wf_flip(safe, axis), WF_REDUCTION_MEAN);
    }
    emit_inexact(g, result, SUMMED(wf_is_half(safe->dtype) ? 4 : 64, 1), "%s(v%d, axis %d)", names[which],
                 x->id, axis);
}

void step_scan(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    if (one_in(g->random, 3))
        emit(g, wf_cumprod(factor(x), axis), "cumprod(v%d, axis %d)", x->id, axis);
    else
        emit(g, settled(wf_cumsum(summand(g, x), axis)), "cumsum(v%d, axis %d)", x->id, axis);
}

/* Rows that a GPU may scan without a kernel for it, less one of their totals. */
void step_short_scan(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    wf_node *rows = wf_slice(of_kind(g, x, WF_KINDS_NUMBER), -1, 0, random_between(g->random, 2, 16), 1);
    wf_node *sums = settled(wf_cumsum(summand(g, rows), -1));
    int64_t place = random_between(g->random, 0, wf_node_dim(rows, -1) - 1);
    emit(g, settled(wf_sub(sums, wf_slice(sums, -1, place, place + 1, 1))),
         "cumsum(the start of v%d), less total %d", x->id, (int)place);
}

void step_sort(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    bool descending = one_in(g->random, 2), positions = one_in(g->random, 2);
    int64_t length = x->shape.dims[axis], k = one_in(g->random, 2) ? length : random_length(g, length);
    wf_node *result = k == length ? (positions ? wf_argsort : wf_sort)(x, axis, descending)
                                  : (positions ? wf_arg_top_k : wf_top_k)(x, k, axis, descending);
    emit(g, result, "%ssort(v%d, axis %d, descending %d)", positions ? "arg" : "", x->id, axis, descending);
}
