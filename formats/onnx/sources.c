/* Operators that make a tensor from shapes and settings alone. */
#include <math.h>

#include "formats/onnx/step.h"

/* One that holds a tensor was stored when the model was read. */
static wf_node *constant(wf_step *step) {
    if (wf_step_attribute(step, "value_float"))
        return wf_full(step->graph, WF_F32, 0, NULL, wf_step_real(step, "value_float", 0));
    if (wf_step_attribute(step, "value_int"))
        return wf_cast(wf_step_whole(step, wf_step_integer(step, "value_int", 0)), WF_I64);
    wf_real_list reals = wf_step_reals(step, WF_NONE, "value_floats");
    if (reals.at) return wf_step_real_vector(step, reals.count, reals.at, WF_F32);
    wf_integer_list integers = wf_step_integers(step, WF_NONE, "value_ints");
    return integers.at ? wf_step_integer_vector(step, integers.count, integers.at) : NULL;
}

static wf_node *constant_of_shape(wf_step *step) {
    const WfProto__Attribute *value = wf_step_attribute(step, "value");
    wf_node *fill = wf_full(step->graph, WF_F32, 0, NULL, 0);
    if (value && value->tensor) {
        wf_onnx_array array = wf_onnx_decode(&step->importer->scope, value->tensor, NULL);
        fill = wf_constant(step->graph, array.dtype, 0, NULL, array.data, array.bytes);
    }
    wf_integer_list shape = wf_step_integers(step, 0, NULL);
    return wf_broadcast(fill, shape.count, shape.at);
}

static wf_node *shape(wf_step *step) {
    wf_dims dims = wf_step_shape(step, wf_step_input(step, 0), 0);
    return wf_slice(wf_step_integer_vector(step, dims.rank, dims.at), 0, wf_step_integer(step, "start", 0),
                    wf_step_integer(step, "end", INT64_MAX), 1);
}

static wf_node *size(wf_step *step) {
    return wf_cast(wf_step_whole(step, wf_node_size(wf_step_input(step, 0))), WF_I64);
}

static wf_node *range(wf_step *step) {
    wf_node *start = wf_step_input(step, 0), *delta = wf_step_input(step, 2);
    wf_step_attribute(step, "stash_type");
    if (!wf_node_is_float(start))
        return wf_arange(step->graph, wf_node_dtype(start), wf_step_setting(step, 0, "start", WF_REQUIRED),
                         wf_step_setting(step, 1, "limit", WF_REQUIRED),
                         wf_step_setting(step, 2, "delta", WF_REQUIRED));
    double bounds[3];
    for (int32_t i = 0; i < 3; i++) {
        wf_real_list list = wf_step_reals(step, i, NULL);
        if (list.count != 1) wf_step_refuse(step, "operand %d must be one number", i);
        bounds[i] = list.at[0];
    }
    /* The difference rounds to the type, as in other runtimes: from 0.1f to 0.4f by 0.1f has three elements.
     */
    double span = wf_node_dtype(start) == WF_F32 ? (float)(bounds[1] - bounds[0]) : bounds[1] - bounds[0];
    double count = ceil(span / bounds[2]);
    if (!(count < 0x1p62)) wf_step_refuse(step, "the range has no end");
    wf_node *steps = wf_arange(step->graph, wf_node_dtype(start), 0, (int64_t)fmax(count, 0), 1);
    return wf_add(wf_mul(steps, wf_step_fold(step, delta)), wf_step_fold(step, start));
}

static wf_node *eye_like(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    wf_dims dims = wf_step_shape(step, x, 2);
    wf_node *diagonal =
        wf_sub(wf_step_positions(step, dims.at[1], 1, 2), wf_step_positions(step, dims.at[0], 0, 2));
    return wf_cast(wf_eq(diagonal, wf_step_whole(step, wf_step_integer(step, "k", 0))),
                   wf_step_dtype(step, "dtype", wf_node_dtype(x)));
}

const wf_onnx_mapping wf_onnx_sources[] = {
    {"Constant", .map = constant},
    {"ConstantOfShape", .map = constant_of_shape, .fixed = WF_OPERAND(0)},
    {"EyeLike", .map = eye_like, .unread = WF_OPERAND(0)},
    {"Range", .map = range, .flags = WF_MAP_WIDE, .fixed = WF_OPERAND(0) | WF_OPERAND(1) | WF_OPERAND(2)},
    {"Shape", .map = shape, .unread = WF_OPERAND(0)},
    {"Size", .map = size, .unread = WF_OPERAND(0)},
    {0},
};
