/* GELU, layer norm and attention, as exporters spell them out in small operators. */
#include <math.h>

#include "formats/onnx/images.h"
#include "formats/onnx/patterns.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static bool match_any(const wf_step *step, int32_t symbol, size_t count, const char *const *patterns,
                      wf_bindings *found) {
    for (size_t i = 0; i < count; i++)
        if (wf_step_match(step, symbol, patterns[i], found)) return true;
    return false;
}

#define MATCH(symbol, found, ...)                                                                            \
    match_any(step, symbol, COUNT(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__}, found)

/* Half of x times a gate, in any order. */
#define GATED(gate) "Mul(Mul(" gate ",x),0.5)", "Mul(" gate ",Mul(x,0.5))", "Mul(Mul(" gate ",0.5),x)"
#define TANH_GATE(cube) "Add(Tanh(Mul(Add(Mul(" cube ",0.044715),x),0.7978845608028654)),1)"

static wf_node *in_layout(const wf_step *step, wf_node *(*activation)(wf_node *), wf_node *x) {
    return step->channels_last && wf_node_rank(x) == 4 ? wf_channels_first(activation(wf_channels_last(x)))
                                                       : activation(x);
}

wf_node *wf_recognize_gelu(wf_step *step, int32_t symbol) {
    wf_bindings found = {0};
    if (MATCH(symbol, &found, GATED("Add(Erf(Div(x,1.4142135623730951)),1)"),
              GATED("Add(Erf(Mul(x,0.7071067811865476)),1)")))
        return in_layout(step, wf_gelu, WF_BOUND(found, 'x'));
    if (MATCH(symbol, &found, GATED(TANH_GATE("Pow(x,3)")), GATED(TANH_GATE("Mul(Mul(x,x),x)"))))
        return in_layout(step, wf_gelu_tanh, WF_BOUND(found, 'x'));
    return NULL;
}

#define STANDARDIZED(square) "Div(d=Sub(x,m=ReduceMean(x)),Sqrt(Add(v=ReduceMean(" square "),e)))"

wf_node *wf_recognize_layer_norm(wf_step *step, int32_t symbol) {
    wf_bindings found = {0};
    double epsilon;
    if (!MATCH(symbol, &found, STANDARDIZED("Pow(d,2)"), STANDARDIZED("Mul(d,d)")) ||
        !wf_step_is_number(step, WF_BOUND_SYMBOL(found, 'e'), &epsilon) ||
        !(epsilon >= 0 && isfinite(epsilon)))
        return NULL;
    wf_node *x = WF_BOUND(found, 'x'), *mean = WF_BOUND(found, 'm');
    int32_t rank = wf_node_rank(x), axis = 0;
    if (wf_node_rank(mean) != rank || !wf_nodes_alike(mean, WF_BOUND(found, 'v'))) return NULL;
    while (axis < rank && wf_node_dim(mean, axis) == wf_node_dim(x, axis)) axis++;
    for (int32_t later = axis; later < rank; later++)
        if (wf_node_dim(mean, later) != 1) return NULL;
    return axis < rank ? wf_layer_norm(x, NULL, NULL, axis, epsilon) : NULL;
}

/* Attention. */

/* Operations between the first product and the softmax. */
enum { MOST_ADJUSTMENTS = 6 };

/* A score with this added has lost every digit of its own. */
#define SWAMPING (-1e30)

/* scale * q k + mask */
typedef struct scores {
    wf_node *q, *k, *mask;
    double scale;
} scores;

/* Whether a symbol is 'x' times a positive number. */
static bool is_scaled(const wf_step *step, int32_t symbol, wf_bindings *found, double *factor) {
    static const char *const forms[] = {"Mul(x,c)", "Mul(c,x)", "Div(x,c)"}; /* letters match in order */
    for (size_t i = 0; i < COUNT(forms); i++) {
        *found = (wf_bindings){0};
        if (!wf_step_match(step, symbol, forms[i], found) ||
            !wf_step_is_number(step, WF_BOUND_SYMBOL(*found, 'c'), factor))
            continue;
        if (i == 2) *factor = 1 / *factor;
        return *factor > 0 && isnormal((float)*factor) &&
               wf_nodes_alike(WF_BOUND(*found, 'x'), wf_importer_node(step->importer, symbol));
    }
    return false;
}

static wf_node *unscaled(const wf_step *step, int32_t symbol, double *scale) {
    wf_bindings found;
    double factor;
    if (!is_scaled(step, symbol, &found, &factor)) return wf_importer_node(step->importer, symbol);
    *scale *= factor;
    return WF_BOUND(found, 'x');
}

static bool read_scores(const wf_step *step, int32_t symbol, int depth, scores *self);

static bool read_hidden(const wf_step *step, int32_t symbol, int depth, scores *self, const char *pattern,
                        bool shown_if) {
    wf_bindings found = {0};
    double fill;
    if (!wf_step_match(step, symbol, pattern, &found) ||
        !wf_step_is_number(step, WF_BOUND_SYMBOL(found, 'f'), &fill) || !(fill <= SWAMPING) ||
        !read_scores(step, WF_BOUND_SYMBOL(found, 'x'), depth + 1, self))
        return false;
    wf_node *hidden = WF_BOUND(found, 'f');
    wf_node *shown = self->mask ? self->mask : wf_full(step->graph, wf_node_dtype(hidden), 0, NULL, 0);
    self->mask = wf_where(WF_BOUND(found, 'c'), shown_if ? shown : hidden, shown_if ? hidden : shown);
    return true;
}

static bool read_added(const wf_step *step, int32_t symbol, int depth, scores *self, const char *pattern) {
    wf_bindings found = {0};
    if (!wf_step_match(step, symbol, pattern, &found) ||
        !read_scores(step, WF_BOUND_SYMBOL(found, 'x'), depth + 1, self))
        return false;
    self->mask = self->mask ? wf_add(self->mask, WF_BOUND(found, 'm')) : WF_BOUND(found, 'm');
    return true;
}

static bool read_scores(const wf_step *step, int32_t symbol, int depth, scores *self) {
    wf_bindings found = {0};
    double factor;
    if (depth > MOST_ADJUSTMENTS || !wf_node_is_float(wf_importer_node(step->importer, symbol))) return false;
    if (wf_step_match(step, symbol, "MatMul(q,k)", &found)) {
        *self = (scores){.scale = 1};
        self->q = unscaled(step, WF_BOUND_SYMBOL(found, 'q'), &self->scale);
        self->k = unscaled(step, WF_BOUND_SYMBOL(found, 'k'), &self->scale);
        return true;
    }
    if (wf_step_match(step, symbol, "Cast(x)", &found))
        return read_scores(step, WF_BOUND_SYMBOL(found, 'x'), depth + 1, self);
    if (is_scaled(step, symbol, &found, &factor)) {
        if (!read_scores(step, WF_BOUND_SYMBOL(found, 'x'), depth + 1, self)) return false;
        self->scale *= factor;
        if (self->mask) self->mask = wf_mul(self->mask, wf_step_number(step, factor));
        return true;
    }
    return read_added(step, symbol, depth, self, "Add(x,m)") ||
           read_added(step, symbol, depth, self, "Add(m,x)") ||
           read_hidden(step, symbol, depth, self, "Where(c,x,f)", true) ||
           read_hidden(step, symbol, depth, self, "Where(c,f,x)", false);
}

/* Whether these are as many matrices as the probabilities are. */
static bool is_stacked_like(const wf_node *x, const wf_node *probabilities) {
    int32_t rank = wf_node_rank(x);
    bool alike = rank >= 2 && rank == wf_node_rank(probabilities);
    for (int32_t axis = 0; alike && axis < rank - 2; axis++)
        alike = wf_node_dim(x, axis) == wf_node_dim(probabilities, axis);
    return alike;
}

static bool is_over_last_axis(wf_step *step, int32_t softmax) {
    const wf_onnx_model *model = step->importer->model;
    wf_step other = wf_step_start(step->importer, &model->operations[model->symbols[softmax].producer]);
    int32_t rank = wf_node_rank(wf_step_input(&other, 0));
    return wf_step_axis(&other, wf_step_integer(&other, "axis", step->opset < 13 ? 1 : -1), rank) == rank - 1;
}

/* A known mask that only hides later keys need not be read, and lets the kernel skip half its work. */
static bool is_causal(wf_step *step, wf_node *mask, const wf_node *probabilities) {
    wf_importer *importer = step->importer;
    if (wf_node_rank(mask) < 2 || wf_node_dim(mask, -1) != wf_node_dim(probabilities, -1) ||
        wf_node_dim(mask, -2) != wf_node_dim(probabilities, -2))
        return false;
    if (mask == importer->causal_mask) return true;
    wf_node *later = wf_gt(wf_step_positions(step, wf_node_dim(mask, -1), 1, 2),
                           wf_step_positions(step, wf_node_dim(mask, -2), 0, 2));
    wf_node *fits = wf_where(later, wf_le(wf_step_widen(mask), wf_step_number(step, SWAMPING)),
                             wf_eq(mask, wf_step_whole(step, 0)));
    bool causal;
    if (!wf_step_read(step, wf_all(fits, 0, NULL, false), &causal) || !causal) return false;
    importer->causal_mask = mask;
    return true;
}

#define WEIGHED(probabilities) "MatMul(" probabilities ",v)", "MatMul(Cast(" probabilities "),v)"

wf_node *wf_recognize_attention(wf_step *step, int32_t symbol) {
    wf_bindings found = {0};
    scores self;
    if (!MATCH(symbol, &found, WEIGHED("p=Softmax(s)"), WEIGHED("Where(IsNaN(p=Softmax(s)),0,p)")) ||
        !read_scores(step, WF_BOUND_SYMBOL(found, 's'), 0, &self))
        return NULL;
    wf_node *p = WF_BOUND(found, 'p'), *v = WF_BOUND(found, 'v');
    if (!is_stacked_like(self.q, p) || !is_stacked_like(self.k, p) || !is_stacked_like(v, p) ||
        !wf_node_size(self.q) || wf_node_dim(self.q, -2) != wf_node_dim(p, -2) ||
        wf_node_dim(self.k, -1) != wf_node_dim(p, -1) || !isnormal((float)self.scale) ||
        !is_over_last_axis(step, WF_BOUND_SYMBOL(found, 'p')))
        return NULL;
    bool causal = self.mask && is_causal(step, self.mask, p);
    return wf_attention(self.q, wf_transpose(self.k, -1, -2), v, causal ? NULL : self.mask, NULL, NULL,
                        self.scale, causal);
}
