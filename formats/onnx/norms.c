/* Normalisation layers. */
#include "formats/onnx/step.h"

static double epsilon_of(wf_step *step) {
    wf_step_attribute(step, "stash_type"); /* statistics are always in at least f32 */
    return wf_step_real(step, "epsilon", 1e-5f);
}

static wf_node *moved_towards(wf_step *step, int32_t position, wf_node *current, double momentum) {
    wf_node *running = wf_step_input(step, position);
    wf_node *next = wf_add(wf_mul(running, wf_step_number(step, momentum)),
                           wf_mul(current, wf_step_number(step, 1 - momentum)));
    return wf_cast(next, wf_node_dtype(running));
}

static wf_node *batch_norm(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *mean = wf_step_input(step, 3), *variance = wf_step_input(step, 4);
    double momentum = wf_step_real(step, "momentum", 0.9f);
    if (wf_step_integer(step, "spatial", 1) != 1)
        wf_step_refuse(step, "statistics for each place are unsupported");
    if (wf_step_integer(step, "training_mode", 0)) {
        static const int32_t others[] = {0, 2, 3, 4, 5, 6, 7};
        int32_t count = wf_step_shape(step, x, 2).rank - 1;
        mean = wf_mean(wf_step_widen(x), count, others, false);
        variance = wf_var(wf_step_widen(x), count, others, false, 0);
        wf_step_output(step, 1, moved_towards(step, 3, mean, momentum));
        wf_step_output(step, 2, moved_towards(step, 4, variance, momentum));
    }
    return wf_batch_norm(x, wf_step_input(step, 1), wf_step_input(step, 2), mean, variance, epsilon_of(step));
}

static wf_node *instance_norm(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    return wf_group_norm(x, wf_step_input(step, 1), wf_step_input(step, 2), wf_step_shape(step, x, 2).at[1],
                         epsilon_of(step));
}

/* Before opset 21 a parameter has one value for each group. */
static wf_node *for_each_channel(wf_step *step, int32_t position, int64_t groups) {
    wf_node *parameter = wf_step_input(step, position);
    int64_t channels = wf_step_shape(step, wf_step_input(step, 0), 2).at[1];
    if (wf_node_size(parameter) == channels) return parameter;
    return WF_RESHAPE(wf_broadcast(wf_unsqueeze(parameter, 1), 2, (int64_t[]){groups, channels / groups}),
                      -1);
}

static wf_node *group_norm(wf_step *step) {
    int64_t groups = wf_step_count(step, "num_groups", WF_REQUIRED, 1);
    return wf_group_norm(wf_step_input(step, 0), for_each_channel(step, 1, groups),
                         for_each_channel(step, 2, groups), groups, epsilon_of(step));
}

static int32_t first_axis(wf_step *step) {
    return wf_step_axis(step, wf_step_integer(step, "axis", -1), wf_node_rank(wf_step_input(step, 0)));
}

static wf_node *layer_norm(wf_step *step) {
    static const int32_t axes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    wf_node *x = wf_step_input(step, 0);
    int32_t axis = first_axis(step), count = wf_node_rank(x) - axis;
    double epsilon = epsilon_of(step);
    if (step->output_count > 1) {
        wf_dtype dtype = wf_step_dtype(step, "stash_type", WF_F32);
        wf_node *variance = wf_var(wf_step_widen(x), count, axes + axis, true, 0);
        wf_step_output(step, 1, wf_cast(wf_mean(wf_step_widen(x), count, axes + axis, true), dtype));
        wf_step_output(step, 2, wf_cast(wf_rsqrt(wf_add(variance, wf_step_number(step, epsilon))), dtype));
    }
    return wf_layer_norm(x, wf_step_input(step, 1), wf_step_optional(step, 2), axis, epsilon);
}

static wf_node *rms_norm(wf_step *step) {
    wf_node *weight = wf_step_input(step, 1);
    wf_dtype dtype = wf_node_dtype(weight);
    wf_node *x = wf_step_input(step, 0);
    return wf_cast(wf_rms_norm(wf_cast(x, wf_promote_types(wf_node_dtype(x), dtype)), weight,
                               first_axis(step), epsilon_of(step)),
                   dtype);
}

static wf_node *unit_norm(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *zero = wf_step_whole(step, 0);
    wf_node *norm =
        wf_norm(x, 1, (int32_t[]){first_axis(step)}, true, (double)wf_step_count(step, "p", 2, 1));
    return wf_where(wf_eq(norm, zero), zero, wf_div(x, norm));
}

static wf_node *standardize(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t given[WF_MAX_RANK] = {0, 2, 3}, count = wf_step_axes(step, WF_NONE, wf_node_rank(x), given);
    const int32_t *axes = count ? given : NULL;
    if (count == WF_NONE) count = 3;
    wf_node *spread =
        wf_add(wf_std(x, count, axes, true, 0), wf_step_number(step, wf_step_real(step, "epsilon", 1e-9)));
    return wf_div(wf_sub(x, wf_mean(x, count, axes, true)), spread);
}

static wf_node *local_response(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int64_t size = wf_step_count(step, "size", WF_REQUIRED, 1);
    int64_t before[WF_MAX_RANK] = {0, (size - 1) / 2}, after[WF_MAX_RANK] = {0, size / 2};
    wf_node *near = wf_windows(wf_pad(wf_square(x), wf_node_rank(x), before, after, NULL), 1, size, 1, 1);
    wf_node *energy = wf_mul(wf_mean(near, 1, (int32_t[]){-1}, false),
                             wf_step_number(step, wf_step_real(step, "alpha", 1e-4f)));
    energy = wf_add(energy, wf_step_number(step, wf_step_real(step, "bias", 1)));
    return wf_div(x, wf_pow(energy, wf_step_number(step, wf_step_real(step, "beta", 0.75))));
}

const wf_onnx_mapping wf_onnx_norms[] = {
    {"BatchNormalization", .map = batch_norm, .since = 7},
    {"GroupNormalization", .map = group_norm},
    {"InstanceNormalization", .map = instance_norm},
    {"LRN", .map = local_response, .flags = WF_MAP_WIDE},
    {"LayerNormalization", .map = layer_norm},
    {"LpNormalization", .map = unit_norm, .flags = WF_MAP_WIDE},
    {"MeanVarianceNormalization", .map = standardize, .flags = WF_MAP_WIDE},
    {"RMSNormalization", .map = rms_norm},
    {0},
};
