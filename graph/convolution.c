/* Convolution and pooling. Both look at a padded tensor through sliding windows, which are a view.
 *
 * A convolution is the weights times those windows, so its result is channels first with no transpose. It and
 * its gradients are also offered whole, for a library or a correlation to take. */
#include <inttypes.h>
#include <math.h>
#include <weft/layers.h>

#include "base/integer.h"
#include "graph/correlation.h"
#include "graph/offer.h"
#include "graph/reduction.h"

enum { FIRST_SPATIAL = 2, MOST_SPATIAL = WF_MOST_SLIDING, MOST_AXES = FIRST_SPATIAL + MOST_SPATIAL };

/* The arrays are by axis of the tensor. */
typedef struct geometry {
    int32_t rank;
    bool mirrored; /* windows run backwards. That leaves the weights in order, and an image's rows too. */
    wf_correlation_test *suits; /* NULL for products alone */
    const void *context;
    int64_t groups;
    int64_t window[MOST_AXES], stride[MOST_AXES], dilation[MOST_AXES], before[MOST_AXES], after[MOST_AXES];
} geometry;

static bool read_setting(wf_graph *graph, const char *name, int64_t *setting, const int64_t *values, int at,
                         int64_t least) {
    *setting = values ? values[at] : least;
    return (*setting >= least && *setting <= INT32_MAX) ||
           wf_refuse(graph, "%" PRId64 " is no valid %s", *setting, name);
}

static bool read_geometry(geometry *layout, const wf_node *x, int32_t spatial, const int64_t *window,
                          const int64_t *strides, const int64_t *padding, const int64_t *dilations) {
    wf_graph *graph = x->graph;
    if (spatial < 1 || spatial > MOST_SPATIAL)
        return wf_refuse(graph, "there must be 1 to 3 spatial axes, not %d", spatial);
    if (x->shape.rank != FIRST_SPATIAL + spatial)
        return wf_refuse(graph, "needs axes for the batch, the channels and %d more", spatial);
    if (!window) return wf_refuse(graph, "the window is NULL");
    *layout = (geometry){.rank = x->shape.rank, .stride = {1, 1}};
    for (int i = 0, axis = FIRST_SPATIAL; i < spatial; i++, axis++) {
        if (!read_setting(graph, "window", &layout->window[axis], window, i, 1) ||
            !read_setting(graph, "stride", &layout->stride[axis], strides, i, 1) ||
            !read_setting(graph, "dilation", &layout->dilation[axis], dilations, i, 1) ||
            !read_setting(graph, "padding", &layout->before[axis], padding, 2 * i, 0) ||
            !read_setting(graph, "padding", &layout->after[axis], padding, 2 * i + 1, 0))
            return false;
    }
    return true;
}

/* From a window's first element to its last. */
static int64_t reach(const geometry *layout, int axis) {
    return (layout->window[axis] - 1) * layout->dilation[axis];
}

/* [batch, channels, places..., window...] */
static wf_node *windows_of(wf_node *x, const geometry *layout, double fill) {
    if (!x) return NULL;
    x = wf_surround(x, layout->before, layout->after, NULL,
                    wf_make_full(x->graph, x->dtype, &(wf_shape){0}, fill));
    for (int axis = FIRST_SPATIAL; axis < layout->rank; axis++) {
        x = wf_windows(x, axis, layout->window[axis], layout->stride[axis], layout->dilation[axis]);
        if (layout->mirrored) x = wf_flip(x, -1);
    }
    return x;
}

static uint32_t place_axes(const geometry *layout) { return wf_axis_range(FIRST_SPATIAL, layout->rank); }
static uint32_t window_axes(const geometry *layout) {
    return place_axes(layout) << (layout->rank - FIRST_SPATIAL);
}

/* Windows as [batch, groups, a group's channels by the window, places]. */
static wf_node *as_columns(wf_node *windows, const geometry *layout) {
    if (!windows) return NULL;
    const wf_shape *shape = &windows->shape;
    int64_t depth = shape->dims[1] / layout->groups * wf_shape_extent(shape, window_axes(layout));
    int64_t places = wf_shape_extent(shape, place_axes(layout));
    for (int axis = FIRST_SPATIAL; axis < layout->rank; axis++)
        windows = wf_move_axis(windows, FIRST_SPATIAL, shape->rank - 1);
    return wf_make_reshape(windows, WF_SHAPE(shape->dims[0], layout->groups, depth, places));
}

static wf_node *offer(wf_node *value, int32_t kind, wf_node *first, wf_node *second, const geometry *layout) {
    wf_job job = {kind, .groups = (int32_t)layout->groups};
    for (int i = 0, axis = FIRST_SPATIAL; axis < layout->rank; i++, axis++) {
        job.stride[i] = (int32_t)layout->stride[axis];
        job.dilation[i] = (int32_t)layout->dilation[axis];
        job.before[i] = (int32_t)layout->before[axis];
    }
    return wf_make_offer(value, &job, first, second);
}

/* Each product for the weights' gradient sums over a run of samples, and stores a partial gradient. Short
 * runs give a device many products, so this is the shortest whose partial gradient is no larger than its
 * images. */
static int64_t samples_per_run(const wf_node *x, const wf_node *weight, const wf_node *y) {
    enum { LONGEST_SEARCH = 4096 };
    int64_t samples = x->shape.dims[0];
    int64_t images = wf_shape_extent(&x->shape, ~1u) + wf_shape_extent(&y->shape, ~1u);
    int64_t shortest = wf_most(wf_div_up(wf_node_size(weight), wf_most(images, 1)), 1);
    for (int64_t run = shortest; run < samples && run < shortest + LONGEST_SEARCH; run++)
        if (samples % run == 0) return run;
    return wf_most(samples, 1);
}

/* [batch, groups, rows, places] as [runs, groups, rows, the places of a run's samples]. */
static wf_node *in_runs(wf_node *x, int64_t run) {
    if (!x) return NULL;
    const int64_t *dims = x->shape.dims, runs = dims[0] / run;
    wf_node *split = wf_make_reshape(x, WF_SHAPE(runs, run, dims[1], dims[2], dims[3]));
    return wf_make_reshape(wf_move_axis(split, 1, 3), WF_SHAPE(runs, dims[1], dims[2], run * dims[3]));
}

static wf_node *filter_gradient(wf_node *x, const wf_node *weight, wf_node *g, const geometry *layout) {
    int64_t places = wf_shape_extent(&g->shape, place_axes(layout));
    wf_node *rows = wf_make_reshape(
        g, WF_SHAPE(g->shape.dims[0], layout->groups, g->shape.dims[1] / layout->groups, places));
    int64_t run = samples_per_run(x, weight, g);
    wf_node *columns = in_runs(as_columns(windows_of(x, layout, 0), layout), run);
    wf_node *partial = wf_matmul(in_runs(rows, run), wf_transpose(columns, 2, 3));
    return offer(wf_make_reshape(wf_total(partial, 1), &weight->shape), WF_JOB_FILTER_GRADIENT, g, x, layout);
}

/* With a group for each channel nothing is shared but the windows, so the work follows x through memory. */
static wf_node *spell_channels_last(wf_node *windows, wf_node *filters, const wf_shape *shape) {
    int32_t last = shape->rank - 1;
    wf_node *columns = wf_make_reshape(
        wf_move_axis(windows, 1, last),
        WF_SHAPE(wf_shape_extent(shape, ~2u), filters->shape.dims[0], filters->shape.dims[2], 1));
    wf_shape moved = *shape;
    for (int axis = 1; axis <= last; axis++) moved.dims[axis] = shape->dims[axis == last ? 1 : axis + 1];
    return wf_move_axis(wf_make_reshape(wf_matmul(filters, columns), &moved), last, 1);
}

static wf_node *spell(wf_node *x, wf_node *weight, const geometry *layout) {
    if (x && weight && layout->suits && layout->rank <= FIRST_SPATIAL + 2) {
        wf_node *image = wf_surround(x, layout->before, layout->after, NULL, wf_whole(x, 0)),
                *filters = weight;
        for (int axis = FIRST_SPATIAL; layout->mirrored && axis < layout->rank; axis++)
            filters = wf_flip(filters, axis);
        if (!image || !filters) return NULL;
        wf_correlation work = wf_measure_correlation(
            image, filters, layout->groups, layout->stride + FIRST_SPATIAL, layout->dilation + FIRST_SPATIAL);
        if (layout->suits(&work, layout->context)) return wf_make_correlation(&work, image, filters);
    }
    wf_node *windows = windows_of(x, layout, 0);
    if (!windows || !weight) return NULL;
    wf_shape shape = wf_shape_part(&windows->shape, wf_axis_range(0, layout->rank));
    shape.dims[1] = weight->shape.dims[0];
    wf_node *filters = wf_make_reshape(weight, WF_SHAPE(layout->groups, shape.dims[1] / layout->groups,
                                                        wf_shape_extent(&weight->shape, ~1u)));
    if (filters && layout->groups > 1 && weight->shape.dims[1] == 1 && wf_fastest_axis(x) == 1)
        return spell_channels_last(windows, filters, &shape);
    return wf_make_reshape(wf_matmul(filters, as_columns(windows, layout)), &shape);
}

/* [channels, a group's outputs, window...] as [outputs, a group's channels, window...]. */
static wf_node *with_channels_swapped(wf_node *weight, int64_t groups) {
    wf_shape split = {weight->shape.rank + 1, {groups, weight->shape.dims[0] / groups}};
    memcpy(split.dims + 2, weight->shape.dims + 1, (MOST_AXES - 1) * sizeof *split.dims);
    wf_shape swapped = weight->shape;
    swapped.dims[0] = groups * weight->shape.dims[1];
    swapped.dims[1] = split.dims[1];
    return wf_make_reshape(wf_transpose(wf_make_reshape(weight, &split), 1, 2), &swapped);
}

/* A plain convolution of x with zeros between its elements, and mirrored. */
static wf_node *spell_spread_out(wf_node *x, wf_node *weight, const geometry *layout) {
    geometry plain = *layout;
    plain.mirrored = true;
    int64_t before[MOST_AXES] = {0}, after[MOST_AXES] = {0};
    for (int axis = FIRST_SPATIAL; axis < layout->rank; axis++) {
        before[axis] = reach(layout, axis) - layout->before[axis];
        after[axis] = reach(layout, axis) - layout->after[axis];
        plain.before[axis] = plain.after[axis] = 0;
        plain.stride[axis] = 1;
    }
    return spell(wf_surround(x, before, after, layout->stride, wf_whole(x, 0)), weight, &plain);
}

/* Before cropping, place stride * q + phase of a transposed convolution is the sum over t of x[q - t] times
 * weight[phase + stride * t]. So phases with as many taps t are one plain convolution, with outputs for each
 * phase. Along an axis the first few phases have one tap more than the rest: `longer` says which to take.
 * This puts them into `y`, which is [batch by outputs, q, phase, q, phase...]. */
static wf_node *add_phases(wf_node *y, wf_node *x, wf_node *weight, const geometry *layout,
                           const wf_shape *shape, uint32_t longer) {
    geometry plain = *layout;
    plain.mirrored = true;
    int32_t spatial = layout->rank - FIRST_SPATIAL;
    int64_t before[MOST_AXES] = {0}, after[MOST_AXES] = {0}, starts[WF_MAX_RANK] = {0};
    wf_shape filters = weight->shape, phased = {1 + 2 * spatial, {y->shape.dims[0]}};
    for (int i = 0, axis = FIRST_SPATIAL; i < spatial; i++, axis++) {
        int64_t stride = layout->stride[axis], more = layout->window[axis] % stride,
                crop = layout->before[axis];
        int64_t first = longer >> i & 1 ? 0 : more, phases = longer >> i & 1 ? more : stride - more;
        int64_t taps = layout->window[axis] / stride + (longer >> i & 1);
        int64_t low = wf_div_down(crop - first - phases, stride) + 1;
        int64_t end = wf_div_down(crop + shape->dims[axis] - 1 - first, stride) + 1;
        if (!phases || !taps || end <= low) return y;

        weight = wf_slice(weight, axis, first, first + phases + (taps - 1) * stride, 1);
        weight = wf_windows(weight, axis, taps, 1, stride);
        filters.dims[0] *= phased.dims[1 + i] = phases;
        filters.dims[axis] = plain.window[axis] = taps;
        before[axis] = taps - 1 - low;
        after[axis] = end - x->shape.dims[axis];
        plain.before[axis] = plain.after[axis] = 0;
        plain.stride[axis] = 1;
        phased.dims[1 + spatial + i] = end - low;
        starts[1 + 2 * i] = low;
        starts[2 + 2 * i] = first;
    }
    weight = wf_make_reshape(wf_move_axis(weight, 1, 1 + spatial), &filters);
    wf_node *part = spell(wf_surround(x, before, after, NULL, wf_whole(x, 0)), weight, &plain);
    part = wf_make_reshape(part, &phased);
    for (int i = 0; i < spatial; i++) part = wf_move_axis(part, 1 + spatial + i, 1 + 2 * i);
    return wf_make_pad(part, y, starts, NULL);
}

static wf_node *spell_transposed(wf_node *x, wf_node *weight, const geometry *layout) {
    if (!(weight = with_channels_swapped(weight, layout->groups))) return NULL;
    wf_shape shape = {layout->rank, {x->shape.dims[0], weight->shape.dims[0]}}, uncropped = shape;
    wf_shape phased = {1, {0}};
    int64_t before[MOST_AXES] = {0}, after[MOST_AXES] = {0};
    bool strided = false, usual = wf_node_size(x) && wf_node_size(weight) &&
                                  !__builtin_mul_overflow(shape.dims[0], shape.dims[1], phased.dims);
    for (int axis = FIRST_SPATIAL; axis < layout->rank && usual; axis++) {
        int64_t stride = layout->stride[axis], length = wf_least(x->shape.dims[axis], INT32_MAX);
        int64_t end = (length - 1) * stride + layout->window[axis] - layout->after[axis];
        shape.dims[axis] = end - layout->before[axis];
        phased.dims[phased.rank++] = wf_div_up(end, stride);
        phased.dims[phased.rank++] = stride;
        uncropped.dims[axis] = wf_round_up(end, stride);
        before[axis] = -layout->before[axis];
        after[axis] = end - uncropped.dims[axis];
        strided |= stride > 1;
        usual = layout->dilation[axis] == 1 && shape.dims[axis] > 0 && length < INT32_MAX;
    }
    if (!strided || !usual) return spell_spread_out(x, weight, layout);

    wf_node *y = wf_make_full(x->graph, x->dtype, &phased, 0);
    for (uint32_t longer = 0; y && longer < 1u << (layout->rank - FIRST_SPATIAL); longer++)
        y = add_phases(y, x, weight, layout, &shape, longer);
    return wf_surround(wf_make_reshape(y, &uncropped), before, after, NULL, wf_whole(x, 0));
}

wf_node *wf_spell_with_correlations(const wf_job *job, wf_node *x, wf_node *weight,
                                    wf_correlation_test *suits, const void *context) {
    geometry layout = {job->rank, .suits = suits, context, .groups = job->groups, .stride = {1, 1}};
    for (int i = 0, axis = FIRST_SPATIAL; axis < job->rank; i++, axis++) {
        layout.window[axis] = weight->shape.dims[axis];
        layout.stride[axis] = job->stride[i];
        layout.dilation[axis] = job->dilation[i];
        layout.before[axis] = job->before[i];
        layout.after[axis] = (job->dims[WF_RESULT][axis] - 1) * layout.stride[axis] + reach(&layout, axis) +
                             1 - layout.before[axis] - job->dims[WF_IMAGE][axis];
    }
    return (job->kind == WF_JOB_CONVOLUTION ? spell : spell_transposed)(x, weight, &layout);
}

static wf_derivative derive_convolution, derive_transposed;

/* Differentiating the steps would store a gradient for every element of every window. */
static wf_node *convolve(wf_node *x, wf_node *weight, const geometry *layout, bool transposed) {
    if (!x || !weight) return NULL;
    const geometry *kept = wf_arena_copy(&x->graph->arena, layout, sizeof *layout);
    if (!kept) return wf_call_fail(x->graph);
    wf_node *y = offer((transposed ? spell_transposed : spell)(x, weight, layout),
                       transposed ? WF_JOB_IMAGE_GRADIENT : WF_JOB_CONVOLUTION, x, weight, layout);
    return wf_make_mark(y, transposed ? derive_transposed : derive_convolution, (intptr_t)kept, 2,
                        WF_NODES(x, weight));
}

static const geometry *geometry_of(const wf_node *mark) {
    return (const geometry *)mark->as.mark.tag; // NOLINT(performance-no-int-to-ptr)
}

static void derive_convolution(wf_node *y, wf_node *g, wf_node **gradients) {
    const geometry *layout = geometry_of(y);
    wf_node *x = y->operands[1], *weight = y->operands[2];
    /* The transpose's result stops where the last window does, less the padding. */
    geometry tight = *layout;
    for (int axis = FIRST_SPATIAL; axis < layout->rank; axis++)
        tight.after[axis] -=
            (x->shape.dims[axis] + layout->before[axis] + layout->after[axis] - 1 - reach(layout, axis)) %
            layout->stride[axis];
    if (wf_node_size(x)) gradients[0] = convolve(g, weight, &tight, true);
    gradients[1] = filter_gradient(x, weight, g, layout);
}

static void derive_transposed(wf_node *y, wf_node *g, wf_node **gradients) {
    wf_node *x = y->operands[1], *weight = y->operands[2];
    if (!wf_node_size(x)) return;
    gradients[0] = convolve(g, weight, geometry_of(y), false);
    gradients[1] = filter_gradient(g, weight, x, geometry_of(y));
}

/* The arguments that the two convolutions share. */
typedef struct convolution {
    wf_node *x, *weight, *bias;
    int32_t spatial;
    const int64_t *strides, *padding, *dilations;
    int64_t groups;
} convolution;

/* Checks them, and promotes x and the weights. */
static bool read_convolution(wf_graph *graph, convolution *job, geometry *layout, bool transposed) {
    if (!graph || !wf_check_optional(graph, job->bias)) return false;
    const int64_t *dims = job->weight->shape.dims, groups = job->groups;
    if (job->weight->shape.rank != job->x->shape.rank)
        return wf_refuse(graph, "the weights must have x's rank");
    if (!read_geometry(layout, job->x, job->spatial, dims + FIRST_SPATIAL, job->strides, job->padding,
                       job->dilations))
        return false;
    int64_t channels = job->x->shape.dims[1];
    if (groups < 1 || groups > INT32_MAX || channels % groups || dims[0] % groups)
        return wf_refuse(graph, "the channels do not make %" PRId64 " groups", groups);
    if (transposed ? dims[0] != channels : dims[1] != channels / groups)
        return wf_refuse(graph, "the weights are not for %" PRId64 " input channels", channels);
    layout->groups = groups;

    wf_dtype dtype = wf_settled_dtype(job->bias ? 3 : 2, WF_NODES(job->x, job->weight, job->bias));
    job->x = wf_cast(job->x, dtype);
    job->weight = wf_cast(job->weight, dtype);
    return wf_check_dtype(graph, dtype, WF_KINDS_NUMBER);
}

static wf_node *add_bias(wf_node *y, wf_node *bias) {
    if (!y || !bias) return y;
    if (!wf_shape_equal(&bias->shape, WF_SHAPE(y->shape.dims[1])))
        return wf_refuse(y->graph, "the bias must have the shape [%" PRId64 "]", y->shape.dims[1]);
    return wf_add(y, wf_spread(wf_cast(bias, y->dtype), &y->shape, ~2u));
}

wf_node *wf_conv(wf_node *x, wf_node *weight, wf_node *bias, int32_t spatial, const int64_t *strides,
                 const int64_t *padding, const int64_t *dilations, int64_t groups) {
    WF_CALL(x, weight);
    convolution job = {x, weight, bias, spatial, strides, padding, dilations, groups};
    geometry layout;
    return read_convolution(graph, &job, &layout, false)
               ? add_bias(convolve(job.x, job.weight, &layout, false), bias)
               : NULL;
}

wf_node *wf_conv_transpose(wf_node *x, wf_node *weight, wf_node *bias, int32_t spatial,
                           const int64_t *strides, const int64_t *padding, const int64_t *dilations,
                           int64_t groups, const int64_t *extra) {
    WF_CALL(x, weight);
    convolution job = {x, weight, bias, spatial, strides, padding, dilations, groups};
    geometry layout;
    if (!read_convolution(graph, &job, &layout, true)) return NULL;
    for (int i = 0; i < spatial; i++) {
        int64_t longer;
        if (!read_setting(graph, "extra length", &longer, extra, i, 0)) return NULL;
        layout.after[FIRST_SPATIAL + i] -= longer;
    }
    return add_bias(convolve(job.x, job.weight, &layout, true), bias);
}

wf_node *wf_conv2d(wf_node *x, wf_node *weight, wf_node *bias, int64_t stride, int64_t padding) {
    WF_CALL(x, weight);
    if (!graph || !wf_check_optional(graph, bias)) return NULL;
    return wf_conv(x, weight, bias, 2, (int64_t[]){stride, stride},
                   (int64_t[]){padding, padding, padding, padding}, NULL, 1);
}

static bool check_pool(const wf_node *x, const geometry *layout) {
    for (int axis = FIRST_SPATIAL; axis < layout->rank; axis++)
        if (layout->before[axis] > reach(layout, axis) || layout->after[axis] > reach(layout, axis))
            return wf_refuse(x->graph, "the padding must be shorter than the window");
    return wf_check_dtype(x->graph, x->dtype, WF_KINDS_NUMBER);
}

wf_node *wf_max_pool(wf_node *x, int32_t spatial, const int64_t *window, const int64_t *strides,
                     const int64_t *padding, const int64_t *dilations) {
    WF_CALL(x);
    geometry layout;
    if (!graph ||
        !read_geometry(&layout, x, spatial, window, strides ? strides : window, padding, dilations) ||
        !check_pool(x, &layout))
        return NULL;
    return wf_make_reduce(windows_of(wf_settle(x), &layout, -INFINITY), WF_OP_MAX, window_axes(&layout));
}

/* How many elements of each window lie inside x along one axis. */
static wf_node *count_inside(const wf_node *x, const wf_node *pooled, const geometry *layout, int axis) {
    wf_node *starts = wf_mul(wf_positions(x->graph, &pooled->shape, axis), wf_whole(x, layout->stride[axis]));
    starts = wf_sub(starts, wf_whole(x, layout->before[axis]));
    wf_node *ends =
        wf_minimum(wf_add(starts, wf_whole(x, layout->window[axis])), wf_whole(x, x->shape.dims[axis]));
    return wf_sub(ends, wf_maximum(starts, wf_whole(x, 0)));
}

wf_node *wf_avg_pool(wf_node *x, int32_t spatial, const int64_t *window, const int64_t *strides,
                     const int64_t *padding, bool count_padding) {
    WF_CALL(x);
    geometry layout;
    if (!graph || !read_geometry(&layout, x, spatial, window, strides ? strides : window, padding, NULL) ||
        !check_pool(x, &layout))
        return NULL;
    wf_node *sums = wf_total(windows_of(wf_widen(x), &layout, 0), window_axes(&layout)),
            *count = wf_whole(x, 1);
    for (int axis = FIRST_SPATIAL; sums && axis < layout.rank; axis++) {
        bool whole = count_padding || (!layout.before[axis] && !layout.after[axis]);
        count =
            wf_mul(count, whole ? wf_whole(x, layout.window[axis]) : count_inside(x, sums, &layout, axis));
    }
    return wf_narrow(wf_div(sums, count), x);
}

wf_node *wf_max_pool2d(wf_node *x, int64_t window) {
    WF_CALL(x);
    return graph ? wf_max_pool(x, 2, (int64_t[]){window, window}, NULL, NULL, NULL) : NULL;
}

wf_node *wf_avg_pool2d(wf_node *x, int64_t window) {
    WF_CALL(x);
    return graph ? wf_avg_pool(x, 2, (int64_t[]){window, window}, NULL, NULL, true) : NULL;
}
