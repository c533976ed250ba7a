#include "graph/correlation.h"

#include "base/integer.h"
#include "graph/build.h"

enum {
    FIRST_SPATIAL = 2,
    LONGEST_SUM = 1024,
    NARROWEST = 4,          /* result; vectors lie along its rows */
    LONGEST_REACH = 64,     /* along a row */
    SMALLEST_PATCH = 16384, /* the most elements that one vector's windows may need */
};

/* A signal is an image of one row. `axis` is 0 for down and 1 for across. */
static wf_sliding sliding_along(const wf_correlation *work, int axis, int64_t *places) {
    int i = axis + work->image->shape.rank - FIRST_SPATIAL - 2;
    *places = 1;
    if (i < 0) return (wf_sliding){1, 1, 1};
    wf_sliding sliding = {work->filters->shape.dims[FIRST_SPATIAL + i], work->stride[i], work->dilation[i]};
    *places += (work->image->shape.dims[FIRST_SPATIAL + i] - 1 - wf_reach_of(&sliding)) / sliding.stride;
    return sliding;
}

bool wf_suits_correlation(const wf_correlation *work) {
    const wf_shape *filters = &work->filters->shape;
    int64_t height, width, terms = wf_shape_extent(filters, ~1u);
    wf_sliding down = sliding_along(work, 0, &height), across = sliding_along(work, 1, &width);
    return filters->rank <= FIRST_SPATIAL + 2 && filters->dims[0] / work->groups <= WF_MOST_CORRELATED &&
           terms > filters->dims[1] && terms <= LONGEST_SUM && width >= NARROWEST && across.stride <= 2 &&
           wf_reach_of(&across) <= LONGEST_REACH &&
           filters->dims[1] * (wf_reach_of(&down) + 1) * (32 * across.stride + wf_reach_of(&across)) <=
               SMALLEST_PATCH;
}

wf_node *wf_make_correlation(const wf_correlation *work) {
    wf_shape shape = work->image->shape;
    int64_t height, width, samples = shape.dims[0], groups = work->groups,
                           outputs = work->filters->shape.dims[0];
    int64_t terms = wf_shape_extent(&work->filters->shape, ~1u), last = shape.rank - 1;
    wf_sliding down = sliding_along(work, 0, &height), across = sliding_along(work, 1, &width);

    int64_t before[WF_MAX_RANK] = {0}, after[WF_MAX_RANK] = {0};
    int64_t columns = (width + wf_reach_of(&across) / across.stride) * across.stride;
    after[last] = columns - shape.dims[last];
    wf_node *image = wf_make_reshape(wf_surround(work->image, before, after, NULL, wf_whole(work->image, 0)),
                                     WF_SHAPE(samples * groups, shape.dims[1] / groups,
                                              last > FIRST_SPATIAL ? shape.dims[last - 1] : 1, columns));
    wf_node *filters = wf_spread(wf_make_reshape(work->filters, WF_SHAPE(outputs, terms)),
                                 WF_SHAPE(samples, outputs, terms), 1);
    filters = wf_make_reshape(filters, WF_SHAPE(samples * groups, outputs / groups, terms));
    if (!image || !filters) return NULL;

    wf_node model =
        wf_model(WF_OP_CORRELATE, image->dtype, WF_SHAPE(samples * groups, outputs / groups, height, width),
                 2, WF_NODES(filters, image));
    model.as.correlate.down = down;
    model.as.correlate.across = across;
    shape.dims[last - 1] = height;
    shape.dims[last] = width;
    shape.dims[1] = outputs;
    return wf_make_reshape(wf_node_intern(image->graph, &model), &shape);
}
