/* Winograd's F(2 x 2, 3 x 3): each 2 x 2 tile of a convolution's result takes 16 multiplications in place
 * of 36.
 *
 * Along one axis, inputs d and a filter g give
 *
 *     m = (d0 - d2, d1 + d2, d2 - d1, d3 - d1) * (g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2)
 *     y = (m0 + m1 + m2, m3 + m1 - m2)
 *
 * Each term's position is linear in the result's, so both transforms are sums of views. The filters' is made
 * here. */
#include "formats/onnx/images.h"

static void transform_line(const double *g, int from, double *u, int to) {
    u[0] = g[0];
    u[to] = (g[0] + g[from] + g[2 * from]) / 2;
    u[2 * to] = (g[0] - g[from] + g[2 * from]) / 2;
    u[3 * to] = g[2 * from];
}

/* [16, channels, filters] */
static wf_node *transform_filters(const wf_step *step, const float *weights, int64_t filters,
                                  int64_t channels) {
    int64_t plane = filters * channels;
    float *all = WF_STEP_NEW(step, float, 16 * plane);
    for (int64_t at = 0; at < plane; at++) {
        const float *filter = weights + 9 * (at % filters * channels + at / filters);
        double g[9], half[12], u[16];
        for (int i = 0; i < 9; i++) g[i] = filter[i];
        for (int column = 0; column < 3; column++) transform_line(g + column, 3, half + column, 3);
        for (int row = 0; row < 4; row++) transform_line(half + 3 * row, 1, u + 4 * row, 1);
        for (int i = 0; i < 16; i++) all[i * plane + at] = (float)u[i];
    }
    return wf_constant(step->graph, WF_F32, 3, (int64_t[]){16, channels, filters}, all,
                       (size_t)(16 * plane) * sizeof *all);
}

/* a + b where the position along the axis is `plus`, and a - b elsewhere. */
static wf_node *add_at(const wf_step *step, wf_node *a, wf_node *b, int32_t axis, int64_t plus) {
    wf_dims dims = wf_step_shape(step, a, axis + 1);
    wf_node *adds = wf_eq(wf_step_positions(step, dims.at[axis], axis, dims.rank), wf_step_whole(step, plus));
    return wf_add(a, wf_where(adds, b, wf_neg(b)));
}

/* d2, d2, d1, d1 */
static wf_node *second_terms(const wf_step *step, wf_node *d, int32_t axis) {
    wf_dims dims = wf_step_shape(step, d, 0);
    wf_node *pair = wf_unsqueeze(wf_slice(d, axis, 2, 0, -1), axis + 1);
    wf_dims doubled = wf_step_shape(step, pair, 0);
    doubled.at[axis + 1] = 2;
    return wf_reshape(wf_broadcast(pair, doubled.rank, doubled.at), dims.rank, dims.at);
}

/* Views are taken of the operand alone, never of a sum, so that each transform is one pass. */
static wf_node *transform_inputs(const wf_step *step, wf_node *d) {
    wf_node *rows[] = {d, second_terms(step, d, 0)};
    for (int i = 0; i < 2; i++) rows[i] = add_at(step, rows[i], second_terms(step, rows[i], 1), 1, 1);
    return add_at(step, rows[0], rows[1], 0, 1);
}

/* The terms of y along an axis: m0 or m3, m1, and m2. */
static wf_node *term(wf_node *m, int32_t axis, int which) {
    return which ? wf_slice(m, axis, which, which + 1, 1) : wf_slice(m, axis, 0, 4, 3);
}

/* From [batch, tile rows, 4, tile columns, 4, filters] to the same with 2 for 4. */
static wf_node *transform_results(const wf_step *step, wf_node *m) {
    wf_node *rows[3];
    for (int i = 0; i < 3; i++) {
        wf_node *row = term(m, 2, i);
        rows[i] = add_at(step, wf_add(term(row, 4, 0), term(row, 4, 1)), term(row, 4, 2), 4, 0);
    }
    return add_at(step, wf_add(rows[0], rows[1]), rows[2], 2, 0);
}

wf_node *wf_convolve_tiles(wf_step *step, wf_node *x, wf_filters weights, const wf_sliding *shape) {
    int64_t filters = wf_node_dim(weights.node, 0);
    wf_sliding tiling = *shape;
    int64_t lengths[2];
    for (int i = 0; i < 2; i++) {
        lengths[i] = shape->padding[2 * i] + shape->length[i] + shape->padding[2 * i + 1] - 2;
        tiling.padding[2 * i + 1] += lengths[i] & 1;
        tiling.window[i] = 4;
        tiling.stride[i] = 2;
    }
    wf_node *tiles = WF_PERMUTE(wf_slide(x, 1, &tiling, 0), 4, 5, 0, 1, 2, 3);
    wf_dims dims = wf_step_shape(step, tiles, 6);
    int64_t batch = dims.at[2], rows = dims.at[3], columns = dims.at[4], channels = dims.at[5];
    wf_node *m = wf_matmul(WF_RESHAPE(transform_inputs(step, tiles), 16, -1, channels),
                           transform_filters(step, weights.elements, filters, channels));
    wf_node *y = transform_results(
        step, WF_PERMUTE(WF_RESHAPE(m, 4, 4, batch, rows, columns, filters), 2, 3, 0, 4, 1, 5));
    y = WF_RESHAPE(y, batch, 2 * rows, 2 * columns, filters);
    return wf_slice(wf_slice(y, 1, 0, lengths[0], 1), 2, 0, lengths[1], 1);
}
