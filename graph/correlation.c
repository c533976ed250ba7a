#include "graph/correlation.h"

#include "graph/build.h"

enum { FIRST_SPATIAL = 2 };

wf_correlation wf_measure_correlation(const wf_node *image, const wf_node *filters, int64_t groups,
                                      const int64_t *stride, const int64_t *dilation) {
    const int64_t *dims = image->shape.dims;
    wf_correlation work = {
        {4, {dims[0] * groups, filters->shape.dims[0] / groups, 1, 1}}, dims[1] / groups, .down = {1, 1, 1}};
    for (int i = 0, axis = FIRST_SPATIAL; axis < image->shape.rank; i++, axis++) {
        bool last = axis == image->shape.rank - 1;
        wf_sliding *sliding = last ? &work.across : &work.down;
        *sliding = (wf_sliding){filters->shape.dims[axis], stride[i], dilation[i]};
        work.result.dims[FIRST_SPATIAL + last] += (dims[axis] - 1 - wf_reach_of(sliding)) / stride[i];
    }
    return work;
}

wf_node *wf_make_correlation(const wf_correlation *work, wf_node *image, wf_node *filters) {
    wf_shape shape = image->shape;
    const int64_t *dims = work->result.dims, outputs = filters->shape.dims[0],
                  terms = wf_shape_extent(&filters->shape, ~1u), last = shape.rank - 1;

    int64_t before[WF_MAX_RANK] = {0}, after[WF_MAX_RANK] = {0};
    int64_t columns = (dims[3] + wf_reach_of(&work->across) / work->across.stride) * work->across.stride;
    after[last] = columns - shape.dims[last];
    image = wf_make_reshape(
        wf_surround(image, before, after, NULL, wf_whole(image, 0)),
        WF_SHAPE(dims[0], work->channels, last > FIRST_SPATIAL ? shape.dims[last - 1] : 1, columns));
    filters = wf_spread(wf_make_reshape(filters, WF_SHAPE(outputs, terms)),
                        WF_SHAPE(shape.dims[0], outputs, terms), 1);
    filters = wf_make_reshape(filters, WF_SHAPE(dims[0], dims[1], terms));
    if (!image || !filters) return NULL;

    wf_node model = wf_model(WF_OP_CORRELATE, image->dtype, &work->result, 2, WF_NODES(filters, image));
    model.as.correlate.down = work->down;
    model.as.correlate.across = work->across;
    shape.dims[last - 1] = dims[2];
    shape.dims[last] = dims[3];
    shape.dims[1] = outputs;
    return wf_make_reshape(wf_node_intern(image->graph, &model), &shape);
}
