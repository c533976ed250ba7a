/* The Attention and RotaryEmbedding operators. Attention that is spelt out is in spelt.c. */
#include <math.h>

#include "formats/onnx/step.h"

enum { Q, K, V, MASK, PAST_K, PAST_V, LENGTHS };

/* [batch, heads, tokens, depth], from that or from [batch, tokens, heads * depth]. */
static wf_node *split_heads(wf_step *step, wf_node *x, const char *name) {
    wf_dims dims = wf_step_shape(step, x, 3);
    int64_t heads = wf_step_count(step, name, dims.rank == 3 ? WF_REQUIRED : 1, dims.rank == 3);
    if (dims.rank > 4) wf_step_refuse(step, "an operand has rank %d", dims.rank);
    if (dims.rank == 4) return x;
    return wf_step_need(step,
                        wf_transpose(WF_RESHAPE(x, dims.at[0], dims.at[1], heads, dims.at[2] / heads), 1, 2));
}

/* Undoes that, if the first operand had rank 3. */
static wf_node *join_heads(wf_step *step, wf_node *y) {
    if (wf_node_rank(wf_step_input(step, 0)) == 4) return y;
    wf_dims dims = wf_step_shape(step, y, 4);
    return WF_RESHAPE(wf_transpose(y, 1, 2), dims.at[0], dims.at[2], dims.at[1] * dims.at[3]);
}

static wf_node *with_past(wf_step *step, int32_t position, int32_t past) {
    wf_node *x = split_heads(step, wf_step_input(step, position), "kv_num_heads");
    return wf_step_optional(step, past)
               ? wf_step_need(step, wf_concat(2, (wf_node *[]){wf_step_input(step, past), x}, 2))
               : x;
}

typedef struct attention {
    wf_step *step;
    wf_node *q, *k, *v, *mask, *offsets, *lengths;
    double scale;
    bool causal;
} attention;

static void allow_only(attention *self, wf_node *allowed) {
    if (wf_node_is_float(self->mask))
        self->mask = wf_where(allowed, self->mask, wf_step_number(self->step, -INFINITY));
    else
        self->mask = wf_step_need(self->step, self->mask ? wf_logical_and(self->mask, allowed) : allowed);
}

/* How far each key is after each query. */
static wf_node *lead_of_keys(const attention *self) {
    wf_node *queries = wf_step_positions(self->step, wf_node_dim(self->q, 2), 2, 4);
    return wf_sub(wf_step_positions(self->step, wf_node_dim(self->k, 2), 3, 4),
                  wf_add(queries, wf_step_along(self->offsets, 0, 4)));
}

static void read_mask(attention *self) {
    wf_step *step = self->step;
    if ((self->mask = wf_step_optional(step, MASK))) {
        /* Keys past the end of a short mask are not attended. */
        wf_dims dims = wf_step_shape(step, self->mask, 1);
        int64_t before[WF_MAX_RANK] = {0}, after[WF_MAX_RANK] = {0};
        after[dims.rank - 1] = wf_node_dim(self->k, 2) - dims.at[dims.rank - 1];
        if (wf_node_dtype(self->mask) != WF_BOOL && !wf_node_is_float(self->mask))
            self->mask = wf_cast(self->mask, wf_node_dtype(self->q));
        if (after[dims.rank - 1] > 0 && (dims.at[dims.rank - 1] > 1 || step->opset > 23))
            self->mask = wf_pad(self->mask, dims.rank, before, after,
                                wf_node_is_float(self->mask) ? wf_step_number(step, -INFINITY) : NULL);
    }
    int64_t left = wf_step_count(step, "left_window_size", -1, -1),
            right = wf_step_count(step, "right_window_size", -1, -1);
    if (left >= 0) allow_only(self, wf_ge(lead_of_keys(self), wf_step_whole(step, -left)));
    if (right >= 0) allow_only(self, wf_le(lead_of_keys(self), wf_step_whole(step, right)));
}

static wf_node *for_each_head(const attention *self, wf_node *x) {
    wf_dims dims = wf_step_shape(self->step, x, 4);
    int64_t heads = wf_node_dim(self->q, 1),
            shared = wf_step_bounded(self->step, "kv_num_heads", dims.at[1], 1);
    x = wf_broadcast(wf_unsqueeze(x, 2), 5,
                     (int64_t[]){dims.at[0], shared, heads / shared, dims.at[2], dims.at[3]});
    return wf_step_widen(WF_RESHAPE(x, dims.at[0], heads, dims.at[2], dims.at[3]));
}

/* For a cap on the scores, or a model that wants to see them. */
static wf_node *spell_out(attention *self, double cap, int64_t shown) {
    wf_step *step = self->step;
    wf_node *stages[4], *nothing = wf_step_number(step, -INFINITY);
    wf_node *scores = wf_matmul(wf_step_widen(self->q), wf_transpose(for_each_head(self, self->k), 2, 3));
    stages[0] = scores = wf_mul(scores, wf_step_number(step, self->scale));
    if (cap > 0)
        scores = wf_mul(wf_tanh(wf_div(scores, wf_step_number(step, cap))), wf_step_number(step, cap));
    stages[1] = scores;
    if (self->causal) allow_only(self, wf_le(lead_of_keys(self), wf_step_whole(step, 0)));
    if (self->lengths)
        allow_only(self, wf_lt(wf_step_positions(step, wf_node_dim(self->k, 2), 3, 4),
                               wf_step_along(self->lengths, 0, 4)));
    if (self->mask)
        scores =
            wf_node_is_float(self->mask) ? wf_add(scores, self->mask) : wf_where(self->mask, scores, nothing);
    stages[2] = scores;
    stages[3] = wf_where(wf_eq(wf_max(scores, 1, (int32_t[]){3}, true), nothing), wf_step_whole(step, 0),
                         wf_softmax(scores, 3));
    wf_dtype dtype = wf_node_dtype(self->q);
    wf_step_output(step, 3, wf_cast(stages[shown], dtype));
    return wf_cast(wf_matmul(stages[3], for_each_head(self, self->v)), dtype);
}

static wf_node *attend(wf_step *step) {
    attention self = {step,
                      split_heads(step, wf_step_input(step, Q), "q_num_heads"),
                      with_past(step, K, PAST_K),
                      with_past(step, V, PAST_V),
                      .lengths = wf_step_optional(step, LENGTHS),
                      .causal = wf_step_integer(step, "is_causal", 0)};
    wf_step_output(step, 1, self.k);
    wf_step_output(step, 2, self.v);
    wf_node *past = wf_step_optional(step, PAST_K);
    self.offsets = self.lengths && !past ? wf_sub(self.lengths, wf_step_whole(step, wf_node_dim(self.q, 2)))
                                         : wf_step_whole(step, past ? wf_node_dim(past, 2) : 0);
    self.scale = wf_step_real(step, "scale", 1 / sqrt((double)wf_node_dim(self.q, 3)));
    read_mask(&self);
    wf_step_attribute(step, "softmax_precision"); /* it is always at least f32 */
    double cap = wf_step_real(step, "softcap", 0);
    int32_t shown = wf_step_axis(step, wf_step_count(step, "qk_matmul_output_mode", 0, 0), 4);
    if (cap > 0 || self.scale <= 0 || wf_step_wants(step, 3))
        return join_heads(step, spell_out(&self, cap, shown));
    wf_node *y =
        wf_attention(self.q, self.k, self.v, self.mask, self.offsets, self.lengths, self.scale, self.causal);
    return join_heads(step, wf_cast(y, wf_node_dtype(self.q)));
}

static wf_node *rotate(wf_step *step) {
    wf_node *x = split_heads(step, wf_step_input(step, 0), "num_heads"),
            *positions = wf_step_optional(step, 3), *turn[2];
    int64_t width = wf_step_count(step, "rotary_embedding_dim", 0, 0);
    if (!width) width = wf_node_dim(x, 3);
    for (int32_t i = 0; i < 2; i++) {
        wf_node *table = wf_step_input(step, 1 + i);
        turn[i] =
            wf_slice(wf_unsqueeze(positions ? wf_take(table, positions, 0) : table, 1), 3, 0, width / 2, 1);
    }
    bool interleaved = wf_step_integer(step, "interleaved", 0);
    wf_node *real = wf_slice(x, 3, 0, interleaved ? width : width / 2, 1 + interleaved),
            *imaginary = wf_slice(x, 3, interleaved ? 1 : width / 2, width, 1 + interleaved);
    wf_node *pair[] = {wf_sub(wf_mul(turn[0], real), wf_mul(turn[1], imaginary)),
                       wf_add(wf_mul(turn[1], real), wf_mul(turn[0], imaginary))};
    wf_dims dims = wf_step_shape(step, x, 4);
    wf_node *turned = interleaved
                          ? WF_RESHAPE(wf_stack(2, pair, 4), dims.at[0], dims.at[1], dims.at[2], width)
                          : wf_concat(2, pair, 3);
    return join_heads(step, wf_concat(2, (wf_node *[]){turned, wf_slice(x, 3, width, INT64_MAX, 1)}, 3));
}

const wf_onnx_mapping wf_onnx_attention[] = {
    {"Attention", .map = attend},
    {"RotaryEmbedding", .map = rotate, .flags = WF_MAP_WIDE},
    {0},
};
