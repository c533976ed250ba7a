/* Reductions and running sums. */
#include <math.h>

#include "graph/reduction.h"

static wf_node *reduce_literal(wf_node *x, wf_op combine, int64_t extent, const wf_shape *shape) {
    wf_node *each = wf_make_literal(x->graph, x->dtype, shape, x->as.literal);
    if (combine != WF_OP_ADD) return each;
    wf_dtype wide = wf_is_float(x->dtype) ? WF_F64 : WF_I64;
    return wf_cast(wf_mul(wf_cast(each, wide), wf_whole(x, extent)), x->dtype);
}

wf_node *wf_make_reduce(wf_node *x, wf_op combine, uint32_t axes) {
    if (!x) return NULL;
    axes &= wf_axis_range(0, x->shape.rank);
    wf_shape shape = wf_shape_part(&x->shape, ~axes);
    int64_t extent = wf_shape_extent(&x->shape, axes);
    bool selects = combine == WF_OP_MIN || combine == WF_OP_MAX;
    if (extent == 0 && selects)
        return wf_refuse(x->graph, "an empty axis has no smallest or largest element");
    if (extent == 0) return wf_make_full(x->graph, x->dtype, &shape, combine == WF_OP_MUL);
    if (extent == 1) return wf_make_reshape(x, &shape);
    if (x->op == WF_OP_LITERAL && combine != WF_OP_MUL) return reduce_literal(x, combine, extent, &shape);
    if (wf_is_half(x->dtype) && !selects) return wf_narrow(wf_make_reduce(wf_widen(x), combine, axes), x);

    wf_node model = wf_model(WF_OP_REDUCE, x->dtype, &shape, 1, &x);
    model.as.reduce.combine = combine;
    model.as.reduce.axes = axes;
    return wf_make(x->graph, &model);
}

wf_node *wf_around_axis(wf_node *x, int32_t axis) {
    if (!x) return NULL;
    int64_t before = wf_shape_extent(&x->shape, wf_axis_range(0, axis));
    int64_t after = wf_shape_extent(&x->shape, ~wf_axis_range(0, axis + 1));
    return wf_make_reshape(x, WF_SHAPE(before, x->shape.dims[axis], after));
}

wf_node *wf_make_scan(wf_node *x, wf_op combine, int32_t axis) {
    if (!x || x->shape.dims[axis] == 1) return x;
    wf_node *lines = wf_around_axis(wf_cast(x, wf_compute_dtype(x->dtype)), axis);
    if (!lines) return NULL;
    wf_node model = wf_model(WF_OP_SCAN, lines->dtype, &lines->shape, 1, &lines);
    model.as.scan.combine = combine;
    return wf_make_reshape(wf_make_cast(wf_make(x->graph, &model), x->dtype), &x->shape);
}

wf_node *wf_average(wf_node *x, uint32_t axes) {
    return x ? wf_div(wf_total(x, axes), wf_whole(x, wf_shape_extent(&x->shape, axes))) : NULL;
}

wf_node *wf_deviation(wf_node *x, uint32_t axes) {
    return x ? wf_sub(x, wf_spread(wf_average(x, axes), &x->shape, axes)) : NULL;
}

wf_node *wf_keep_axes(wf_node *result, const wf_node *x, uint32_t axes, bool keep) {
    if (!keep) return result;
    wf_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1) shape.dims[axis] = 1;
    return wf_make_reshape(result, &shape);
}

/* As in NumPy, small integers do not wrap. */
static wf_node *summable(wf_node *x) {
    wf_dtype dtype = wf_node_dtype(x);
    return wf_cast(x, wf_is_float(dtype)                         ? dtype
                      : wf_dtype_kind(dtype) == WF_KIND_UNSIGNED ? WF_U64
                                                                 : WF_I64);
}

wf_node *wf_cumsum(wf_node *x, int32_t axis) {
    WF_CALL(x);
    return graph && wf_read_axis(graph, &axis, x->shape.rank) ? wf_make_scan(summable(x), WF_OP_ADD, axis)
                                                              : NULL;
}

wf_node *wf_cumprod(wf_node *x, int32_t axis) {
    WF_CALL(x);
    return graph && wf_read_axis(graph, &axis, x->shape.rank) ? wf_make_scan(summable(x), WF_OP_MUL, axis)
                                                              : NULL;
}

/* What a public reduction has been asked for. */
typedef struct request {
    wf_node *x;
    uint32_t axes;
    double number; /* the correction or the order */
} request;

static wf_node *sum_of(request job) { return wf_total(summable(job.x), job.axes); }
static wf_node *prod_of(request job) { return wf_make_reduce(summable(job.x), WF_OP_MUL, job.axes); }
static wf_node *min_of(request job) { return wf_make_reduce(wf_settle(job.x), WF_OP_MIN, job.axes); }
static wf_node *max_of(request job) { return wf_make_reduce(wf_settle(job.x), WF_OP_MAX, job.axes); }
static wf_node *mean_of(request job) { return wf_narrow(wf_average(wf_widen(job.x), job.axes), job.x); }

static bool is_empty(request job) { return wf_shape_extent(&job.x->shape, job.axes) == 0; }

/* Adding nothing gives false, and multiplying nothing gives true. */
static wf_node *any_of(request job) {
    return wf_make_reduce(wf_cast(job.x, WF_BOOL), is_empty(job) ? WF_OP_ADD : WF_OP_MAX, job.axes);
}

static wf_node *all_of(request job) {
    return wf_make_reduce(wf_cast(job.x, WF_BOOL), is_empty(job) ? WF_OP_MUL : WF_OP_MIN, job.axes);
}

wf_exponentials wf_exponentiate(wf_node *x, uint32_t axes, bool finite) {
    wf_exponentials steps = {0};
    if (!x) return steps;
    wf_op combine = wf_shape_extent(&x->shape, axes) ? WF_OP_MAX : WF_OP_ADD;
    steps.largest = wf_stop_gradient(wf_make_reduce(x, combine, axes));
    if (finite) steps.largest = wf_where(wf_isfinite(steps.largest), steps.largest, wf_number(x, 0));
    steps.shifted = wf_sub(x, wf_spread(steps.largest, &x->shape, axes));
    steps.each = wf_exp(steps.shifted);
    steps.total = wf_total(steps.each, axes);
    return steps;
}

static wf_node *logsumexp_of(request job) {
    wf_exponentials steps = wf_exponentiate(wf_widen(job.x), job.axes, true);
    return wf_narrow(wf_add(wf_log(steps.total), steps.largest), job.x);
}

/* Deviations sum to zero, so nothing need flow through the mean. */
static void derive_squared_deviations(wf_node *y, wf_node *g, wf_node **gradients) {
    wf_node *deviation = y->operands[2];
    gradients[0] =
        wf_chain(wf_spread(wf_times(g, 2), &deviation->shape, (uint32_t)y->as.mark.tag), deviation);
}

static wf_node *wide_variance(request job) {
    wf_node *x = wf_widen(job.x), *deviation = wf_deviation(x, job.axes);
    wf_node *squares = wf_make_mark(wf_total(wf_square(deviation), job.axes), derive_squared_deviations,
                                    job.axes, 2, WF_NODES(x, deviation));
    return wf_div(squares,
                  wf_number(x, fmax(0, (double)wf_shape_extent(&job.x->shape, job.axes) - job.number)));
}

static wf_node *var_of(request job) { return wf_narrow(wide_variance(job), job.x); }

/* The choice changes no value. It makes the gradient zero where the root has none. */
static wf_node *flat_at_zero(wf_node *root, wf_node *of) {
    wf_node *zero = wf_number(of, 0);
    return wf_where(wf_eq(of, zero), zero, root);
}

static wf_node *std_of(request job) {
    wf_node *variance = wide_variance(job);
    return wf_narrow(flat_at_zero(wf_sqrt(variance), variance), job.x);
}

static wf_node *wide_norm(request job) {
    wf_node *x = wf_widen(job.x), *zero = wf_number(x, 0);
    double order = job.number;
    if (isnan(order)) return wf_refuse(job.x->graph, "the order is NaN");
    if (order == 0) return wf_total(wf_cast(wf_ne(x, zero), wf_node_dtype(x)), job.axes);
    if (order == 1 || (order == INFINITY && is_empty(job))) return wf_total(wf_abs(x), job.axes);
    if (isinf(order)) return wf_make_reduce(wf_abs(x), order > 0 ? WF_OP_MAX : WF_OP_MIN, job.axes);

    wf_node *powers = wf_total(wf_pow(order == 2 ? x : wf_abs(x), wf_number(x, order)), job.axes);
    wf_node *root = order == 2 ? wf_sqrt(powers) : wf_pow(powers, wf_number(x, 1 / order));
    return order > 0 ? flat_at_zero(root, powers) : root;
}

static wf_node *norm_of(request job) { return wf_narrow(wide_norm(job), job.x); }

static wf_node *reduction(const char *name, wf_node *(*build)(request), request job, int32_t count,
                          const int32_t *axes, bool keep) {
    WF_CALL_SCOPE = wf_call_begin(name, 1, &job.x);
    if (!graph || !wf_read_axes(graph, &job.axes, count, axes, job.x->shape.rank)) return NULL;
    return wf_keep_axes(build(job), job.x, job.axes, keep);
}

#define REDUCTION(name)                                                                                      \
    wf_node *wf_##name(wf_node *x, int32_t count, const int32_t *axes, bool keep) {                          \
        return reduction(#name, name##_of, (request){.x = x}, count, axes, keep);                            \
    }

REDUCTION(sum)
REDUCTION(prod)
REDUCTION(min)
REDUCTION(max)
REDUCTION(any)
REDUCTION(all)
REDUCTION(mean)
REDUCTION(logsumexp)

wf_node *wf_var(wf_node *x, int32_t count, const int32_t *axes, bool keep, double correction) {
    return reduction("var", var_of, (request){.x = x, .number = correction}, count, axes, keep);
}

wf_node *wf_std(wf_node *x, int32_t count, const int32_t *axes, bool keep, double correction) {
    return reduction("std", std_of, (request){.x = x, .number = correction}, count, axes, keep);
}

wf_node *wf_norm(wf_node *x, int32_t count, const int32_t *axes, bool keep, double order) {
    return reduction("norm", norm_of, (request){.x = x, .number = order}, count, axes, keep);
}
