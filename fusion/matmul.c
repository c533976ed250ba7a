/* The policy for products: which go to a library, and how often the others read their operands. */
#include "fusion/matmul.h"

#include <math.h>

#include "base/integer.h"
#include "fusion/anchor.h"

typedef struct sizes {
    int64_t batch, m, n, k;
} sizes;

static sizes sizes_of(const wf_node *matmul) {
    const int64_t *dims = matmul->shape.dims;
    return (sizes){dims[0], dims[1], dims[2], matmul->operands[0]->shape.dims[2]};
}

/* Whether two of the view's axes move along one axis of its operand. */
static bool has_windows(const wf_node *view) {
    uint32_t moved = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (!view->as.affine.step[axis] || view->shape.dims[axis] == 1) continue;
        if (moved >> view->as.affine.axis[axis] & 1) return true;
        moved |= 1u << view->as.affine.axis[axis];
    }
    return false;
}

/* A convolution's operand, which would be many times larger as a buffer. */
static bool is_windowed(const wf_node *node) {
    for (; node->op == WF_OP_RESHAPE || node->op == WF_OP_AFFINE; node = node->operands[0])
        if (node->op == WF_OP_AFFINE && has_windows(node)) return true;
    return false;
}

/* A library must be faster by more than the launches and the traffic that fusion saves. */
static bool is_large(sizes size, wf_dtype dtype, const wf_target *target) {
    double each = (double)size.m * (double)size.n * (double)size.k;
    int64_t narrowest = wf_least(wf_least(size.m, size.n), size.k);
    if (target->dialect == WF_DIALECT_C) return !wf_is_half(dtype) && narrowest >= 64 && each >= 0x1p27;
    return narrowest >= 64 && each * (double)size.batch >= (wf_is_half(dtype) ? 0x1p29 : 0x1p28);
}

bool wf_matmul_is_for_library(const wf_node *matmul, const wf_target *target) {
    sizes size = sizes_of(matmul);
    return target->library && wf_is_float(matmul->dtype) && is_large(size, matmul->dtype, target) &&
           wf_most(wf_most(size.batch, size.k), wf_most(size.m, size.n)) <= INT32_MAX &&
           !is_windowed(matmul->operands[0]) && !is_windowed(matmul->operands[1]);
}

wf_anchor_policy wf_matmul_policy(const wf_node *anchor, const wf_target *target) {
    if (wf_matmul_is_for_library(anchor, target)) return (wf_anchor_policy){.rereads = {INFINITY, INFINITY}};
    /* An operand is read once for each tile along the other, and tiles are about as many as processors. */
    sizes size = sizes_of(anchor);
    double share = (double)wf_shape_count(&anchor->shape) / target->processors;
    double tile = fmin(fmax(sqrt(share), 16), 128);
    return (wf_anchor_policy){.epilogue = true,
                              .rereads = {ceil((double)size.n / tile), ceil((double)size.m / tile)}};
}

wf_node *wf_prepare_matmul(wf_graph *graph, const wf_node *model, const wf_target *target) {
    (void)target;
    return wf_node_intern(graph, model);
}
