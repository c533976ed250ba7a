/* The policy for products: which go to a library, which run as reductions, and how often the others read
 * their operands. */
#include "fusion/matmul.h"

#include <math.h>

#include "base/integer.h"
#include "fusion/anchor.h"
#include "fusion/windows.h"
#include "graph/build.h"

enum {
    TINY_PRODUCT = 1024,   /* multiplications */
    LONGEST_TAPPED = 8192, /* k; a longer one may need a second kernel, which knows no taps */
};

typedef struct sizes {
    int64_t batch, m, n, k;
} sizes;

static sizes sizes_of(const wf_node *matmul) {
    const int64_t *dims = matmul->shape.dims;
    return (sizes){dims[0], dims[1], dims[2], matmul->operands[0]->shape.dims[2]};
}

/* A library must be faster by more than the launches and the traffic that fusion saves. */
static bool is_large(sizes size, wf_dtype dtype) {
    double each = (double)size.m * (double)size.n * (double)size.k;
    int64_t narrowest = wf_least(wf_least(size.m, size.n), size.k);
    return narrowest >= 64 && each * (double)size.batch >= (wf_is_half(dtype) ? 0x1p29 : 0x1p28);
}

/* Without tensor cores, the windows of a large product are worth storing for a library, up to 2^27 elements.
 */
static bool suits_library(const wf_node *operand, int64_t uses) {
    double size = (double)wf_shape_count(&operand->shape);
    return !wf_is_windowed(operand) ||
           (!wf_is_half(operand->dtype) && size * (double)uses >= 0x1.8p29 && size <= 0x1p27);
}

bool wf_matmul_is_for_library(const wf_node *matmul, const wf_target *target) {
    sizes size = sizes_of(matmul);
    return target->library & WF_LIBRARY_MATMUL && wf_is_float(matmul->dtype) &&
           is_large(size, matmul->dtype) &&
           wf_most(wf_most(size.batch, size.k), wf_most(size.m, size.n)) <= INT32_MAX &&
           suits_library(matmul->operands[0], size.n) && suits_library(matmul->operands[1], size.m);
}

wf_anchor_policy wf_matmul_policy(const wf_node *anchor, const wf_target *target) {
    if (wf_matmul_is_for_library(anchor, target)) return (wf_anchor_policy){.rereads = {INFINITY, INFINITY}};
    /* An operand is read once for each tile along the other, and tiles are about as many as processors. */
    sizes size = sizes_of(anchor);
    double share = (double)wf_shape_count(&anchor->shape) / target->processors;
    double tile = fmin(fmax(sqrt(share), 16), 128);
    /* On a GPU, each warp of a thin product fetches the few rows for itself. */
    if (target->dialect == WF_DIALECT_CUDA && wf_least(size.m, size.n) <= WF_THIN_ROWS) tile = 4;
    return (wf_anchor_policy){.epilogue = true,
                              .taps = target->dialect == WF_DIALECT_CUDA && size.k <= LONGEST_TAPPED,
                              .rereads = {ceil((double)size.n / tile), ceil((double)size.m / tile)}};
}

bool wf_is_matrix_layout(const wf_shape *shape, const int64_t *strides) {
    bool by_rows = strides[2] == 1 && strides[1] >= shape->dims[2],
         by_columns = strides[1] == 1 && strides[2] >= shape->dims[1];
    return (by_rows || by_columns) && strides[0] >= 0 && wf_most(strides[1], strides[2]) <= INT32_MAX;
}

/* A GPU's block for each product would be mostly idle, or else there is nothing to reuse. */
static bool is_better_reduced(sizes size, const wf_target *target) {
    double each = (double)size.m * (double)size.n * (double)size.k;
    return size.k == 1 || size.m * size.n == 1 ||
           (target->dialect == WF_DIALECT_CUDA && size.batch > 1 && each <= TINY_PRODUCT);
}

static wf_node *as_reduction(wf_graph *graph, const wf_node *model, const wf_target *target) {
    sizes size = sizes_of(model);
    const wf_shape *shape = WF_SHAPE(size.batch, size.m, size.k, size.n);
    wf_dtype dtype = wf_compute_dtype(model->dtype);
    wf_node *terms = wf_mul(wf_spread(wf_make_cast(model->operands[0], dtype), shape, 1u << 3),
                            wf_spread(wf_make_cast(model->operands[1], dtype), shape, 1u << 1));
    if (!terms) return NULL;
    /* A sum starts from 0, which turns -0 into 0. */
    if (size.k == 1)
        return wf_make_cast(wf_make_reshape(wf_add(terms, wf_whole(terms, 0)), &model->shape), model->dtype);
    wf_node sum = wf_model(WF_OP_REDUCE, dtype, &model->shape, 1, &terms);
    sum.as.reduce.combine = WF_OP_ADD;
    sum.as.reduce.axes = 1u << 2;
    return wf_make_cast(wf_prepare_node(graph, &sum, target), model->dtype);
}

wf_node *wf_prepare_matmul(wf_graph *graph, const wf_node *model, const wf_target *target) {
    if (is_better_reduced(sizes_of(model), target)) return as_reduction(graph, model, target);
    wf_node product = *model;
    if (target->dialect == WF_DIALECT_C && wf_is_windowed(model->operands[1]) &&
        !(product.operands[0] = wf_prepare_filters(model->operands[0])))
        return NULL;
    for (int i = 0; i < 2 && wf_matmul_is_for_library(model, target); i++)
        if (!(product.operands[i] =
                  wf_as_strided(model->operands[i], wf_is_matrix_layout, (int64_t[WF_MAX_RANK]){0})))
            return NULL;
    return wf_node_intern(graph, &product);
}
