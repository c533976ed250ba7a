/* Which gradients of attention a GPU computes without storing their scores. */
#include "base/integer.h"
#include "fusion/attention.h"
#include "graph/reduction.h"

enum { MOST_COLUMNS = 256, FEWEST_KEYS = 32, MOST_REPEATS = 32 };

wf_anchor_policy wf_attention_gradient_policy(const wf_node *anchor, const wf_target *target) {
    (void)target;
    double keys = (double)anchor->operands[WF_KEYS]->shape.dims[2],
           rows = (double)anchor->shape.dims[2] - 2 * keys;
    double of_rows = 2 + keys / WF_GROUP_ROWS, of_keys = 2 + rows / WF_GROUP_ROWS,
           threads = 2 * (rows + keys);
    return (wf_anchor_policy){.epilogue = true,
                              .rereads = {of_rows, of_keys, of_keys, 2, threads, threads, of_rows, 4}};
}

/* Three pairs of matrices, and two tiles of summaries. */
int64_t wf_attention_gradient_bytes(int64_t columns) {
    int64_t row = 6 * wf_round_up(columns, WF_PANEL_COLUMNS) * 2 + 2 * WF_SUMMARY_NUMBERS * 4;
    return WF_GROUP_ROWS * row + WF_PANEL_ALIGNMENT;
}

/* Below about 240,000 scores, plain products end sooner. */
static bool gains(const wf_node *attention, int64_t rows, int64_t columns, const wf_target *target) {
    const int64_t *keys = attention->operands[WF_KEYS]->shape.dims;
    return target->dialect == WF_DIALECT_CUDA && wf_is_half(attention->dtype) && columns <= MOST_COLUMNS &&
           wf_attention_gradient_bytes(columns) <= target->shared_bytes && rows >= WF_GROUP_ROWS &&
           keys[2] >= FEWEST_KEYS && wf_most(rows, keys[2]) <= WF_LONGEST_ATTENTION &&
           attention->as.attention.scale > 0 &&
           (double)wf_node_size(attention->operands[WF_MASK]) >= 200 * target->launch_ns;
}

/* Where key heads are too few to fill the device, each is repeated for some of the heads that share it. */
static int64_t repeats_of_keys(const int64_t *keys, int64_t group, const wf_target *target) {
    int64_t repeats = 1, blocks = keys[0] * keys[1] * wf_div_up(keys[2], WF_GROUP_ROWS);
    for (int64_t more = 2;
         more <= wf_least(group, MOST_REPEATS) && repeats * blocks < 2 * (int64_t)target->processors; more++)
        if (group % more == 0) repeats = more;
    return repeats;
}

static wf_node *repeated(wf_node *x, int64_t repeats) {
    const int64_t *dims = x->shape.dims;
    return wf_make_reshape(wf_spread(x, WF_SHAPE(dims[0], dims[1], repeats, dims[2], dims[3]), 1u << 2),
                           WF_SHAPE(dims[0], dims[1] * repeats, dims[2], dims[3]));
}

static wf_node *all_gradients(const wf_node *attention, wf_node *result, wf_node *g, int64_t repeats) {
    const int64_t *dims = attention->shape.dims, *keys = attention->operands[WF_KEYS]->shape.dims;
    int64_t key_heads = keys[1] * repeats;
    wf_node model = *attention;
    model.op = WF_OP_ATTENTION_GRADIENT;
    if (repeats > 1) model.dtype = WF_F32;
    model.shape =
        *WF_SHAPE(dims[0], key_heads, dims[1] / key_heads * dims[2] + 2 * keys[2], wf_most(dims[3], keys[3]));
    for (int i = WF_KEYS; i <= WF_VALUES; i++) model.operands[i] = repeated(model.operands[i], repeats);
    model.operands[model.operand_count++] = g;
    model.operands[model.operand_count++] = wf_make_reshape(
        wf_total(wf_chain(wf_widen(g), wf_widen(result)), 1u << 3), WF_SHAPE(dims[0], dims[1], dims[2], 1));
    return wf_check_operands(g->graph, model.operand_count, model.operands) ? wf_node_intern(g->graph, &model)
                                                                            : NULL;
}

/* The three gradients make equal nodes, which are therefore one. */
wf_node *wf_fuse_attention_gradient(const wf_node *offer, const wf_node *attention, const wf_target *target) {
    const int64_t *dims = attention->shape.dims, *keys = attention->operands[WF_KEYS]->shape.dims;
    int64_t group = dims[1] / keys[1], columns = offer->shape.dims[3];
    if (!gains(attention, group * dims[2], wf_most(dims[3], keys[3]), target)) return offer->operands[0];
    int64_t repeats = repeats_of_keys(keys, group, target), rows = group / repeats * dims[2];
    wf_node *all =
        wf_slice(all_gradients(attention, offer->operands[1], offer->operands[2], repeats), 3, 0, columns, 1);

    int operand = offer->as.job.kind - WF_JOB_QUERY_GRADIENT;
    int64_t start = rows + (operand - WF_KEYS) * keys[2];
    wf_node *own;
    if (operand == WF_QUERIES) {
        own = wf_make_reshape(wf_slice(all, 2, 0, rows, 1),
                              WF_SHAPE(keys[0], keys[1] * repeats, dims[2], group / repeats, columns));
        own = wf_make_reshape(wf_transpose(own, 2, 3), &offer->shape);
    } else {
        own = wf_slice(all, 2, start, start + keys[2], 1);
        if (repeats > 1)
            own = wf_total(wf_make_reshape(own, WF_SHAPE(keys[0], keys[1], repeats, keys[2], columns)),
                           1u << 2);
    }
    return wf_make_cast(own, offer->dtype);
}
