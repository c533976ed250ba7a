/* Random steps that combine many elements: reductions, indexing, products and layers.
 *
 * A float sum depends on its order unless its terms are small whole numbers, so these steps make them so.
 * Those that cannot, such as softmax, are checked within a tolerance, and nothing is built on them. */
#include <inttypes.h>

#include "base/integer.h"
#include "tests/support/steps.h"

static wf_node *bounded(generator *g, wf_node *x) {
    return wf_clip(without_nan(g, x), wf_scalar(g->graph, -3), wf_scalar(g->graph, 3));
}

static wf_node *summand(generator *g, wf_node *x) {
    return wf_is_float(x->dtype) ? wf_round(bounded(g, x)) : x;
}

static wf_node *factor(generator *g, wf_node *x) {
    if (!wf_is_float(x->dtype)) return wf_bitwise_or(x, wf_full(g->graph, x->dtype, 0, NULL, 1));
    return wf_cast(
        wf_where(wf_gt(x, wf_scalar(g->graph, 0)), wf_scalar(g->graph, 1), wf_scalar(g->graph, -1)),
        x->dtype);
}

/* The sign of a zero sum depends on its order too. */
static wf_node *settled(generator *g, wf_node *sum) {
    return sum && wf_is_float(sum->dtype) ? wf_add(sum, wf_scalar(g->graph, 0)) : sum;
}

static wf_node *reduce(generator *g, wf_node *x, bool keep) {
    int32_t axes[WF_MAX_RANK] = {random_axis(g, x)}, count = 1, mask = 1 << axes[0];
    for (int32_t axis = 0; axis < x->shape.rank; axis++)
        if (axis != axes[0] && one_in(g->random, 4)) mask |= 1 << (axes[count++] = axis);

    static const char *const names[] = {"sum", "sum", "mean", "prod", "min", "max", "any", "argmax"};
    int which = (int)random_between(g->random, 0, WF_COUNT(names) - 1);
    wf_node *result;
    switch (which) {
    case 0:
    case 1: result = settled(g, wf_sum(summand(g, x), count, axes, keep)); break;
    case 2: result = settled(g, wf_mean(summand(g, of_kind(g, x, WF_KIND_FLOAT)), count, axes, keep)); break;
    case 3: result = wf_prod(factor(g, x), count, axes, keep); break;
    case 4: result = wf_min(without_nan(g, x), count, axes, keep); break;
    case 5: result = wf_max(x, count, axes, keep); break;
    case 6: result = wf_any(wf_gt(x, wf_scalar_int(g->graph, 4)), count, axes, keep); break;
    default: result = wf_argmax(x, axes[0], keep), mask = 1 << axes[0];
    }
    emit(g, result, "%s(v%d, axis mask %#x)", names[which], x->id, mask);
    return result;
}

void step_reduce(generator *g, wf_node *x) {
    if (x->shape.rank) reduce(g, x, one_in(g->random, 2));
}

void step_reduce_and_reuse(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    x = of_kind(g, x, KIND_NUMBER);
    wf_node *folded = reduce(g, x, true);
    g->pool.items[g->pool.count - 1].used = true;
    emit(g, wf_sub(x, wf_cast(folded, x->dtype)), "v%d - v%d", x->id, folded->id);
}

static void check_inexact(generator *g, wf_node *result, const char *name, const wf_node *x, int32_t axis) {
    tolerance allowed = SUMMED(result && wf_is_half(result->dtype) ? 4 : 64, 1);
    trial_output(g->trial, result, allowed, "%s(v%d, axis %d)", name, x->id, axis);
}

void step_normalise(generator *g, wf_node *x) {
    if (!x->shape.rank || !g->exact) return;
    int32_t axis = random_axis(g, x);
    wf_node *safe = bounded(g, of_kind(g, x, WF_KIND_FLOAT));
    switch (random_between(g->random, 0, 3)) {
    case 0: check_inexact(g, wf_log_softmax(safe, axis), "log_softmax", x, axis); break;
    case 1: check_inexact(g, wf_layer_norm(safe, NULL, NULL, axis, 1), "layer_norm", x, axis); break;
    case 2: check_inexact(g, wf_logsumexp(safe, AXES(axis), false), "logsumexp", x, axis); break;
    default: check_inexact(g, wf_var(safe, AXES(axis), false, 0), "var", x, axis);
    }
}

void step_scan(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    if (one_in(g->random, 3))
        emit(g, wf_cumprod(factor(g, x), axis), "cumprod(v%d, axis %d)", x->id, axis);
    else
        emit(g, settled(g, wf_cumsum(summand(g, x), axis)), "cumsum(v%d, axis %d)", x->id, axis);
}

void step_sort(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    bool descending = one_in(g->random, 2);
    int64_t k = random_length(g, x->shape.dims[axis]);
    if (one_in(g->random, 2))
        emit(g, wf_argsort(x, axis, descending), "argsort(v%d, axis %d, descending %d)", x->id, axis,
             descending);
    else
        emit(g, wf_top_k(x, k, axis, descending), "top_k(v%d, axis %d, largest %d)", x->id, axis, descending);
}

/* Indices in [-length, length), made from an earlier value or a new input. */
static wf_node *indices_into(generator *g, int64_t length, wf_shape shape) {
    wf_node *source = value_of_shape(g, shape), *extent = wf_scalar_int(g->graph, length);
    wf_node *place =
        wf_reshape(wf_arange(g->graph, WF_I64, 0, wf_shape_count(&shape), 1), shape.rank, shape.dims);
    wf_node *mixed = wf_add(wf_mul(wf_cast(source, WF_I64), wf_scalar_int(g->graph, 37)), place);
    wf_node *indices = wf_sub(wf_mod(mixed, wf_add(extent, extent)), extent);
    trial_note(g->trial, "v%d = indices from v%d", indices->id, source->id);
    return indices;
}

/* The shape of x, with another length along one axis. */
static wf_shape resized(generator *g, const wf_node *x, int32_t axis) {
    wf_shape shape = x->shape;
    shape.dims[axis] = random_length(g, shape.dims[axis] * wf_least(room_beside(x), 2));
    return shape;
}

void step_take(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    bool along = one_in(g->random, 2);
    wf_shape shape = resized(g, x, axis);
    wf_node *indices =
        indices_into(g, x->shape.dims[axis], along ? shape : (wf_shape){1, {shape.dims[axis]}});
    emit(g, (along ? wf_take_along_axis : wf_take)(x, indices, axis), "take%s(v%d, v%d, axis %d)",
         along ? "_along_axis" : "", x->id, indices->id, axis);
}

void step_scatter(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    bool along = one_in(g->random, 2), add = x->dtype != WF_BOOL && one_in(g->random, 2);
    wf_shape shape = resized(g, x, axis);
    wf_node *indices =
        indices_into(g, x->shape.dims[axis], along ? shape : (wf_shape){1, {shape.dims[axis]}});
    wf_node *updates = value_within_shape(g, shape), *result;
    if (add) {
        wf_node *terms = summand(g, wf_cast(updates, x->dtype));
        result = settled(
            g, (along ? wf_scatter_add_along_axis : wf_scatter_add)(summand(g, x), indices, terms, axis));
    } else {
        result = (along ? wf_scatter_along_axis : wf_scatter)(x, indices, wf_cast(updates, x->dtype), axis);
    }
    emit(g, result, "scatter%s%s(v%d, v%d, v%d, axis %d)", add ? "_add" : "", along ? "_along_axis" : "",
         x->id, indices->id, updates->id, axis);
}

void step_slice_at(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    wf_shape part = x->shape;
    part.dims[axis] = random_length(g, part.dims[axis]);
    int64_t last = x->shape.dims[axis] - part.dims[axis];
    wf_node *offset = trial_input(g->trial, WF_I32, WHOLE(0, (double)last), 0, NULL);
    if (one_in(g->random, 2)) {
        emit(g, wf_slice_at(x, offset, part.dims[axis], axis), "slice_at(v%d, axis %d)", x->id, axis);
    } else {
        wf_node *value = value_of_shape(g, part);
        emit(g, wf_replace_slice_at(x, offset, wf_cast(value, x->dtype), axis),
             "replace_slice_at(v%d, v%d, axis %d)", x->id, value->id, axis);
    }
}

void step_draw(generator *g, wf_node *x) {
    if (!g->random_state) g->random_state = trial_random_state(g->trial);
    x = of_kind(g, x, WF_KIND_FLOAT);
    if (one_in(g->random, 2))
        emit(g, wf_dropout(g->random_state, x, wf_scalar(g->graph, 0.25)), "dropout(v%d)", x->id);
    else
        emit(g, wf_add(x, wf_uniform(g->random_state, x->dtype, x->shape.rank, x->shape.dims)),
             "v%d + uniform", x->id);
}

static wf_node *weights_for(generator *g, const wf_node *x, wf_shape shape) {
    wf_node *source = value_of_shape(g, shape), *weights = summand(g, wf_cast(source, x->dtype));
    trial_note(g->trial, "v%d = weights from v%d", weights->id, source->id);
    return weights;
}

void step_matmul(generator *g, wf_node *x) {
    if (!x->shape.rank || x->shape.rank > 4) return;
    x = of_kind(g, x, one_in(g->random, 4) ? KIND_NUMBER : WF_KIND_FLOAT);
    int64_t depth = wf_node_dim(x, -1);
    int64_t width = random_length(g, wf_least(depth * room_beside(x), wf_most(20000 / depth, 1)));
    width = wf_least(width, 129);
    bool transposed = one_in(g->random, 2);
    wf_node *weights =
        weights_for(g, x, transposed ? (wf_shape){2, {width, depth}} : (wf_shape){2, {depth, width}});
    emit(g, settled(g, wf_matmul(summand(g, x), transposed ? wf_transpose(weights, 0, 1) : weights)),
         "v%d @ v%d%s", x->id, weights->id, transposed ? ".T" : "");
}

static bool is_signal_or_image(const wf_node *x) {
    return (x->shape.rank == 3 || x->shape.rank == 4) && room_beside(x) > 2;
}

void step_convolve(generator *g, wf_node *x) {
    if (!is_signal_or_image(x)) return;
    x = of_kind(g, x, WF_KIND_FLOAT);
    int32_t spatial = x->shape.rank - 2;
    int64_t channels = x->shape.dims[1], groups = channels % 2 ? 1 : random_between(g->random, 1, 2);
    int64_t window = random_between(g->random, 1, 3), stride = random_between(g->random, 1, 2);
    int64_t filters = groups * random_length(g, wf_least(channels, 17));
    wf_shape shape = {x->shape.rank, {filters, channels / groups, window, spatial > 1 ? window : 0}};
    wf_node *weights = weights_for(g, x, shape);
    wf_node *result = wf_conv(summand(g, x), weights, NULL, spatial, (int64_t[]){stride, 1},
                              (int64_t[]){1, 1, window - 1, 0}, NULL, groups);
    emit(g, settled(g, result), "conv(v%d, v%d, stride %" PRId64 ", %" PRId64 " groups)", x->id, weights->id,
         stride, groups);
}

void step_pool(generator *g, wf_node *x) {
    if (!is_signal_or_image(x)) return;
    x = of_kind(g, x, WF_KIND_FLOAT);
    const int64_t window[] = {3, 2}, strides[] = {2, 1}, padding[] = {1, 1, 0, 1};
    int32_t spatial = x->shape.rank - 2;
    if (one_in(g->random, 2))
        emit(g, wf_max_pool(x, spatial, window, strides, padding, NULL), "max_pool(v%d)", x->id);
    else
        emit(g, settled(g, wf_avg_pool(summand(g, x), spatial, window, strides, padding, false)),
             "avg_pool(v%d)", x->id);
}

void step_attend(generator *g, wf_node *x) {
    if (x->shape.rank < 3 || x->shape.rank > 5 || wf_node_dim(x, -1) > 256 || !g->exact) return;
    wf_node *q = bounded(g, of_kind(g, x, WF_KIND_FLOAT));
    wf_shape shape = q->shape;
    shape.dims[shape.rank - 2] = random_length(g, wf_least(wf_node_dim(q, -2) * room_beside(q), 129));
    wf_node *k = bounded(g, wf_cast(value_of_shape(g, shape), q->dtype));
    wf_node *v = bounded(g, wf_cast(value_of_shape(g, shape), q->dtype));
    double scale = 0.25 / (double)wf_node_dim(q, -1);
    wf_node *result = wf_attention(q, k, v, NULL, NULL, NULL, scale, one_in(g->random, 2));
    if (g->exact) check_inexact(g, result, "attention", x, -1);
}
