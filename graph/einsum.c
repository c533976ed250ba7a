/* Einstein summation, as diagonals, sums, permutations and matrix products. */
#include <inttypes.h>
#include <weft/layers.h>

#include "graph/reduction.h"

/* A label is a letter's place in `letters`, or after those, an axis of "..." counted from its end. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTERS = sizeof letters - 1, LABELS = LETTERS + WF_MAX_RANK };

typedef uint64_t label_set;

typedef struct term {
    wf_node *value;
    int32_t rank, labels[WF_MAX_RANK];
    label_set later; /* what the operands after this one and the result use */
} term;

typedef struct equation {
    wf_graph *graph;
    const char *at;
    int64_t lengths[LABELS];
    label_set seen, repeated;
    int32_t most_dots;
} equation;

static label_set only(int label) { return (label_set)1 << label; }

static label_set labels_of(const term *x) {
    label_set set = 0;
    for (int axis = 0; axis < x->rank; axis++) set |= only(x->labels[axis]);
    return set;
}

static bool push_label(wf_graph *graph, term *x, int label) {
    if (x->rank == WF_MAX_RANK) return wf_refuse(graph, "the rank would exceed %d", WF_MAX_RANK);
    x->labels[x->rank++] = label;
    return true;
}

static bool push_dots(wf_graph *graph, term *x, int count) {
    while (count > 0)
        if (!push_label(graph, x, LETTERS + --count)) return false;
    return true;
}

/* Reads the subscripts up to the next comma or arrow. "..." stands for `dots` axes. */
static bool read_term(equation *parser, term *x, int dots) {
    bool dotted = false;
    for (; *parser->at && *parser->at != ',' && *parser->at != '-'; parser->at++) {
        const char *letter = strchr(letters, *parser->at);
        if (letter) {
            if (!push_label(parser->graph, x, (int)(letter - letters))) return false;
        } else if (!dotted && !strncmp(parser->at, "...", 3)) {
            if (!push_dots(parser->graph, x, dots)) return false;
            dotted = true;
            parser->at += 2;
        } else if (*parser->at != ' ') {
            return wf_refuse(parser->graph, "the equation makes no sense at \"%s\"", parser->at);
        }
    }
    return true;
}

static bool read_operand(equation *parser, term *x, int position) {
    const wf_shape *shape = &x->value->shape;
    int dots = shape->rank;
    for (const char *at = parser->at; *at && *at != ',' && *at != '-' && dots; at++)
        dots -= strchr(letters, *at) != NULL;
    if (!read_term(parser, x, dots)) return false;
    if (x->rank != shape->rank)
        return wf_refuse(parser->graph, "operand %d has %d subscripts", position, x->rank);
    if (dots > parser->most_dots) parser->most_dots = dots;

    for (int axis = 0; axis < x->rank; axis++) {
        label_set label = only(x->labels[axis]);
        int64_t *length = &parser->lengths[x->labels[axis]], dim = shape->dims[axis];
        if (!(parser->seen & label) || *length == 1) *length = dim;
        if (dim != 1 && dim != *length)
            return wf_refuse(parser->graph, "axis %d of operand %d should have length %" PRId64, axis,
                             position, *length);
        parser->repeated |= parser->seen & label;
        parser->seen |= label;
    }
    return true;
}

/* Without an arrow, the result has the dots and then the letters that appear once, in order. */
static bool read_result(equation *parser, term *result) {
    wf_graph *graph = parser->graph;
    if (!*parser->at) {
        bool fits = push_dots(graph, result, parser->most_dots);
        for (int label = 0; fits && label < LETTERS; label++)
            if (parser->seen & ~parser->repeated & only(label)) fits = push_label(graph, result, label);
        return fits;
    }
    if (*parser->at == ',') return wf_refuse(graph, "the equation has more terms than there are operands");
    if (!strncmp(parser->at, "->", 2)) {
        parser->at += 2;
        if (!read_term(parser, result, parser->most_dots)) return false;
    }
    if (*parser->at) return wf_refuse(graph, "the equation makes no sense at \"%s\"", parser->at);
    if (labels_of(result) & ~parser->seen)
        return wf_refuse(graph, "the result has a subscript that no operand has");
    if (__builtin_popcountll(labels_of(result)) != result->rank)
        return wf_refuse(graph, "the result repeats a subscript");
    return true;
}

static void drop_label(term *x, int axis) {
    memmove(&x->labels[axis], &x->labels[axis + 1], (size_t)(--x->rank - axis) * sizeof *x->labels);
}

static void move_last(term *x, int axis) {
    int label = x->labels[axis];
    x->value = wf_move_axis(x->value, axis, x->rank - 1);
    drop_label(x, axis);
    x->labels[x->rank++] = label;
}

/* The diagonal of the last two axes is every (n + 1)th element of them flattened. */
static void take_diagonal(term *x, int first, int second) {
    move_last(x, second);
    move_last(x, first);
    if (!x->value) return;
    int last = --x->rank - 1;
    int64_t length = x->value->shape.dims[last];
    wf_shape flat = wf_shape_part(&x->value->shape, wf_axis_range(0, x->rank));
    flat.dims[last] = length * length;
    x->value = wf_slice(wf_make_reshape(x->value, &flat), last, 0, INT64_MAX, length + 1);
}

/* Leaves one axis for each label, of the label's full length. */
static void tidy(const equation *parser, term *x) {
    for (int axis = x->rank - 1; axis >= 0 && x->value; axis--) {
        if (x->value->shape.dims[axis] == parser->lengths[x->labels[axis]]) continue;
        x->value = wf_squeeze(x->value, axis);
        drop_label(x, axis);
    }
    for (int second = 1; second < x->rank && x->value; second++) {
        for (int first = 0; first < second; first++) {
            if (x->labels[first] != x->labels[second]) continue;
            take_diagonal(x, first, second);
            second = 0;
        }
    }
}

static void sum_all_but(term *x, label_set kept) {
    uint32_t axes = 0;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (kept & only(x->labels[axis])) continue;
        axes |= 1u << axis;
        drop_label(x, axis);
    }
    x->value = wf_total(x->value, axes);
}

/* Appends the labels of x that are in the set, in x's order. */
static bool push_labels(wf_graph *graph, term *to, const term *x, label_set set) {
    for (int axis = 0; axis < x->rank; axis++)
        if (set & only(x->labels[axis]) && !push_label(graph, to, x->labels[axis])) return false;
    return true;
}

static wf_node *arranged(const term *x, const term *order) {
    int32_t axes[WF_MAX_RANK] = {0};
    for (int i = 0; i < order->rank; i++)
        while (x->labels[axes[i]] != order->labels[i]) axes[i]++;
    return wf_permute(x->value, order->rank, axes);
}

/* x as three axes, each made of a set of labels in the order of the matching term. */
static wf_node *as_matrices(const equation *parser, const term *x, const term *const sources[3],
                            const label_set sets[3]) {
    term order = {0};
    wf_shape shape = *WF_SHAPE(1, 1, 1);
    for (int i = 0; i < 3; i++) {
        int first = order.rank;
        push_labels(parser->graph, &order, sources[i], sets[i]);
        while (first < order.rank) shape.dims[i] *= parser->lengths[order.labels[first++]];
    }
    return wf_make_reshape(arranged(x, &order), &shape);
}

static term contract(const equation *parser, term a, term b) {
    sum_all_but(&a, b.later | labels_of(&b));
    sum_all_but(&b, b.later | labels_of(&a));
    label_set both = labels_of(&a) & labels_of(&b), batch = both & b.later, inner = both & ~b.later;
    term result = {0};
    wf_graph *graph = parser->graph;
    if (!push_labels(graph, &result, &a, batch) || !push_labels(graph, &result, &a, ~both) ||
        !push_labels(graph, &result, &b, ~both))
        return result;
    wf_node *left = as_matrices(parser, &a, (const term *[]){&a, &a, &a}, (label_set[]){batch, ~both, inner});
    wf_node *right =
        as_matrices(parser, &b, (const term *[]){&a, &a, &b}, (label_set[]){batch, inner, ~both});
    int64_t dims[WF_MAX_RANK];
    for (int axis = 0; axis < result.rank; axis++) dims[axis] = parser->lengths[result.labels[axis]];
    result.value = wf_reshape(wf_matmul(left, right), result.rank, dims);
    return result;
}

wf_node *wf_einsum(const char *text, int32_t count, wf_node *const *operands) {
    WF_CALL_ALL(count, operands);
    if (!graph) return NULL;
    if (!text) return wf_refuse(graph, "the equation is NULL");
    wf_dtype dtype = wf_settled_dtype(count, operands);
    if (!wf_check_dtype(graph, dtype, WF_KINDS_NUMBER)) return NULL;
    term *terms = WF_NEW(&graph->arena, term, count), result = {0};
    if (!terms) return wf_call_fail(graph);

    equation parser = {.graph = graph, .at = text};
    for (int i = 0; i < count; i++) {
        if (i && *parser.at++ != ',')
            return wf_refuse(graph, "the equation has fewer terms than there are operands");
        if (!(terms[i].value = wf_cast(operands[i], dtype)) || !read_operand(&parser, &terms[i], i))
            return NULL;
    }
    if (!read_result(&parser, &result)) return NULL;
    for (int i = count - 1; i >= 0; i--) {
        tidy(&parser, &terms[i]);
        if (!terms[i].value) return NULL;
        terms[i].later = i + 1 < count ? terms[i + 1].later | labels_of(&terms[i + 1]) : labels_of(&result);
    }

    term total = terms[0];
    for (int i = 1; i < count && total.value; i++) total = contract(&parser, total, terms[i]);
    sum_all_but(&total, labels_of(&result));
    return total.value ? arranged(&total, &result) : NULL;
}
