/* A random step that differentiates. A gradient is a value like any other, so it may be differentiated too.
 */
#include "graph/build.h"
#include "graph/offer.h"
#include "tests/support/steps.h"
#include "tests/support/terms.h"

enum { MOST_GRADIENTS = 2 };

static bool is_sum(const wf_node *node) {
    switch (node->op) {
    case WF_OP_MATMUL: return true;
    case WF_OP_REDUCE: return node->as.reduce.combine == WF_OP_ADD;
    case WF_OP_SCAN: return node->as.scan.combine == WF_OP_ADD;
    case WF_OP_SCATTER: return node->as.scatter.add;
    default: return false;
    }
}

/* The graph remembers these, since a later gradient may share nodes with an earlier one. */
static wf_node *remade(wf_node *node) {
    wf_node *made = *wf_note(node, "remade");
    return made ? made : node;
}

/* Makes the nodes from `first` on again, with sums that are the same in any order. */
static void remake_with_exact_sums(generator *g, int32_t first) {
    /* How many sums there are must not decide later steps. */
    random_state *outer = g->random, own = random_bits(outer);
    g->random = &own;
    for (int32_t id = first, end = g->graph->nodes.count; id < end; id++) {
        wf_node *node = g->graph->nodes.items[id], model = *node;
        for (int i = 0; i < model.operand_count; i++)
            model.operands[i] =
                is_sum(node) ? summand(g, remade(node->operands[i])) : remade(node->operands[i]);
        /* With other terms in its sums, the value is no longer the convolution that was offered. */
        bool untrue = node->op == WF_OP_OFFER && wf_job_convolves(&node->as.job);
        wf_node *made = untrue ? model.operands[0] : wf_node_intern(g->graph, &model);
        if (is_sum(node)) made = settled(made);
        *wf_note(node, "remade") = made;
    }
    g->random = outer;
}

void step_gradient(generator *g, wf_node *x) {
    if (!wf_is_float(x->dtype) || !x->operand_count) return;
    wf_node *variables[MOST_GRADIENTS], *gradients[MOST_GRADIENTS];
    int32_t count = 0;
    for (int32_t i = 0; i < g->count && count < MOST_GRADIENTS; i++) {
        wf_node *node = g->pool[i].node;
        if (g->needs >> i & 1 && node->op == WF_OP_INPUT && wf_is_float(node->dtype))
            variables[count++] = node;
    }
    if (!count) return;
    wf_node *source = value_within_shape(g, x->shape), *cotangent = wf_cast(source, x->dtype);

    int32_t first = g->graph->nodes.count;
    cr_assert_eq(wf_vjp(1, &x, &cotangent, count, variables, gradients), WF_OK, "%s", wf_last_error());
    remake_with_exact_sums(g, first);
    for (int32_t i = 0; i < count; i++)
        if (gradients[i]->op != WF_OP_LITERAL)
            emit(g, remade(gradients[i]), "gradient of v%d * v%d in v%d", x->id, source->id,
                 variables[i]->id);
}
