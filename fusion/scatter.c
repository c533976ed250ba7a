/* Scatters that add many updates to few places are summed apart from their target: each chunk of the
 * updates goes into a table of its own, and a reduction adds up the tables. That spreads the work over
 * the device, and lets the tables be of a wider type than the target. */
#include "base/integer.h"
#include "fusion/anchor.h"
#include "graph/build.h"

enum {
    CROWDED = 8,         /* updates for each place, from which a table costs little beside them */
    GPU_CHUNK = 4096,    /* what a block holds in registers */
    GPU_TABLE = 8192,    /* what it holds in shared memory */
    CPU_CHUNK = 1 << 16, /* what is worth a thread */
    CPU_LANES = 8,
    LONG_SUM = 1024,
    VERY_LONG_SUM = 16384,
};

/* The updates' shape as [outer, axis, inner]. */
static wf_shape around_axis(const wf_node *scatter) {
    const wf_shape *updates = &scatter->operands[2]->shape;
    wf_shape around = {3, {1, 1, 1}};
    for (int axis = 0; axis < updates->rank; axis++)
        around.dims[1 + wf_within(axis - scatter->as.scatter.axis, -1, 1)] *= updates->dims[axis];
    return around;
}

/* A GPU may go over the updates twice. A CPU has lanes only off the axis, and scalar work costs it as much
 * as several evaluations in vectors. */
wf_anchor_policy wf_scatter_policy(const wf_node *anchor, const wf_target *target) {
    double reads =
        target->dialect == WF_DIALECT_CUDA ? 2 : (double)wf_div_up(CPU_LANES, around_axis(anchor).dims[2]);
    return (wf_anchor_policy){.epilogue = false, .rereads = {1, reads, reads}};
}

/* As [outer, chunks, length, inner], with zeros to fill the last chunk. */
static wf_node *in_chunks(wf_graph *graph, wf_node *x, const wf_shape *chunked, int64_t length) {
    const int64_t *dims = chunked->dims;
    x = wf_make_reshape(x, &(wf_shape){3, {dims[0], length, dims[3]}});
    if (x && dims[1] * dims[2] > length) {
        wf_shape padded = {3, {dims[0], dims[1] * dims[2], dims[3]}};
        x = wf_make_pad(x, wf_make_full(graph, x->dtype, &padded, 0), (int64_t[]){0, 0, 0},
                        (int64_t[]){1, 1, 1});
    }
    return wf_make_reshape(x, chunked);
}

/* `around` is the updates' shape as [outer, axis, inner]. */
static wf_node *sum_apart(wf_graph *graph, const wf_node *model, const wf_target *target,
                          const int64_t *around, int64_t chunks, wf_dtype dtype) {
    int64_t places = model->shape.dims[model->as.scatter.axis], length = wf_div_up(around[1], chunks);
    wf_shape updates = {4, {around[0], wf_div_up(around[1], length), length, around[2]}};
    wf_node tables = *model;
    tables.dtype = dtype;
    tables.shape = wf_shape_with(&updates, 2, places);
    tables.as.scatter.axis = 2;
    tables.operands[0] = wf_make_full(graph, dtype, &tables.shape, 0);
    tables.operands[1] = in_chunks(graph, model->operands[1], &updates, around[1]);
    tables.operands[2] = in_chunks(graph, wf_make_cast(model->operands[2], dtype), &updates, around[1]);
    if (!tables.operands[0] || !tables.operands[1] || !tables.operands[2]) return NULL;

    wf_node *sums = wf_node_intern(graph, &tables);
    if (sums && updates.dims[1] > 1) {
        wf_node total =
            wf_model(WF_OP_REDUCE, dtype, &(wf_shape){3, {around[0], places, around[2]}}, 1, &sums);
        total.as.reduce.combine = WF_OP_ADD;
        total.as.reduce.axes = 1 << 1;
        sums = wf_prepare_node(graph, &total, target);
    }
    /* x - (0 - sum) keeps a -0 that no update reaches. */
    wf_node *zeros = wf_make_full(graph, dtype, &model->shape, 0);
    wf_node *negated = wf_make_elementwise(WF_OP_SUB, WF_NODES(zeros, wf_make_reshape(sums, &model->shape)));
    return wf_make_cast(
        wf_make_elementwise(WF_OP_SUB, WF_NODES(wf_make_cast(model->operands[0], dtype), negated)),
        model->dtype);
}

wf_node *wf_prepare_scatter(wf_graph *graph, const wf_node *model, const wf_target *target) {
    if (!model->as.scatter.add || model->as.scatter.distinct) return wf_node_intern(graph, model);
    wf_shape updates = around_axis(model);
    const int64_t *around = updates.dims, places = model->shape.dims[model->as.scatter.axis];

    int64_t chunks;
    wf_dtype dtype = wf_compute_dtype(model->dtype);
    bool widened = false;
    if (target->dialect == WF_DIALECT_CUDA) {
        chunks = places > GPU_TABLE ? 1 : wf_div_up(around[1], wf_most(GPU_CHUNK, CROWDED * places));
    } else {
        /* A CPU adds in place, one update after another, which rounds each time. */
        chunks = wf_within(around[1] / wf_most(CPU_CHUNK / around[2], CROWDED * places), 1,
                           wf_div_up(target->processors, around[0]));
        bool likely_long = around[1] > wf_most(LONG_SUM, 2 * CROWDED * places);
        bool perhaps_very_long = around[1] > wf_most(VERY_LONG_SUM, places / 2);
        if (dtype == WF_F32 && (likely_long || perhaps_very_long)) dtype = WF_F64;
        widened = dtype != model->dtype;
    }
    return chunks > 1 || widened ? sum_apart(graph, model, target, around, chunks, dtype)
                                 : wf_node_intern(graph, model);
}
