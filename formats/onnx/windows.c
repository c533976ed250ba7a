/* Convolutions and pools: the operators that slide a window. */
#include <math.h>

#include "formats/onnx/images.h"

enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

/* Leaves `values` alone if the attribute is absent. */
static bool read_each(wf_step *step, const char *name, int32_t count, int64_t least, int64_t *values) {
    wf_integer_list list = wf_step_integers(step, WF_NONE, name);
    if (list.count && list.count != count) wf_step_refuse(step, "%s must have %d entries", name, count);
    for (int32_t i = 0; i < list.count; i++) values[i] = wf_step_bounded(step, name, list.at[i], least);
    return list.count;
}

static wf_sliding read_geometry(wf_step *step, wf_node *x, wf_node *weight) {
    wf_dims dims = wf_step_shape(step, x, WF_FIRST_SPATIAL + 1);
    wf_sliding self = {dims.rank - WF_FIRST_SPATIAL, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    if (self.spatial > WF_MOST_SPATIAL)
        wf_step_refuse(step, "more than %d spatial axes are unsupported", WF_MOST_SPATIAL);
    self.automatic = WF_CHOICE(step, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
    int64_t pads[2 * WF_MOST_SPATIAL] = {0};
    read_each(step, "kernel_shape", self.spatial, 1, self.window);
    read_each(step, "strides", self.spatial, 1, self.stride);
    read_each(step, "dilations", self.spatial, 1, self.dilation);
    read_each(step, "pads", 2 * self.spatial, 0, pads);
    for (int i = 0; i < self.spatial; i++) {
        if (weight) self.window[i] = wf_step_shape(step, weight, dims.rank).at[WF_FIRST_SPATIAL + i];
        wf_step_bounded(step, "a window", self.window[i], 1);
        self.length[i] = wf_step_bounded(step, "a length", dims.at[WF_FIRST_SPATIAL + i], 0);
        for (int side = 0; side < 2 && !self.automatic; side++)
            self.padding[2 * i + side] = pads[side * self.spatial + i];
    }
    return self;
}

static int64_t extent(const wf_sliding *self, int i) { return (self->window[i] - 1) * self->dilation[i] + 1; }

static void share_padding(wf_sliding *self, int i, int64_t total) {
    if (total < 0) total = 0;
    self->padding[2 * i] = self->automatic == SAME_UPPER ? total / 2 : total - total / 2;
    self->padding[2 * i + 1] = total - self->padding[2 * i];
}

static wf_sliding sliding_geometry(wf_step *step, wf_node *x, wf_node *weight) {
    wf_sliding self = read_geometry(step, x, weight);
    for (int i = 0; i < self.spatial && self.automatic >= SAME_UPPER; i++)
        share_padding(&self, i,
                      (self.length[i] - 1) / self.stride[i] * self.stride[i] + extent(&self, i) -
                          self.length[i]);
    return self;
}

/* Convolutions. */

wf_node *wf_step_convolve(wf_step *step, wf_node *x, wf_node *weight, const void *elements, wf_node *bias) {
    wf_sliding self = sliding_geometry(step, x, wf_step_need(step, weight));
    int64_t groups = wf_step_integer(step, "group", 1);
    wf_node *y =
        elements ? wf_convolve_image(step, x, (wf_filters){weight, elements, groups}, bias, &self) : NULL;
    return y ? y : wf_conv(x, weight, bias, self.spatial, self.stride, self.padding, self.dilation, groups);
}

static wf_node *conv(wf_step *step) {
    const void *elements = wf_step_is_known(step, 1) ? wf_step_elements(step, 1) : NULL;
    return wf_step_convolve(step, wf_step_input(step, 0), wf_step_input(step, 1), elements,
                            wf_step_optional(step, 2));
}

static wf_node *conv_transpose(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *weight = wf_step_input(step, 1);
    wf_sliding self = read_geometry(step, x, weight);
    int64_t extra[WF_MOST_SPATIAL] = {0}, wanted[WF_MOST_SPATIAL] = {0};
    read_each(step, "output_padding", self.spatial, 0, extra);
    bool shaped = read_each(step, "output_shape", self.spatial, 1, wanted);
    for (int i = 0; i < self.spatial && (shaped || self.automatic >= SAME_UPPER); i++) {
        int64_t whole = self.stride[i] * (self.length[i] - 1) + extra[i] + extent(&self, i);
        int64_t excess = whole - (shaped ? wanted[i] : self.length[i] * self.stride[i]);
        share_padding(&self, i, excess);
        if (excess < 0) extra[i] -= excess;
    }
    return wf_conv_transpose(x, weight, wf_step_optional(step, 2), self.spatial, self.stride, self.padding,
                             self.dilation, wf_step_integer(step, "group", 1), extra);
}

/* Pools. */

typedef struct pool {
    wf_sliding shape;
    int32_t rank, window_axes[WF_MOST_SPATIAL];
    int64_t overhang[WF_MOST_SPATIAL]; /* how far ceil_mode lets the last window pass the padding */
} pool;

static pool read_pool(wf_step *step) {
    pool self = {.shape = sliding_geometry(step, wf_step_input(step, 0), NULL)};
    const wf_sliding *shape = &self.shape;
    self.rank = WF_FIRST_SPATIAL + shape->spatial;
    bool rounds_up = wf_step_integer(step, "ceil_mode", 0) && !shape->automatic;
    for (int i = 0; i < shape->spatial; i++) {
        self.window_axes[i] = self.rank + i;
        int64_t end = shape->padding[2 * i] + shape->length[i], stride = shape->stride[i];
        int64_t travel = end + shape->padding[2 * i + 1] - extent(shape, i);
        int64_t last_start = (travel + stride - 1) / stride * stride;
        if (rounds_up && last_start < end && last_start > travel) self.overhang[i] = last_start - travel;
    }
    return self;
}

/* [batch, channels, places..., window...] */
static wf_node *windows_of(const pool *self, wf_node *x, double fill) {
    wf_sliding shape = self->shape;
    for (int i = 0; i < shape.spatial; i++) shape.padding[2 * i + 1] += self->overhang[i];
    return wf_slide(x, WF_FIRST_SPATIAL, &shape, fill);
}

/* Reduces each window of an operand, whose channels stay last if they are. */
static wf_node *reduce_windows(wf_step *step, const pool *self, wf_reducer *reducer, double fill) {
    wf_node *windows = windows_of(self, wf_step_input(step, 0), fill);
    step->channels_last = wf_step_has_channels_last(step, 0);
    if (!step->channels_last) return reducer(windows, self->shape.spatial, self->window_axes, false);
    return wf_channels_first(reducer(WF_PERMUTE(windows, 0, 2, 3, 1, 4, 5), 2, self->window_axes, false));
}

/* Where in the whole of x, flattened, each window has its first largest element. */
static wf_node *find_largest(wf_step *step, const pool *self, wf_node *x, wf_node *largest,
                             bool column_major) {
    wf_dims dims = wf_step_shape(step, x, 0), pooled = wf_step_shape(step, largest, 0);
    wf_node *at = wf_step_whole(step, 0);
    for (int32_t i = 0; i < dims.rank; i++) {
        int32_t axis = column_major && i >= WF_FIRST_SPATIAL ? dims.rank + 1 - i : i;
        at = wf_add(wf_mul(at, wf_step_whole(step, dims.at[axis])),
                    wf_step_positions(step, dims.at[axis], axis, dims.rank));
    }
    pooled.at[pooled.rank] = -1;
    wf_node *places = wf_reshape(windows_of(self, at, -1), pooled.rank + 1, pooled.at),
            *values = wf_reshape(windows_of(self, x, 0), pooled.rank + 1, pooled.at);
    wf_node *wins = wf_logical_or(wf_eq(values, wf_unsqueeze(largest, -1)), wf_isnan(values));
    wins = wf_logical_and(wins, wf_ge(places, wf_step_whole(step, 0)));
    return wf_squeeze(wf_take_along_axis(places, wf_argmax(wins, -1, true), -1), -1);
}

static wf_node *max_pool(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    pool self = read_pool(step);
    wf_node *y = reduce_windows(step, &self, wf_max, -INFINITY);
    bool column_major = wf_step_integer(step, "storage_order", 0);
    if (wf_step_wants(step, 1)) wf_step_output(step, 1, find_largest(step, &self, x, y, column_major));
    return y;
}

static wf_node *average_pool(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    pool self = read_pool(step);
    wf_node *sums = wf_step_need(step, reduce_windows(step, &self, wf_sum, 0));
    /* The divisors are the same sums over a plane of ones. */
    int64_t plane[WF_MAX_RANK] = {1, 1};
    bool counts_padding = wf_step_integer(step, "count_include_pad", 0);
    for (int i = 0; i < self.shape.spatial; i++) {
        int64_t *sides = &self.shape.padding[2 * i];
        plane[WF_FIRST_SPATIAL + i] = self.shape.length[i] + (counts_padding ? sides[0] + sides[1] : 0);
        if (counts_padding) sides[0] = sides[1] = 0;
    }
    wf_node *ones = wf_full(step->graph, wf_node_dtype(x), self.rank, plane, 1);
    wf_node *counts =
        wf_step_fold(step, wf_sum(windows_of(&self, ones, 0), self.shape.spatial, self.window_axes, false));
    return step->channels_last ? wf_channels_first(wf_div(wf_channels_last(sums), wf_channels_last(counts)))
                               : wf_div(sums, counts);
}

static wf_node *norm_pool(wf_step *step) {
    pool self = read_pool(step);
    return wf_norm(windows_of(&self, wf_step_input(step, 0), 0), self.shape.spatial, self.window_axes, false,
                   (double)wf_step_count(step, "p", 2, 1));
}

/* ONNX and its runtimes disagree on what positions mean in a result of any shape but the usual one. */
static wf_node *max_unpool(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_sliding self = read_geometry(step, x, NULL);
    wf_dims dims = wf_step_shape(step, x, 0);
    for (int i = 0; i < self.spatial; i++)
        dims.at[WF_FIRST_SPATIAL + i] = (self.length[i] - 1) * self.stride[i] + self.window[i] -
                                        self.padding[2 * i] - self.padding[2 * i + 1];
    wf_integer_list shape = wf_step_integers(step, 2, NULL);
    for (int32_t axis = 0; axis < shape.count; axis++)
        if (shape.count != dims.rank || shape.at[axis] != dims.at[axis])
            wf_step_refuse(step, "an output_shape other than the usual one is unsupported");
    wf_node *zeros = WF_RESHAPE(wf_full(step->graph, wf_node_dtype(x), dims.rank, dims.at, 0), -1);
    return wf_reshape(wf_scatter(zeros, wf_step_input(step, 1), x, 0), dims.rank, dims.at);
}

const wf_onnx_mapping wf_onnx_windows[] = {
    {"AveragePool", .map = average_pool, .flags = WF_MAP_WIDE},
    {"Conv", .map = conv},
    {"ConvTranspose", .map = conv_transpose},
    {"LpPool", .map = norm_pool, .flags = WF_MAP_WIDE},
    {"MaxPool", .map = max_pool},
    {"MaxUnpool", .map = max_unpool, .fixed = WF_OPERAND(2)},
    {0},
};
