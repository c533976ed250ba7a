#include "fusion/library.h"

#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "fusion/attention.h"
#include "fusion/correlation.h"
#include "fusion/matmul.h"
#include "graph/build.h"
#include "graph/offer.h"

enum { HALVES_IN_VECTOR = 8, FEWEST_CHANNELS = 32, DEEPEST_HEAD = 256, SHORTEST_SEQUENCE = 64 };

wf_anchor_policy wf_library_policy(const wf_node *anchor, const wf_target *target) {
    (void)anchor, (void)target;
    return (wf_anchor_policy){.rereads = {INFINITY, INFINITY, INFINITY}};
}

bool wf_library_reads(const wf_shape *shape, const int64_t *strides) {
    int last = shape->rank - 1;
    for (int axis = 0; axis < last; axis++)
        if (shape->dims[axis] > 1 && (strides[axis] < shape->dims[last] || strides[axis] % HALVES_IN_VECTOR))
            return false;
    return strides[last] == 1 || shape->dims[last] == 1;
}

static wf_node *readable(wf_node *x) { return wf_as_strided(x, wf_library_reads, (int64_t[WF_MAX_RANK]){0}); }

/* A view, in the shape of `like`, of a result that is stored with its axis 1 moved to `place`. */
static wf_node *call_library(const wf_job *job, const wf_node *like, int32_t place, int32_t count,
                             wf_node *const *operands) {
    for (int i = 0; i < count; i++)
        if (!operands[i]) return NULL;
    wf_node model = wf_model(WF_OP_LIBRARY, like->dtype, WF_SHAPE(wf_node_size(like)), count, operands);
    model.as.job = *job;
    wf_shape stored = like->shape;
    for (int axis = 1; axis <= place; axis++)
        stored.dims[axis] = like->shape.dims[axis == place ? 1 : axis + 1];
    return wf_move_axis(wf_make_reshape(wf_node_intern(like->graph, &model), &stored), place, 1);
}

/* Convolutions. */

/* The job with its sizes filled in. False unless they are a convolution's, and a library can count them. */
static bool measure_convolution(const wf_node *offer, wf_job *job) {
    *job = offer->as.job;
    job->rank = offer->shape.rank;
    for (int i = 0; i < 3; i++) {
        const wf_shape *shape = &offer->operands[i]->shape;
        if (wf_shape_count(shape) > INT32_MAX) return false;
        for (int axis = 0; axis < job->rank; axis++)
            job->dims[i ? wf_convolution_operand(job, i - 1) : job->kind][axis] = (int32_t)shape->dims[axis];
    }
    const int32_t *result = job->dims[WF_RESULT], *image = job->dims[WF_IMAGE],
                  *filters = job->dims[WF_FILTERS];
    bool agree = image[0] == result[0] && filters[0] == result[1] &&
                 (int64_t)filters[1] * job->groups == image[1] && filters[0] % job->groups == 0;
    for (int i = 0; i + 2 < job->rank; i++) {
        int64_t reach = (int64_t)(filters[2 + i] - 1) * job->dilation[i], after = wf_padding_after(job, i);
        agree &= job->stride[i] > 0 && job->dilation[i] > 0 && after >= 0 &&
                 wf_most(job->before[i], after) <= reach && reach < INT32_MAX;
    }
    return agree;
}

int64_t wf_padding_after(const wf_job *job, int i) {
    int64_t least = (int64_t)(job->dims[WF_RESULT][2 + i] - 1) * job->stride[i] +
                    (int64_t)(job->dims[WF_FILTERS][2 + i] - 1) * job->dilation[i] + 1 - job->before[i] -
                    job->dims[WF_IMAGE][2 + i];
    return wf_within(job->before[i], least, least + job->stride[i] - 1);
}

/* The library's gain is in its use of tensor cores: with f32's accuracy it is hardly faster, and in f64
 * slower. A window of one element is a plain product, and the generated kernels are better at few channels
 * and at short sums. The size is about 2^29.4 multiplications. */
static bool convolution_gains(const wf_job *job, wf_dtype dtype, const wf_target *target) {
    const int32_t *filters = job->dims[WF_FILTERS], *result = job->dims[WF_RESULT];
    int64_t channels = job->dims[WF_IMAGE][1];
    double window = 1,
           products = (double)result[0] * result[1] * (double)wf_most(filters[1], FEWEST_CHANNELS);
    for (int axis = 2; axis < job->rank; axis++) {
        window *= filters[axis];
        products *= (double)filters[axis] * result[axis];
    }
    bool thin_phases = job->kind == WF_JOB_IMAGE_GRADIENT && channels <= WF_THIN_ROWS && job->stride[0] > 1;
    bool wide = result[1] >= FEWEST_CHANNELS && (channels >= FEWEST_CHANNELS || thin_phases);
    bool short_sums = filters[1] == 1 && window < 25 && job->kind != WF_JOB_FILTER_GRADIENT;
    return (wf_is_half(dtype) || (dtype == WF_F32 && target->fast_math)) && window > 1 && wide &&
           !short_sums && products >= 6e5 * target->launch_ns;
}

/* Tensor cores want channels last. The moves are views, which fuse into the work on either side, and cancel
 * between one convolution and the next. */
static wf_node *take_convolution(const wf_node *offer, const wf_target *target) {
    wf_job job;
    if (!measure_convolution(offer, &job)) return offer->operands[0];

    if (!(target->library & WF_LIBRARY_CONVOLUTION) || !convolution_gains(&job, offer->dtype, target))
        return wf_take_correlations(offer, &job, target);
    int32_t place = job.rank - 1;
    wf_node *operands[2];
    for (int i = 0; i < 2; i++) {
        wf_node *x = offer->operands[1 + i];
        operands[i] = readable(wf_make_reshape(wf_move_axis(x, 1, place), WF_SHAPE(wf_node_size(x))));
    }
    return call_library(&job, offer, place, 2, operands);
}

/* Attention. */

/* Every query of these sees a key, and every key is seen. */
static bool is_plain(const wf_node *attention) {
    wf_node *const *x = attention->operands;
    const int64_t *keys = x[WF_KEYS]->shape.dims;
    return x[WF_MASK]->dtype == WF_BOOL && wf_is_literal(x[WF_MASK], 1) &&
           wf_is_literal(x[WF_LENGTHS], (double)keys[2]) &&
           (!attention->as.attention.causal ||
            (wf_is_literal(x[WF_OFFSETS], 0) && attention->shape.dims[2] == keys[2]));
}

/* The size is about 24 million scores. */
static bool attention_gains(const wf_node *attention, const wf_target *target) {
    const int64_t *dims = attention->shape.dims, *keys = attention->operands[WF_KEYS]->shape.dims;
    return target->library & WF_LIBRARY_ATTENTION && wf_is_half(attention->dtype) && is_plain(attention) &&
           dims[3] == keys[3] && dims[3] % HALVES_IN_VECTOR == 0 && dims[3] <= DEEPEST_HEAD &&
           attention->as.attention.scale > 0 && wf_least(dims[2], keys[2]) >= SHORTEST_SEQUENCE &&
           dims[0] * dims[1] * wf_most(dims[2], keys[2]) <= INT32_MAX / dims[3] &&
           (double)wf_node_size(attention->operands[WF_MASK]) >= 2e4 * target->launch_ns;
}

/* Where queries lie with their heads side by side, as a projection leaves them, so does the result. */
static wf_node *take_attention(const wf_node *attention) {
    wf_node *const *x = attention->operands;
    int64_t strides[WF_MAX_RANK] = {0};
    wf_node *operands[] = {wf_as_strided(x[WF_QUERIES], wf_library_reads, strides), readable(x[WF_KEYS]),
                           readable(x[WF_VALUES])};
    wf_job job = {WF_JOB_ATTENTION, .interleaved = strides[1] && strides[1] < strides[2],
                  .causal = attention->as.attention.causal, .scale = (float)attention->as.attention.scale};
    return call_library(&job, attention, 1 + job.interleaved, 3, operands);
}

typedef struct settlement {
    const wf_graph *source;
    const wf_target *target;
    wf_node **copies; /* by the id in the source, which a model keeps */
} settlement;

static wf_node *settle(wf_graph *graph, const wf_node *model, const void *context) {
    const settlement *self = context;
    if (model->op == WF_OP_OFFER) {
        if (wf_job_convolves(&model->as.job)) return take_convolution(model, self->target);
        const wf_node *attention = self->source->nodes.items[model->id]->operands[1];
        return wf_fuse_attention_gradient(model, self->copies[attention->id], self->target);
    }
    wf_node *copy = self->copies[model->id] = wf_node_intern(graph, model);
    return copy && copy->op == WF_OP_ATTENTION && attention_gains(copy, self->target) ? take_attention(copy)
                                                                                      : copy;
}

bool wf_has_offers(const wf_graph *graph, const wf_target *target) {
    WF_EACH (node, graph->nodes)
        if ((*node)->op == WF_OP_OFFER ||
            ((*node)->op == WF_OP_ATTENTION && target->library & WF_LIBRARY_ATTENTION))
            return true;
    return false;
}

wf_graph *wf_settle_offers(const wf_graph *graph, const wf_target *target) {
    settlement self = {graph, target, calloc((size_t)graph->nodes.count, sizeof(wf_node *))};
    if (!self.copies) return wf_fail_out_of_memory(), NULL;
    wf_graph *settled = wf_graph_rewrite(graph, settle, &self);
    free((void *)self.copies);
    return settled;
}
