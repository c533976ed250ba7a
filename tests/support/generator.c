/* The pool of values that a random graph's steps draw on. */
#include "tests/support/generator.h"

#include <string.h>

#include "base/integer.h"

enum { MOST_INPUT_ELEMENTS = 5000, MOST_ELEMENTS = 20000 };

int64_t random_length(generator *g, int64_t most) {
    for (;;) {
        int64_t length = (INT64_C(1) << random_between(g->random, 0, 10)) + random_between(g->random, -1, 1);
        if (one_in(g->random, 3)) length = random_between(g->random, 1, 24);
        if (length >= 1 && length <= wf_most(most, 1)) return length;
    }
}

wf_dtype random_dtype(generator *g, wf_kind kinds) {
    if (kinds & WF_KIND_FLOAT && one_in(g->random, 3)) return WF_F32;
    for (;;) {
        wf_dtype dtype = (wf_dtype)random_between(g->random, 0, WF_DTYPE_COUNT - 1);
        if (wf_dtype_kind(dtype) & kinds) return dtype;
    }
}

int32_t random_axis(generator *g, const wf_node *x) {
    return (int32_t)random_between(g->random, 0, x->shape.rank - 1);
}

int64_t room_beside(const wf_node *x) { return wf_most(MOST_ELEMENTS / wf_node_size(x), 1); }

static void add_to_pool(generator *g, generated value, const char *origin) {
    cr_assert_not_null(value.node, "%s%s: %s", wf_text_string(&g->trial->notes), origin, wf_last_error());
    trial_note(g->trial, "v%d: %s = %s", value.node->id, trial_type_of(g->trial, value.node), origin);
    WF_PUSH(&g->trial->arena, g->pool, value);
}

void emit(generator *g, wf_node *result, const char *format, ...) {
    wf_text origin = {.arena = &g->trial->arena};
    va_list arguments;
    va_start(arguments, format);
    wf_text_vprintf(&origin, format, arguments);
    va_end(arguments);
    add_to_pool(g, (generated){result, .exact = g->exact}, wf_text_string(&origin));
}

wf_node *of_kind(generator *g, wf_node *x, wf_kind kinds) {
    if (wf_dtype_kind(wf_node_dtype(x)) & kinds) return x;
    wf_node *cast = wf_cast(x, random_dtype(g, kinds));
    trial_note(g->trial, "v%d: %s = cast(v%d)", cast->id, trial_type_of(g->trial, cast), x->id);
    return cast;
}

wf_node *without_nan(generator *g, wf_node *x) {
    return wf_is_float(x->dtype) ? wf_where(wf_isnan(x), wf_scalar(g->graph, 1), x) : x;
}

static wf_node *use(generator *g, generated *value) {
    value->used = true;
    g->exact &= value->exact;
    return value->node;
}

static wf_node *new_input(generator *g, wf_shape shape) {
    layout order = one_in(g->random, 2) ? PACKED : (layout)random_between(g->random, 0, LAYOUT_COUNT - 1);
    wf_dtype dtype = random_dtype(g, KIND_NUMBER | WF_KIND_BOOL);
    wf_node *input =
        trial_input_in(g->trial, order, dtype, (values){-5, 5, false, 16}, shape.rank, shape.dims);
    add_to_pool(g, (generated){input, .exact = true, .used = true, .assignable = order != REPEATED},
                layout_names[order]);
    return input;
}

static bool broadcasts_to(const wf_shape *from, const wf_shape *to) {
    for (int axis = 0; axis < from->rank && from->rank <= to->rank; axis++)
        if (from->dims[axis] != 1 && from->dims[axis] != to->dims[axis + to->rank - from->rank]) return false;
    return from->rank <= to->rank;
}

/* Leans towards the latest, to make graphs deep. */
static generated *pick_from_pool(generator *g) {
    int32_t count = g->pool.count, first = one_in(g->random, 3) || count < 3 ? 0 : count - 3;
    return &g->pool.items[random_between(g->random, first, count - 1)];
}

wf_node *value_of_shape(generator *g, wf_shape shape) {
    for (int attempt = 0; attempt < 6; attempt++) {
        generated *value = pick_from_pool(g);
        if (wf_node_size(value->node) != wf_shape_count(&shape)) continue;
        wf_node *node = wf_reshape(use(g, value), shape.rank, shape.dims);
        if (node != value->node)
            trial_note(g->trial, "v%d: %s = reshape(v%d)", node->id, trial_type_of(g->trial, node),
                       value->node->id);
        return node;
    }
    return new_input(g, shape);
}

wf_node *value_within_shape(generator *g, wf_shape shape) {
    for (int attempt = 0; attempt < 2; attempt++) {
        generated *value = pick_from_pool(g);
        if (broadcasts_to(&value->node->shape, &shape)) return use(g, value);
    }
    for (int axis = 0; axis < shape.rank; axis++)
        if (one_in(g->random, 4)) shape.dims[axis] = 1;
    return value_of_shape(g, shape);
}

static tolerance tolerance_of(bool exact) { return exact ? EXACT : SELF_CONSISTENT; }

static void declare_results(generator *g) {
    for (int32_t i = 0, count = g->pool.count; i < count; i++) {
        generated input = g->pool.items[i];
        if (!input.assignable || !one_in(g->random, 3)) continue;
        g->exact = true;
        wf_node *value = value_within_shape(g, input.node->shape);
        trial_note(g->trial, "assign(v%d, v%d)", input.node->id, value->id);
        trial_assign(g->trial, input.node, wf_cast(value, input.node->dtype), tolerance_of(g->exact));
    }
    WF_EACH (value, g->pool) {
        if (value->used && !one_in(g->random, 6)) continue;
        g->trial->misalign_outputs = one_in(g->random, 8);
        trial_output(g->trial, value->node, tolerance_of(value->exact), "v%d", value->node->id);
    }
}

void generate(trial *t, int length, int32_t count, generator_step *const *steps) {
    generator g = {.trial = t, .graph = t->graph, .random = &t->random, .approximate = t->seed % 2};
    wf_shape shape = {.rank = (int32_t)random_between(g.random, 2, 4)};
    for (int axis = shape.rank - 1, room = MOST_INPUT_ELEMENTS; axis >= 0; room /= (int)shape.dims[axis--])
        shape.dims[axis] = random_length(&g, axis ? room / 2 : room);
    new_input(&g, shape);

    while (length > 0) {
        int32_t index = (int32_t)(pick_from_pool(&g) - g.pool.items), before = g.pool.count;
        generated x = g.pool.items[index];
        if (!wf_node_size(x.node)) continue;
        g.exact = x.exact;
        steps[random_between(g.random, 0, count - 1)](&g, x.node);
        if (g.pool.count == before) continue;
        g.pool.items[index].used = true;
        length--;
    }
    declare_results(&g);
}
