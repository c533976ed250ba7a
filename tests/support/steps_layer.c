/* Random steps of products, convolutions, pools and attention. */
#include <inttypes.h>

#include "base/integer.h"
#include "graph/build.h"
#include "tests/support/steps.h"
#include "tests/support/terms.h"

static wf_node *weights_for(generator *g, const wf_node *x, wf_shape shape) {
    if (one_in(g->random, 2)) return new_source(g, x->dtype, shape, true);
    wf_node *source = value_of_shape(g, shape);
    return noted(g, summand(g, wf_cast(source, x->dtype)), "weights from v%d", source->id);
}

void step_matmul(generator *g, wf_node *x) {
    if (!x->shape.rank || x->shape.rank > 5) return;
    x = of_kind(g, x, one_in(g->random, 4) ? WF_KINDS_NUMBER : WF_KIND_FLOAT);
    int64_t depth = wf_node_dim(x, -1),
            batch = x->shape.rank > 2 && one_in(g->random, 2) ? wf_node_dim(x, -3) : 1;
    int64_t most = wf_least(depth * room_beside(g, x), g->most_elements / (depth * batch));
    int64_t width = random_length(g, wf_least(most, 32 * g->most_elements / wf_node_size(x)));
    bool transposed = one_in(g->random, 2);
    wf_node *weights =
        weights_for(g, x, transposed ? *WF_SHAPE(batch, width, depth) : *WF_SHAPE(batch, depth, width));
    wf_node *right = transposed ? wf_transpose(weights, 1, 2) : weights, *left = summand(g, x);
    if (batch == 1) right = wf_squeeze(right, 0);
    bool spelt = x->shape.rank > 1 && one_in(g->random, 8);
    emit(g, settled(spelt ? wf_einsum("...ik,...kj->...ji", NODES(left, right)) : wf_matmul(left, right)),
         "(v%d @ v%d%s)%s", x->id, weights->id, transposed ? ".T" : "", spelt ? ".T" : "");
}

/* As a projection's keys go into a cache, while all of it is a result too. */
void step_project(generator *g, wf_node *x) {
    int32_t before = g->count;
    step_matmul(g, x);
    if (g->count == before) return;
    wf_node *all = g->pool[g->count - 1].node;
    if (!all->shape.rank) return;
    int64_t width = random_length(g, wf_node_dim(all, -1)),
            first = random_between(g->random, 0, wf_node_dim(all, -1) - width);
    wf_node *columns =
        noted(g, wf_slice(all, -1, first, first + width, 1), "v%d from column %" PRId64, all->id, first);
    generator_step *const readers[] = {step_write_into, step_write_into, step_elementwise, step_cast};
    PICK(g->random, readers)(g, columns);
}

/* How windows lie on each axis after the channels. */
typedef struct windows {
    int32_t spatial;
    int64_t sizes[3], strides[3], dilations[3], padding[6];
} windows;

static bool choose_windows(generator *g, const wf_node *x, windows *w) {
    w->spatial = x->shape.rank - 2;
    if (w->spatial < 1 || w->spatial > 3 || room_beside(g, x) < 3) return false;
    for (int64_t i = 0, taps = 1; i < w->spatial; taps *= w->sizes[i++]) {
        w->sizes[i] = random_between(g->random, 1, taps > 3 ? 1 : 3);
        w->strides[i] = random_between(g->random, 1, 2);
        w->dilations[i] = one_in(g->random, 4) ? 2 : 1;
        for (int side = 0; side < 2; side++)
            w->padding[2 * i + side] = random_between(g->random, 0, w->sizes[i] / 2);
        if ((w->sizes[i] - 1) * w->dilations[i] >= x->shape.dims[2 + i])
            w->sizes[i] = 1, w->padding[2 * i] = w->padding[2 * i + 1] = 0;
    }
    return true;
}

static const char *show_windows(generator *g, const windows *w) {
    return wf_format(&g->trial->arena, "window %s, strides %s, dilations %s, padding %s",
                     show_list(g, w->spatial, w->sizes), show_list(g, w->spatial, w->strides),
                     show_list(g, w->spatial, w->dilations), show_list(g, 2 * w->spatial, w->padding));
}

void step_convolve(generator *g, wf_node *x) {
    windows w;
    if (!choose_windows(g, x, &w)) return;
    x = of_kind(g, x, WF_KIND_FLOAT);
    int64_t channels = x->shape.dims[1];
    int64_t groups = one_in(g->random, 4) ? channels : channels % 2 ? 1 : random_between(g->random, 1, 2);
    int64_t filters = random_length(g, wf_least(channels / groups * 2, 17));
    bool transposed = one_in(g->random, 4);
    wf_shape shape = {x->shape.rank, {groups * filters, channels / groups}};
    if (transposed) shape.dims[0] = channels, shape.dims[1] = filters;
    memcpy(shape.dims + 2, w.sizes, w.spatial * sizeof *w.sizes);
    wf_node *weights = weights_for(g, x, shape), *terms = summand(g, x);
    wf_node *result =
        transposed ? wf_conv_transpose(terms, weights, NULL, w.spatial, w.strides, w.padding, w.dilations,
                                       groups, NULL)
                   : wf_conv(terms, weights, NULL, w.spatial, w.strides, w.padding, w.dilations, groups);
    emit(g, settled(result), "conv%s(v%d, v%d, %s, %" PRId64 " groups)", transposed ? "_transpose" : "",
         x->id, weights->id, show_windows(g, &w), groups);
}

void step_pool(generator *g, wf_node *x) {
    windows w;
    if (!choose_windows(g, x, &w)) return;
    x = of_kind(g, x, WF_KIND_FLOAT);
    bool largest = one_in(g->random, 2), count_padding = one_in(g->random, 2);
    wf_node *result =
        largest
            ? wf_max_pool(x, w.spatial, w.sizes, w.strides, w.padding, w.dilations)
            : settled(wf_avg_pool(summand(g, x), w.spatial, w.sizes, w.strides, w.padding, count_padding));
    emit(g, result, "%s_pool(v%d, %s)", largest ? "max" : "avg", x->id, show_windows(g, &w));
}

void step_resize(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    x = of_kind(g, x, WF_KIND_FLOAT);
    int64_t length = random_length(g, wf_node_dim(x, -1) * wf_least(room_beside(g, x), 3));
    wf_resize_mode mode =
        (wf_resize_mode)random_between(g->random, WF_RESIZE_NEAREST, WF_RESIZE_LINEAR_CORNERS);
    emit(g, wf_resize(x, DIMS(length), mode), "resize(v%d, mode %d)", x->id, mode);
}

static wf_node *bounded_like(generator *g, const wf_node *x, wf_shape shape) {
    if (one_in(g->random, 2)) return new_source(g, x->dtype, shape, true);
    wf_node *source = value_of_shape(g, shape);
    return noted(g, bounded(wf_cast(source, x->dtype)), "bounded(v%d)", source->id);
}

/* With one key for each query the result is a row of values, but for rounding, so it can be built on. */
static void attend_to_one(generator *g, wf_node *q, wf_node *k, wf_node *v) {
    int64_t keys = wf_node_dim(k, -2);
    wf_node *chosen = wf_mod(wf_arange(g->graph, WF_I64, 0, 7 * wf_node_dim(q, -2), 7), wf_whole(q, keys));
    wf_node *rows = wf_attention(q, k, wf_round(v), wf_one_hot(chosen, keys, WF_BOOL), NULL, NULL, 0, false);
    emit(g, settled(wf_round(rows)), "attention(v%d, v%d, v%d) to one key each", q->id, k->id, v->id);
}

void step_attend(generator *g, wf_node *x) {
    int32_t rank = x->shape.rank;
    if (rank < 3 || rank > 5 || wf_node_dim(x, -1) > 256 || !g->exact) return;
    wf_node *q = noted(g, bounded(of_kind(g, x, WF_KIND_FLOAT)), "bounded(v%d)", x->id), *mask = NULL;
    wf_shape shape = q->shape;
    int64_t queries = shape.dims[rank - 2], depth = shape.dims[rank - 1];
    int64_t keys = shape.dims[rank - 2] = random_length(g, wf_least(queries, 8) * room_beside(g, q));
    if (shape.dims[rank - 3] % 2 == 0 && one_in(g->random, 2)) shape.dims[rank - 3] /= 2;
    wf_node *k = bounded_like(g, q, shape);
    if (one_in(g->random, 4)) shape.dims[rank - 1] = random_length(g, depth + 8);
    wf_node *v = bounded_like(g, q, shape);
    if (one_in(g->random, 3)) mask = bounded_like(g, q, *WF_SHAPE(one_in(g->random, 2) ? 1 : queries, keys));
    if (mask && one_in(g->random, 2)) mask = noted(g, wf_gt(mask, wf_whole(x, 0)), "v%d > 0", mask->id);

    if (one_in(g->random, 2)) return attend_to_one(g, q, k, v);

    bool causal = one_in(g->random, 2);
    int64_t offset = causal && one_in(g->random, 2) ? random_between(g->random, -2, keys) : 0;
    int64_t length = one_in(g->random, 3) ? random_between(g->random, 0, keys) : keys;
    wf_node *offsets = offset ? wf_squeeze(trial_given(g->trial, WF_I32, NUMBERS((double)offset)), 0) : NULL;
    wf_node *lengths =
        length < keys ? wf_squeeze(trial_given(g->trial, WF_I64, NUMBERS((double)length)), 0) : NULL;
    emit_inexact(g, wf_attention(q, k, v, mask, offsets, lengths, 0.25 / (double)depth, causal),
                 SUMMED(wf_is_half(q->dtype) ? 4 : 64, 1),
                 "attention(v%d, v%d, v%d, mask v%d, offset %" PRId64 ", length %" PRId64 ", causal %d)",
                 q->id, k->id, v->id, mask ? mask->id : -1, offset, length, causal);
}
