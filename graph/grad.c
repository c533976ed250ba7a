/* Reverse-mode differentiation: one sweep up the ids to find what depends on a variable, and one down to
 * build cotangents with the ordinary constructors. */
#include "graph/derivative.h"
#include "graph/finite.h"

typedef struct adjoint {
    bool active;  /* the node depends on a variable */
    wf_node *sum; /* of its cotangents so far; NULL for none */
    WF_ARRAY(wf_patch) patches;
} adjoint;

typedef struct sweep {
    wf_graph *graph;
    wf_arena arena;
    adjoint *adjoints; /* by id, for the nodes that existed before the sweep */
    int32_t count;
} sweep;

static bool has_failed(const sweep *job) { return job->graph->builder->call_failed; }

/* A mark's value takes no part. */
static int first_input(const wf_node *node) { return node->op == WF_OP_MARK; }

static bool has_active_input(const sweep *job, const wf_node *node) {
    for (int i = first_input(node); i < node->operand_count; i++)
        if (job->adjoints[node->operands[i]->id].active) return true;
    return false;
}

static void contribute(sweep *job, const wf_node *node, wf_node *cotangent) {
    adjoint *target = &job->adjoints[node->id];
    if (!cotangent || !target->active) return;
    target->sum = wf_accumulate(target->sum, cotangent);
    if (node->exposed) wf_expose(cotangent), wf_expose(target->sum);
}

static void contribute_patch(sweep *job, const wf_node *node, wf_patch patch) {
    if (!patch.value || wf_shape_equal(&patch.value->shape, &node->shape))
        contribute(job, node, patch.value);
    else if (!WF_PUSH(&job->arena, job->adjoints[node->id].patches, patch))
        wf_call_fail(job->graph);
}

static void propagate(sweep *job, wf_node *node, wf_node *g) {
    if (node->op == WF_OP_AFFINE) {
        contribute_patch(job, node->operands[0], wf_derive_view(node, g));
        return;
    }
    wf_node *gradients[WF_MAX_OPERANDS] = {0};
    if (node->op == WF_OP_MARK) node->as.mark.derivative(node, g, gradients + 1);
    for (int i = first_input(node); i < node->operand_count; i++) {
        if (!job->adjoints[node->operands[i]->id].active) continue;
        contribute(job, node->operands[i], node->op == WF_OP_MARK ? gradients[i] : wf_derive(node, i, g));
    }
}

/* The gradient of each forward call is a call of its own, as it would be in an eager framework. */
static void sweep_down(sweep *job) {
    struct wf_builder *builder = job->graph->builder;
    wf_call own = builder->call;
    for (int32_t id = job->count - 1, forward = 0; id >= 0 && !has_failed(job); id--) {
        wf_node *node = job->graph->nodes.items[id];
        adjoint *entry = &job->adjoints[id];
        if (!entry->sum && !entry->patches.count) continue;
        if (node->operand_count && node->call.serial != forward) {
            forward = node->call.serial;
            builder->call =
                (wf_call){.name = node->call.name, .serial = ++builder->serials, .gradient = true};
        }
        if (entry->patches.count)
            contribute(job, node, wf_sum_patches(node, entry->patches.count, entry->patches.items));
        if (!has_failed(job) && has_active_input(job, node)) propagate(job, node, entry->sum);
    }
    builder->call = own;
}

static bool mark_active(sweep *job, int32_t count, wf_node *const *variables) {
    for (int i = 0; i < count; i++) {
        if (!wf_is_float(variables[i]->dtype))
            return wf_refuse(job->graph, "variable %d is %s, and only floats have gradients", i,
                             wf_node_label(variables[i]).text);
        if (wf_node_size(variables[i]) == 0) continue;
        /* Simplification looks through other nodes, so some of their uses would be missed. */
        wf_node *variable = variables[i]->op == WF_OP_MARK ? wf_strong(variables[i]) : variables[i];
        if (!wf_is_variable(variable))
            return wf_refuse(job->graph, "variable %d is neither an input nor a result of wf_variable", i);
        job->adjoints[variable->id].active = true;
    }
    for (int32_t id = 0; id < job->count; id++) {
        const wf_node *node = job->graph->nodes.items[id];
        job->adjoints[id].active |= wf_is_float(node->dtype) && has_active_input(job, node);
    }
    return true;
}

static void seed(sweep *job, wf_node *root, wf_node *cotangent) {
    if (!wf_check_dtype(job->graph, root->dtype, WF_KIND_FLOAT)) return;
    contribute(job, root, wf_conform(cotangent, root->dtype, &root->shape));
}

static wf_node *gradient_of(const sweep *job, wf_node *variable) {
    wf_node *sum = wf_node_size(variable) ? job->adjoints[wf_strong(variable)->id].sum : NULL;
    return wf_weak_if(variable->weak, sum ? sum : wf_full_like(variable, 0));
}

static wf_status no_gradients(int32_t count, wf_node **gradients) {
    for (int i = 0; gradients && i < count; i++) gradients[i] = NULL;
    return wf_last_status();
}

wf_status wf_vjp(int32_t root_count, wf_node *const *roots, wf_node *const *cotangents, int32_t count,
                 wf_node *const *variables, wf_node **gradients) {
    WF_CALL_ALL(root_count, roots);
    bool nowhere = count && !gradients;
    if (graph && nowhere) wf_refuse(graph, "the array for the gradients is NULL");
    if (!graph || nowhere || graph->builder->call_failed ||
        (cotangents && !wf_check_operands(graph, root_count, cotangents)) ||
        !wf_check_operands(graph, count, variables))
        return no_gradients(count, gradients);

    sweep job = {.graph = graph, .count = graph->nodes.count};
    if (!(job.adjoints = WF_NEW(&job.arena, adjoint, job.count))) {
        wf_call_fail(graph);
    } else if (mark_active(&job, count, variables)) {
        for (int i = 0; i < root_count; i++)
            seed(&job, roots[i], cotangents ? cotangents[i] : wf_scalar(graph, 1));
        sweep_down(&job);
        for (int i = 0; i < count && !has_failed(&job); i++) gradients[i] = gradient_of(&job, variables[i]);
    }
    wf_arena_free(&job.arena);
    return has_failed(&job) ? no_gradients(count, gradients) : WF_OK;
}

wf_status wf_grad(wf_node *root, int32_t count, wf_node *const *variables, wf_node **gradients) {
    WF_CALL(root);
    if (graph && wf_node_size(root) == 1) return wf_vjp(1, &root, NULL, count, variables, gradients);
    if (graph) wf_refuse(graph, "the root must be one element: sum it, or give wf_vjp a cotangent");
    return no_gradients(count, gradients);
}
