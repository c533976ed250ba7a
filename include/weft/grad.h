/* Reverse-mode gradients. A gradient is an ordinary node, so it fuses, and can be differentiated again. */
#ifndef WEFT_GRAD_H
#define WEFT_GRAD_H

#include <weft/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Fills `gradients` with the gradient of a one-element float `root` for each variable: a float input, or
 * the result of wf_variable. One that the root does not depend on gets zeros. On failure all are NULL. */
WF_API wf_status wf_grad(wf_node *root, int32_t count, wf_node *const *variables, wf_node **gradients);

/* The same for the sum of each root times its cotangent, which is broadcast to the root's shape. If
 * `cotangents` is NULL they are all 1. */
WF_API wf_status wf_vjp(int32_t root_count, wf_node *const *roots, wf_node *const *cotangents, int32_t count,
                        wf_node *const *variables, wf_node **gradients);

/* A new node with the value of x, whose own uses can be differentiated. Gradients flow on to x. */
WF_API wf_node *wf_variable(wf_node *x);

/* The value of x, through which no gradient flows. */
WF_API wf_node *wf_stop_gradient(wf_node *x);

/* Builds one gradient for each input, of that input's shape, from the cotangent of the value. */
typedef wf_status (*wf_gradient_rule)(void *context, wf_node *cotangent, wf_node **gradients);

/* `value`, whose gradient goes to `inputs` (at most 7) by `rule` instead of to its own operands. The rule
 * is called from wf_grad and wf_vjp, so it and its context must last until then. */
WF_API wf_node *wf_custom_gradient(wf_node *value, int32_t count, wf_node *const *inputs,
                                   wf_gradient_rule rule, void *context);

#ifdef __cplusplus
}
#endif
#endif
