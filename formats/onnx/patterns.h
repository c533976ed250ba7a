/* Recognising runs of operations that weft has a better form of.
 *
 * Every operation is first mapped as it stands. If it ends a pattern, its result is replaced, and the nodes
 * that nothing needs any more are left for wf_compile to drop. So other readers of a pattern's parts do no
 * harm. */
#ifndef WF_FORMATS_ONNX_PATTERNS_H
#define WF_FORMATS_ONNX_PATTERNS_H

#include "formats/onnx/step.h"

/* What each letter of a pattern stood for. All zeros has none. */
typedef struct wf_bindings {
    wf_node *nodes['z' - 'a' + 1];
    int32_t symbols['z' - 'a' + 1];
} wf_bindings;

#define WF_BOUND(bindings, letter) ((bindings).nodes[(letter) - 'a'])
#define WF_BOUND_SYMBOL(bindings, letter) ((bindings).symbols[(letter) - 'a'])

/* Whether a symbol is made as in "Mul(y=Add(x,1),y)". A letter is anything, but the same thing each time, and
 * a number is a known value near it. Add and Mul commute, and operands after those listed are not looked at.
 */
bool wf_step_match(const wf_step *step, int32_t symbol, const char *pattern, wf_bindings *found);

/* Whether a symbol is one known number, and which. */
bool wf_step_is_number(const wf_step *step, int32_t symbol, double *value);

/* Replaces the first result of a mapped step, if it ends a pattern. */
void wf_step_recognize(wf_step *step);

/* Each gives a better form of a step's result, which is `symbol`, or NULL. */
wf_node *wf_recognize_gelu(wf_step *step, int32_t symbol);
wf_node *wf_recognize_layer_norm(wf_step *step, int32_t symbol);
wf_node *wf_recognize_attention(wf_step *step, int32_t symbol);
wf_node *wf_recognize_normed_conv(wf_step *step, int32_t symbol);
wf_node *wf_recognize_projections(wf_step *step, int32_t symbol);

static inline bool wf_nodes_alike(const wf_node *a, const wf_node *b) {
    bool alike = a && b && wf_node_dtype(a) == wf_node_dtype(b) && wf_node_rank(a) == wf_node_rank(b);
    for (int32_t axis = 0; alike && axis < wf_node_rank(a); axis++)
        alike = wf_node_dim(a, axis) == wf_node_dim(b, axis);
    return alike;
}

#endif
