/* Matrix products: NumPy's rules collapsed to MATMUL's rank 3, and the gradient. */
#include <inttypes.h>
#include <weft/layers.h>

#include "graph/derivative.h"
#include "graph/reduction.h"

/* A batch of rows this short, each by its own matrix, has no reuse for a tiled kernel to exploit. */
enum { SHORT_ROW = 64 };

static wf_node *transposed(wf_node *x) { return wf_transpose(x, -1, -2); }

static bool is_transposed(const wf_node *x) {
    int last = x->shape.rank - 1;
    return x->op == WF_OP_AFFINE && x->as.affine.step[last] && x->as.affine.step[last - 1] &&
           x->as.affine.axis[last] < x->as.affine.axis[last - 1];
}

static wf_shape with_matrix(wf_shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

/* x as [batch, rows, columns]. A transpose stays outermost, where the gradient can see it. */
static wf_node *collapse(wf_node *x, const wf_shape *batch) {
    if (!x) return NULL;
    bool flipped = is_transposed(x);
    int64_t rows = wf_node_dim(x, flipped ? -1 : -2), columns = wf_node_dim(x, flipped ? -2 : -1);
    wf_shape full = with_matrix(*batch, rows, columns);
    wf_node *flat = wf_make_reshape(wf_conform(flipped ? transposed(x) : x, x->dtype, &full),
                                    WF_SHAPE(wf_shape_count(batch), rows, columns));
    return flipped ? transposed(flat) : flat;
}

/* A product that is really a dot, an outer product or a small filter fuses better as a plain sum. */
static wf_node *product(wf_node *a, wf_node *b) {
    if (!a || !b) return NULL;
    int64_t batch = a->shape.dims[0], m = a->shape.dims[1], k = a->shape.dims[2], n = b->shape.dims[2];
    if (k <= 1 || (m == 1 && (n == 1 || (batch > 1 && k <= SHORT_ROW)))) {
        wf_dtype wide = wf_compute_dtype(a->dtype);
        wf_node *terms = wf_mul(wf_unsqueeze(wf_cast(a, wide), 3), wf_unsqueeze(wf_cast(b, wide), 1));
        return wf_cast(wf_total(terms, 1u << 2), a->dtype);
    }
    wf_node model = wf_model(WF_OP_MATMUL, a->dtype, WF_SHAPE(batch, m, n), 2, WF_NODES(a, b));
    return wf_make(a->graph, &model);
}

static wf_shape batch_of(const wf_node *x) {
    return wf_shape_part(&x->shape, wf_axis_range(0, x->shape.rank - 2));
}

static wf_node *matrices(wf_graph *graph, wf_node *a, wf_node *b) {
    if (!a || !b) return NULL;
    int64_t m = wf_node_dim(a, -2), k = wf_node_dim(a, -1), n = wf_node_dim(b, -1);
    if (k != wf_node_dim(b, -2))
        return wf_refuse(graph, "the inner lengths %" PRId64 " and %" PRId64 " differ", k,
                         wf_node_dim(b, -2));
    wf_shape batch = batch_of(a), right = batch_of(b);
    if (!wf_join_shapes(graph, &batch, &right)) return NULL;
    wf_shape shape = with_matrix(batch, m, n);
    if (wf_shape_count(&right) == 1 && wf_shape_count(&batch) > 1) {
        a = wf_make_reshape(a, WF_SHAPE(wf_shape_count(&batch) * m, k));
        batch = right;
    }
    return wf_make_reshape(product(collapse(a, &batch), collapse(b, &batch)), &shape);
}

wf_node *wf_matmul(wf_node *a, wf_node *b) {
    WF_CALL(a, b);
    if (!graph) return NULL;
    if (!a->shape.rank || !b->shape.rank) return wf_refuse(graph, "an operand has rank 0");
    wf_dtype dtype = wf_settled_dtype(2, WF_NODES(a, b));
    if (!wf_check_dtype(graph, dtype, WF_KINDS_NUMBER)) return NULL;
    bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    a = wf_cast(a, dtype);
    b = wf_cast(b, dtype);
    wf_node *result = matrices(graph, row ? wf_unsqueeze(a, 0) : a, column ? wf_unsqueeze(b, 1) : b);
    if (row) result = wf_squeeze(result, -2);
    return column ? wf_squeeze(result, -1) : result;
}

/* For a transposed operand the transposed product is computed, so that the two transposes cancel. */
wf_node *wf_derive_matmul(wf_node *node, int operand, wf_node *g) {
    wf_node *left = operand == 0 ? g : transposed(node->operands[0]);
    wf_node *right = operand == 0 ? transposed(node->operands[1]) : g;
    if (!is_transposed(node->operands[operand])) return product(left, right);
    return transposed(product(transposed(right), transposed(left)));
}
