/* Operators that move elements to positions known at import. */
#include <inttypes.h>

#include "formats/onnx/step.h"

static wf_integer_list shape_operand(wf_step *step, int32_t position, const char *name) {
    wf_integer_list list = wf_step_integers(step, position, name);
    if (!list.at) wf_step_refuse(step, "operand %d is missing", position);
    if (list.count > WF_MAX_RANK) wf_step_refuse(step, "the result has more than %d axes", WF_MAX_RANK);
    return list;
}

/* The axes that an optional setting names; by default the first `usual`. */
static int32_t axes_or_first(wf_step *step, int32_t position, int32_t rank, int32_t usual, int32_t *axes) {
    int32_t count = wf_step_axes(step, position, rank, axes);
    for (int32_t i = 0; count == WF_NONE && i < usual; i++) axes[i] = wf_step_axis(step, i, rank);
    return count == WF_NONE ? usual : count;
}

static wf_node *reshape(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_integer_list shape = shape_operand(step, 1, "shape");
    bool zero_copies = !wf_step_integer(step, "allowzero", 0);
    int64_t dims[WF_MAX_RANK];
    for (int32_t i = 0; i < shape.count; i++)
        dims[i] = !shape.at[i] && zero_copies ? wf_node_dim(x, i) : shape.at[i];
    return wf_reshape(x, shape.count, dims);
}

static wf_node *flatten(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_dims dims = wf_step_shape(step, x, 0);
    int64_t given = wf_step_integer(step, "axis", 1);
    int32_t axis = given == dims.rank ? dims.rank : wf_step_axis(step, given, dims.rank);
    return WF_RESHAPE(x, wf_dims_product(&dims, 0, axis), wf_dims_product(&dims, axis, dims.rank));
}

static uint32_t as_mask(int32_t count, const int32_t *axes) {
    uint32_t mask = 0;
    for (int32_t i = 0; i < count; i++) mask |= 1u << axes[i];
    return mask;
}

static wf_node *squeeze(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_dims dims = wf_step_shape(step, x, 0);
    int32_t axes[WF_MAX_RANK], count = wf_step_axes(step, 1, dims.rank, axes);
    for (int32_t axis = dims.rank - 1; axis >= 0; axis--)
        if (count > 0 ? as_mask(count, axes) >> axis & 1 : dims.at[axis] == 1) x = wf_squeeze(x, axis);
    return x;
}

static wf_node *unsqueeze(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t axes[WF_MAX_RANK], rank = wf_node_rank(x) + shape_operand(step, 1, "axes").count;
    uint32_t added = as_mask(wf_step_axes(step, 1, rank, axes), axes);
    for (int32_t axis = 0; axis < rank; axis++)
        if (added >> axis & 1) x = wf_unsqueeze(x, axis);
    return x;
}

static wf_node *transpose(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_integer_list order = wf_step_integers(step, WF_NONE, "perm");
    int32_t axes[WF_MAX_RANK], rank = wf_node_rank(x);
    if (order.at && order.count != rank) wf_step_refuse(step, "perm must have %d entries", rank);
    for (int32_t i = 0; i < rank; i++)
        axes[i] = order.at ? wf_step_axis(step, order.at[i], rank) : rank - 1 - i;
    return wf_permute(x, rank, axes);
}

static wf_node *expand(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_integer_list shape = shape_operand(step, 1, NULL);
    while (wf_node_rank(wf_step_need(step, x)) < shape.count) x = wf_unsqueeze(x, 0);
    wf_dims dims = wf_step_shape(step, x, 0);
    for (int32_t i = 0; i < shape.count; i++)
        if (shape.at[i] != 1) dims.at[dims.rank - shape.count + i] = shape.at[i];
    return wf_broadcast(x, dims.rank, dims.at);
}

static wf_node *tile(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_integer_list repeats = shape_operand(step, 1, NULL);
    if (repeats.count != wf_node_rank(x)) wf_step_refuse(step, "there must be a repeat for each axis");
    for (int32_t axis = 0; axis < repeats.count; axis++) {
        wf_dims dims = wf_step_shape(step, x, 0);
        int64_t lines[] = {wf_dims_product(&dims, 0, axis), 1, wf_dims_product(&dims, axis, dims.rank)};
        if (wf_step_bounded(step, "a repeat", repeats.at[axis], 0) == 1) continue;
        x = wf_reshape(x, 3, lines);
        lines[1] = repeats.at[axis];
        if (__builtin_mul_overflow(dims.at[axis], lines[1], &dims.at[axis]))
            wf_step_refuse(step, "it is too large");
        x = wf_reshape(wf_broadcast(x, 3, lines), dims.rank, dims.at);
    }
    return x;
}

static wf_node *slice(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_integer_list starts = shape_operand(step, 1, "starts"), ends = shape_operand(step, 2, "ends"),
                    steps = wf_step_integers(step, 4, NULL);
    int32_t axes[WF_MAX_RANK], count = axes_or_first(step, 3, wf_node_rank(x), starts.count, axes);
    if (starts.count != count || ends.count != count || (steps.at && steps.count != count))
        wf_step_refuse(step, "starts, ends, axes and steps differ in length");
    for (int32_t i = 0; i < count; i++) {
        /* Unlike Python, a backward slice that starts before the first element starts at it. */
        int64_t start = starts.at[i] < -wf_node_dim(x, axes[i]) ? 0 : starts.at[i];
        x = wf_slice(x, axes[i], start, ends.at[i], steps.at ? steps.at[i] : 1);
    }
    return x;
}

static wf_node *split(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t axis = wf_step_axis(step, wf_step_integer(step, "axis", 0), wf_node_rank(x));
    int64_t length = wf_node_dim(x, axis), count = step->output_count, start = 0;
    wf_integer_list lengths = wf_step_integers(step, 1, "split");
    if (wf_step_integer(step, "num_outputs", count) != count || (lengths.count && lengths.count != count))
        wf_step_refuse(step, "the parts are not as many as the results");
    for (int32_t i = 0; i < count; i++) {
        int64_t even = (length + count - 1) / count, left = length - start;
        int64_t part = lengths.count ? lengths.at[i] : even < left ? even : left;
        if (part < 0 || part > left || (i == count - 1 && part != left))
            wf_step_refuse(step, "the parts do not add up to %" PRId64, length);
        wf_step_output(step, i, wf_slice(x, axis, start, start + part, 1));
        start += part;
    }
    return step->outputs[0];
}

static wf_node *concat(wf_step *step) {
    int32_t axis =
        wf_step_axis(step, wf_step_integer(step, "axis", WF_REQUIRED), wf_node_rank(wf_step_input(step, 0)));
    for (int32_t i = 1; i < step->input_count; i++) wf_step_input(step, i);
    return wf_concat(step->input_count, step->inputs, axis);
}

enum { CONSTANT, EDGE, REFLECT, WRAP };

/* Pads one axis with its own elements. */
static wf_node *extend(wf_step *step, wf_node *x, int32_t axis, int64_t before, int64_t after, int mode) {
    int64_t length = wf_step_shape(step, x, 0).at[axis];
    wf_node *at = wf_arange(step->graph, WF_I64, -before, length + after, 1),
            *last = wf_step_whole(step, length - 1);
    if (mode == EDGE || length == 1) return wf_take(x, wf_clip(at, wf_step_whole(step, 0), last), axis);
    if (mode == WRAP) return wf_take(x, wf_mod(at, wf_step_whole(step, length)), axis);
    return wf_take(x, wf_sub(last, wf_abs(wf_sub(wf_mod(at, wf_add(last, last)), last))), axis);
}

static wf_node *pad(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *fill = wf_step_optional(step, 2);
    int mode = WF_CHOICE(step, "mode", "constant", "edge", "reflect", "wrap");
    int32_t rank = wf_node_rank(x), axes[WF_MAX_RANK], count = axes_or_first(step, 3, rank, rank, axes);
    wf_integer_list pads = wf_step_integers(step, 1, "pads");
    if (pads.count != 2 * count) wf_step_refuse(step, "there must be %d pads", 2 * count);
    int64_t sides[2][WF_MAX_RANK] = {0}, grown[2][WF_MAX_RANK] = {0};
    for (int32_t i = 0; i < pads.count; i++) {
        int64_t amount = wf_step_bounded(step, "a pad", pads.at[i], -INT32_MAX);
        (mode == CONSTANT || amount < 0 ? sides : grown)[i / count][axes[i % count]] = amount;
    }
    if (step->opset < 11) fill = wf_step_number(step, wf_step_real(step, "value", 0));
    x = wf_pad(x, rank, sides[0], sides[1], wf_node_size(fill) > 0 ? wf_reshape(fill, 0, NULL) : NULL);
    for (int32_t axis = 0; axis < rank; axis++)
        if (grown[0][axis] || grown[1][axis]) x = extend(step, x, axis, grown[0][axis], grown[1][axis], mode);
    return x;
}

static wf_node *center_crop_pad(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_integer_list shape = shape_operand(step, 1, NULL);
    int32_t rank = wf_node_rank(x), axes[WF_MAX_RANK];
    if (axes_or_first(step, WF_NONE, rank, rank, axes) != shape.count)
        wf_step_refuse(step, "there must be a length for each axis");
    int64_t before[WF_MAX_RANK] = {0}, after[WF_MAX_RANK] = {0};
    for (int32_t i = 0; i < shape.count; i++) {
        int64_t change = wf_step_bounded(step, "a length", shape.at[i], 0) - wf_node_dim(x, axes[i]);
        before[axes[i]] = change / 2;
        after[axes[i]] = change - change / 2;
    }
    return wf_pad(x, rank, before, after, NULL);
}

static wf_node *depth_to_space(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    const wf_dims dims = wf_step_shape(step, x, 4);
    int64_t block = wf_step_count(step, "blocksize", WF_REQUIRED, 1), channels = dims.at[1] / block / block;
    if (WF_CHOICE(step, "mode", "DCR", "CRD"))
        x = WF_PERMUTE(WF_RESHAPE(x, dims.at[0], channels, block, block, dims.at[2], dims.at[3]), 0, 1, 4, 2,
                       5, 3);
    else
        x = WF_PERMUTE(WF_RESHAPE(x, dims.at[0], block, block, channels, dims.at[2], dims.at[3]), 0, 3, 4, 1,
                       5, 2);
    wf_dims moved = wf_step_shape(step, x, 6);
    return WF_RESHAPE(x, dims.at[0], channels, wf_dims_product(&moved, 2, 4), wf_dims_product(&moved, 4, 6));
}

static wf_node *space_to_depth(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    const wf_dims dims = wf_step_shape(step, x, 4);
    int64_t block = wf_step_count(step, "blocksize", WF_REQUIRED, 1);
    x = WF_RESHAPE(x, dims.at[0], dims.at[1], dims.at[2] / block, block, dims.at[3] / block, block);
    x = WF_CHOICE(step, "mode", "DCR", "CRD") ? WF_PERMUTE(x, 0, 1, 3, 5, 2, 4)
                                              : WF_PERMUTE(x, 0, 3, 5, 1, 2, 4);
    wf_dims moved = wf_step_shape(step, x, 6);
    return WF_RESHAPE(x, dims.at[0], wf_dims_product(&moved, 1, 4), moved.at[4], moved.at[5]);
}

#define SETTINGS (~WF_OPERAND(0))

const wf_onnx_mapping wf_onnx_views[] = {
    {"CenterCropPad", .map = center_crop_pad, .fixed = SETTINGS},
    {"Concat", .map = concat},
    {"DepthToSpace", .map = depth_to_space},
    {"Expand", .map = expand, .flags = WF_MAP_VIEW, .fixed = SETTINGS},
    {"Flatten", .map = flatten, .flags = WF_MAP_VIEW},
    {"Pad", .map = pad, .fixed = WF_OPERAND(1) | WF_OPERAND(3)},
    {"Reshape", .map = reshape, .flags = WF_MAP_VIEW, .fixed = SETTINGS},
    {"Slice", .map = slice, .flags = WF_MAP_VIEW, .fixed = SETTINGS},
    {"SpaceToDepth", .map = space_to_depth},
    {"Split", .map = split, .flags = WF_MAP_VIEW, .fixed = SETTINGS},
    {"Squeeze", .map = squeeze, .flags = WF_MAP_VIEW, .fixed = SETTINGS},
    {"Tile", .map = tile, .fixed = SETTINGS, .since = 6},
    {"Transpose", .map = transpose, .flags = WF_MAP_VIEW},
    {"Unsqueeze", .map = unsqueeze, .flags = WF_MAP_VIEW, .fixed = SETTINGS},
    {0},
};
