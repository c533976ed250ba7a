/* Window functions, and Fourier transforms as products with a table. A complex number is a last axis of 2. */
#include <math.h>

#include "formats/onnx/step.h"

/* The table has the square of the length. */
enum { LONGEST_TRANSFORM = 4096 };

static wf_node *cosine_window(wf_step *step, double level, double first, double second) {
    int64_t size = wf_step_bounded(step, "size", wf_step_setting(step, 0, "size", WF_REQUIRED), 0);
    double period = (double)(wf_step_integer(step, "periodic", 1) ? size : size - 1);
    double *values = WF_STEP_NEW(step, double, size);
    for (int64_t i = 0; i < size; i++) {
        double angle = 2 * M_PI * (double)i / period;
        values[i] = level - first * cos(angle) + second * cos(2 * angle);
    }
    return wf_step_real_vector(step, size, values, wf_step_dtype(step, "output_datatype", WF_F32));
}

static wf_node *hann(wf_step *step) { return cosine_window(step, 0.5, 0.5, 0); }
static wf_node *blackman(wf_step *step) { return cosine_window(step, 0.42, 0.5, 0.08); }

static wf_node *hamming(wf_step *step) {
    double alpha = wf_step_real(step, "alpha", step->opset < 29 ? 25.0 / 46 : 0.54);
    return cosine_window(step, alpha, wf_step_real(step, "beta", step->opset < 29 ? 21.0 / 46 : 0.46), 0);
}

/* Transforms x, which is [..., samples, 1 or 2], as a signal of `length` samples. The sums cancel, so they
 * are in f64. */
static wf_node *transform(wf_step *step, wf_node *x, int64_t length, bool inverse, bool one_sided) {
    if (length < 1 || length > LONGEST_TRANSFORM)
        wf_step_refuse(step, "a length outside 1 to %d is unsupported", LONGEST_TRANSFORM);
    x = wf_slice(x, -2, 0, length, 1);
    wf_dims dims = wf_step_shape(step, x, 2);
    int64_t samples = dims.at[dims.rank - 2], parts = dims.at[dims.rank - 1],
            bins = one_sided ? length / 2 + 1 : length;
    if (parts != 1 && parts != 2) wf_step_refuse(step, "the last axis must have length 1 or 2");

    int64_t shape[] = {samples * parts, bins * 2};
    double *table = WF_STEP_NEW(step, double, shape[0] * shape[1]), *entry = table,
           scale = inverse ? 1 / (double)length : 1;
    for (int64_t row = 0; row < shape[0]; row++)
        for (int64_t bin = 0; bin < bins; bin++) {
            double turns =
                (double)(row / parts * bin % length) / (double)length; // NOLINT(bugprone-integer-division)
            double angle = (inverse ? 2 : -2) * M_PI * turns + (row % parts ? M_PI_2 : 0);
            *entry++ = scale * cos(angle);
            *entry++ = scale * sin(angle);
        }
    wf_node *rows = WF_RESHAPE(wf_cast(x, WF_F64), wf_dims_product(&dims, 0, dims.rank - 2), shape[0]);
    wf_node *y = wf_matmul(
        rows, wf_constant(step->graph, WF_F64, 2, shape, table, (size_t)(entry - table) * sizeof *table));
    dims.at[dims.rank - 2] = bins;
    dims.at[dims.rank - 1] = 2;
    return wf_reshape(y, dims.rank, dims.at);
}

static wf_node *fourier(wf_step *step) {
    wf_node *x = wf_step_input(step, 0);
    int32_t axis =
        wf_step_axis(step, wf_step_setting(step, 2, "axis", step->opset < 20 ? 1 : -2), wf_node_rank(x));
    bool inverse = wf_step_integer(step, "inverse", 0), one_sided = wf_step_integer(step, "onesided", 0);
    if (inverse && one_sided) wf_step_refuse(step, "a one-sided inverse is unsupported");
    int64_t length = wf_step_setting(step, 1, "dft_length", wf_node_dim(x, axis));
    return wf_transpose(transform(step, wf_transpose(x, axis, -2), length, inverse, one_sided), axis, -2);
}

static wf_node *short_time_fourier(wf_step *step) {
    wf_node *x = wf_step_input(step, 0), *window = wf_step_optional(step, 2);
    if (wf_node_rank(x) == 2) x = wf_unsqueeze(x, 2);
    int64_t length = wf_step_setting(step, 3, "frame_length", window ? wf_node_size(window) : WF_REQUIRED);
    wf_node *frames =
        wf_windows(wf_cast(x, WF_F64), 1, length, wf_step_setting(step, 1, "frame_step", WF_REQUIRED), 1);
    if (window) frames = wf_mul(frames, window);
    return transform(step, wf_transpose(frames, 2, 3), length, false, wf_step_integer(step, "onesided", 1));
}

const wf_onnx_mapping wf_onnx_signals[] = {
    {"BlackmanWindow", .map = blackman, .fixed = WF_OPERAND(0)},
    {"DFT", .map = fourier, .flags = WF_MAP_WIDE, .fixed = WF_OPERAND(1) | WF_OPERAND(2)},
    {"HammingWindow", .map = hamming, .fixed = WF_OPERAND(0)},
    {"HannWindow", .map = hann, .fixed = WF_OPERAND(0)},
    {"STFT", .map = short_time_fourier, .flags = WF_MAP_WIDE, .fixed = WF_OPERAND(1) | WF_OPERAND(3)},
    {0},
};
