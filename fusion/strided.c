#include "fusion/strided.h"

#include "fusion/access.h"
#include "graph/build.h"

enum { LONGEST_INDEX = 64 }; /* atoms; views that do not cancel may keep doubling an index */

bool wf_strides_of(wf_index offset, int32_t rank, const wf_index *at, int64_t *strides) {
    int64_t found = 0;
    for (int axis = 0; axis < rank; axis++) {
        strides[axis] = 0;
        for (int64_t i = 0; i < offset->count && at[axis]->count; i++)
            if (offset->terms[i].atom == at[axis]->terms[0].atom)
                strides[axis] = offset->terms[i].coefficient;
        found += strides[axis] != 0;
    }
    return found == offset->count;
}

typedef struct probe {
    const wf_node *node;
    int64_t *strides;
    wf_arena arena;
    bool strided;
} probe;

/* Follows an operand's views to the buffer that they will read. */
static void find_strides(void *context) {
    probe *probe = context;
    wf_indices pool = {.arena = &probe->arena};
    const wf_node *node = probe->node;
    wf_index at[WF_MAX_RANK];
    for (int axis = 0; axis < node->shape.rank; axis++)
        at[axis] = wf_index_variable(&pool, "axis", node->shape.dims[axis], 1u << axis);
    wf_access access = wf_access_at(&pool, &node->shape, at, wf_index_constant(&pool, 1));
    for (; node->op == WF_OP_RESHAPE || node->op == WF_OP_AFFINE; node = node->operands[0]) {
        if (access.flat->is.size > LONGEST_INDEX) return;
        access = wf_access_operand(&pool, node, 0, &access, NULL);
    }
    if (wf_ops[node->op].op_class == WF_CLASS_VIEW || node->op == WF_OP_LITERAL) return;

    wf_index offset = access.flat;
    if (node->op == WF_OP_INPUT) {
        offset = wf_index_constant(&pool, 0);
        for (int axis = 0; axis < node->shape.rank; axis++)
            offset = wf_index_scale_add(&pool, access.at[axis], node->as.input.strides[axis], offset);
    }
    probe->strided = wf_strides_of(offset, probe->node->shape.rank, at, probe->strides);
}

/* A cast that changes nothing, but is no view. */
wf_node *wf_make_copy(wf_node *x) {
    if (!x) return NULL;
    wf_node copy = wf_model(WF_OP_CAST, x->dtype, &x->shape, 1, &x);
    return wf_node_intern(x->graph, &copy);
}

wf_node *wf_as_strided(wf_node *operand, wf_layout_test *passes, int64_t strides[WF_MAX_RANK]) {
    if (!operand) return NULL;
    probe probe = {operand, .strides = strides};
    wf_status status = wf_arena_try(&probe.arena, find_strides, &probe);
    wf_arena_free(&probe.arena);
    if (status) return NULL;
    if (probe.strided && passes(&operand->shape, strides)) return operand;
    memset(strides, 0, WF_MAX_RANK * sizeof *strides);
    return wf_make_copy(operand);
}
