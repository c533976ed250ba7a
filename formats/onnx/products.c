/* Matrix products. */
#include "formats/onnx/step.h"

static wf_node *matrix(wf_step *step, int32_t position, const char *transposed) {
    wf_node *x = wf_step_input(step, position);
    return wf_step_integer(step, transposed, 0) ? wf_transpose(x, -1, -2) : x;
}

static wf_node *scaled(const wf_step *step, wf_node *x, double factor) {
    return factor == 1 ? x : wf_mul(x, wf_step_number(step, factor));
}

static wf_node *gemm(wf_step *step) {
    wf_node *a = matrix(step, 0, "transA"), *c = wf_step_optional(step, 2);
    wf_node *y = scaled(step, wf_matmul(a, matrix(step, 1, "transB")), wf_step_real(step, "alpha", 1));
    double beta = wf_step_real(step, "beta", 1);
    if (c && beta != 0) y = wf_add(y, scaled(step, c, beta));
    return wf_cast(y, wf_node_dtype(a));
}

static wf_node *einsum(wf_step *step) {
    for (int32_t i = 1; i < step->input_count; i++) wf_step_input(step, i);
    wf_dtype dtype = wf_node_dtype(wf_step_input(step, 0));
    return wf_cast(wf_einsum(wf_step_text(step, "equation", ""), step->input_count, step->inputs), dtype);
}

const wf_onnx_mapping wf_onnx_products[] = {
    {"Einsum", .map = einsum},
    {"Gemm", .map = gemm},
    {"MatMul", .binary = wf_matmul},
    {0},
};
