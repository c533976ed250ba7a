/* Random steps of elementwise ops and views. */
#include <inttypes.h>

#include "base/integer.h"
#include "tests/support/op_bounds.h"
#include "tests/support/steps.h"

static const char *show_list(generator *g, int32_t count, const int64_t *items) {
    wf_text text = {.arena = &g->trial->arena};
    for (int32_t i = 0; i < count; i++) wf_text_printf(&text, "%s%" PRId64, i ? " " : "", items[i]);
    return wf_text_string(&text);
}

static wf_node *partner_of(generator *g, const wf_node *x, wf_kind kinds) {
    if (x->dtype != WF_BOOL && one_in(g->random, 5)) {
        int64_t number = random_between(g->random, 0, 5);
        wf_node *scalar = wf_is_float(x->dtype) ? wf_scalar(g->graph, 0.3 * (double)number)
                                                : wf_scalar_int(g->graph, number);
        trial_note(g->trial, "v%d = weak %g", scalar->id, (wf_is_float(x->dtype) ? 0.3 : 1) * (double)number);
        return scalar;
    }
    wf_node *other = of_kind(g, value_within_shape(g, x->shape), kinds);
    wf_dtype common = wf_promote_types(x->dtype, other->dtype);
    return common >= 0 && wf_dtype_kind(common) & kinds ? other : of_kind(g, other, wf_dtype_kind(x->dtype));
}

void step_elementwise(generator *g, wf_node *x) {
    /* Most ops are unary, but those with more operands make the graphs that are hard to plan. */
    int32_t op = (int32_t)random_between(g->random, 0, wf_elementwise_count() - 1);
    if (wf_elementwise_arity(op) == 1 && one_in(g->random, 2)) return;
    const char *name = wf_elementwise_name(op);
    bool exact = op_bound(name, WF_F32).ulps == 0;
    if (!exact && !g->approximate) return;

    wf_kind kinds = wf_elementwise_kinds(op);
    int32_t arity = wf_elementwise_arity(op);
    wf_node *operands[3] = {of_kind(g, x, kinds)};
    for (int i = 1; i < arity; i++) operands[i] = partner_of(g, operands[0], kinds);
    if (arity > 1 && one_in(g->random, 2)) {
        wf_node *first = operands[0];
        operands[0] = operands[1];
        operands[1] = first;
    }
    wf_text list = {.arena = &g->trial->arena};
    for (int i = 0; i < arity; i++) wf_text_printf(&list, "%sv%d", i ? ", " : "", operands[i]->id);
    g->exact &= exact;
    emit(g, wf_apply(op, arity, operands), "%s(%s)", name, wf_text_string(&list));
}

void step_where(generator *g, wf_node *x) {
    wf_node *test = value_within_shape(g, x->shape), *other = partner_of(g, x, KIND_NUMBER | WF_KIND_BOOL);
    emit(g, wf_where(wf_gt(test, wf_scalar_int(g->graph, 0)), x, other), "where(v%d > 0, v%d, v%d)", test->id,
         x->id, other->id);
}

void step_cast(generator *g, wf_node *x) {
    wf_dtype to = random_dtype(g, KIND_NUMBER | WF_KIND_BOOL);
    if (to != WF_BOOL && x->dtype != WF_BOOL && wf_dtype_size(to) == wf_dtype_size(x->dtype))
        emit(g, wf_bitcast(without_nan(g, x), to), "bitcast(v%d)", x->id);
    else
        emit(g, wf_cast(x, to), "cast(v%d)", x->id);
}

void step_reshape(generator *g, wf_node *x) {
    int32_t rank = (int32_t)random_between(g->random, 1, 5);
    int64_t dims[] = {1, 1, 1, 1, 1}, rest = wf_node_size(x);
    for (int64_t factor = 2; rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor) dims[random_between(g->random, 0, rank - 1)] *= factor;
    emit(g, wf_reshape(x, rank, dims), "reshape(v%d)", x->id);
}

void step_permute(generator *g, wf_node *x) {
    if (x->shape.rank < 2) return;
    int32_t first = random_axis(g, x), second = one_in(g->random, 2) ? x->shape.rank - 1 : random_axis(g, x);
    if (first != second)
        emit(g, wf_transpose(x, first, second), "transpose(v%d, %d, %d)", x->id, first, second);
}

void step_broadcast(generator *g, wf_node *x) {
    if (x->shape.rank > 4) return;
    int32_t axis = (int32_t)random_between(g->random, 0, x->shape.rank);
    wf_node *expanded = wf_unsqueeze(x, axis);
    wf_shape shape = expanded->shape;
    shape.dims[axis] = random_length(g, room_beside(x));
    emit(g, wf_broadcast(expanded, shape.rank, shape.dims), "broadcast(unsqueeze(v%d, %d))", x->id, axis);
}

/* Usually keeps most of the axis, so that values stay large. */
static void random_slice(generator *g, int64_t length, int64_t *start, int64_t *stop, int64_t *step) {
    static const int64_t steps[] = {1, 1, 1, -1, 2, -2, 3};
    int64_t low = random_between(g->random, 0, length / 3),
            high = length - random_between(g->random, 0, length / 3);
    *step = PICK(g->random, steps);
    *start = *step > 0 ? low : high - 1;
    *stop = *step > 0 ? high : low ? low - 1 : INT64_MIN;
}

void step_slice(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    int64_t range[3];
    random_slice(g, x->shape.dims[axis], &range[0], &range[1], &range[2]);
    emit(g, wf_slice(x, axis, range[0], range[1], range[2]), "slice(v%d, axis %d, %s)", x->id, axis,
         show_list(g, 3, range));
}

void step_windows(generator *g, wf_node *x) {
    if (!x->shape.rank || x->shape.rank > 4 || room_beside(x) < 3) return;
    int32_t axis = random_axis(g, x);
    int64_t size = random_between(g->random, 2, 3), step = random_between(g->random, 1, 3);
    int64_t dilation = random_between(g->random, 1, 2);
    if ((size - 1) * dilation >= x->shape.dims[axis]) return;
    emit(g, wf_windows(x, axis, size, step, dilation), "windows(v%d, axis %d, %s)", x->id, axis,
         show_list(g, DIMS(size, step, dilation)));
}

void step_pad(generator *g, wf_node *x) {
    int32_t rank = x->shape.rank;
    if (!rank || room_beside(x) < 2) return;
    int64_t before[WF_MAX_RANK] = {0}, after[WF_MAX_RANK] = {0};
    for (int i = 0; i < 2; i++) {
        int32_t axis = random_axis(g, x);
        before[axis] = random_between(g->random, x->shape.dims[axis] > 1 ? -1 : 0, 4);
        after[axis] = random_between(g->random, 0, 2);
    }
    wf_node *fill = value_of_shape(g, (wf_shape){0});
    emit(g, wf_pad(x, rank, before, after, wf_cast(fill, x->dtype)), "pad(v%d, before %s, after %s, v%d)",
         x->id, show_list(g, rank, before), show_list(g, rank, after), fill->id);
}

void step_concat(generator *g, wf_node *x) {
    if (!x->shape.rank || room_beside(x) < 3) return;
    int32_t axis = random_axis(g, x), count = (int32_t)random_between(g->random, 2, 3);
    wf_shape shape = x->shape;
    if (one_in(g->random, 2)) shape.dims[axis] = random_length(g, shape.dims[axis]);
    wf_node *other = value_of_shape(g, shape), *parts[] = {x, wf_cast(other, x->dtype), wf_flip(x, axis)};
    emit(g, wf_concat(count, parts, axis), "concat(v%d, v%d%s, axis %d)", x->id, other->id,
         count > 2 ? ", the first flipped" : "", axis);
}

void step_replace_slice(generator *g, wf_node *x) {
    int32_t rank = x->shape.rank;
    if (!rank) return;
    int64_t starts[WF_MAX_RANK], stops[WF_MAX_RANK], steps[WF_MAX_RANK];
    wf_node *part = x;
    for (int axis = 0; axis < rank; axis++) {
        random_slice(g, x->shape.dims[axis], &starts[axis], &stops[axis], &steps[axis]);
        part = wf_slice(part, axis, starts[axis], stops[axis], steps[axis]);
    }
    wf_node *value = value_within_shape(g, part->shape);
    emit(g, wf_replace_slice(x, rank, starts, stops, steps, wf_cast(value, x->dtype)),
         "replace_slice(v%d, starts %s, stops %s, steps %s, v%d)", x->id, show_list(g, rank, starts),
         show_list(g, rank, stops), show_list(g, rank, steps), value->id);
}

/* Combines a few slices of the last axis, which lie side by side or are interleaved. */
void step_gates(generator *g, wf_node *x) {
    int64_t count = random_between(g->random, 2, 4), width = x->shape.rank ? wf_node_dim(x, -1) / count : 0;
    if (!width) return;
    bool interleaved = one_in(g->random, 3);
    wf_node *numbers = of_kind(g, x, KIND_NUMBER), *cell = NULL;
    for (int64_t i = 0; i < count; i++) {
        wf_node *gate = interleaved ? wf_slice(numbers, -1, i, count * width, count)
                                    : wf_slice(numbers, -1, i * width, (i + 1) * width, 1);
        cell = cell ? wf_sub(gate, cell) : gate;
    }
    emit(g, cell, "%d gates of v%d, interleaved %d", (int)count, x->id, interleaved);
}

void step_stencil(generator *g, wf_node *x) {
    if (!x->shape.rank) return;
    int32_t axis = random_axis(g, x);
    int64_t widths[WF_MAX_RANK] = {0};
    widths[axis] = 1;
    wf_node *numbers = of_kind(g, x, KIND_NUMBER),
            *wide = wf_pad(numbers, x->shape.rank, widths, widths, NULL);
    wf_node *slope = wf_sub(wf_slice(wide, axis, 2, INT64_MAX, 1), wf_slice(wide, axis, 0, -2, 1));
    emit(g, wf_add(numbers, slope), "stencil(v%d, axis %d)", x->id, axis);
}
