/* The stated accuracy of the ops that are not correctly rounded. */
#include "tests/support/op_bounds.h"

#include <string.h>

/* For f32 and f64. Where 1 + erf or 1 + tanh cancels, the error is in units of the scale. */
static const struct {
    const char *name;
    double ulps, scale;
} bounds[] = {
    {"rsqrt", 2, 0}, {"exp", 4, 0},       {"exp2", 4, 0},    {"expm1", 4, 0}, {"log", 4, 0},
    {"log2", 4, 0},  {"log1p", 4, 0},     {"pow", 4, 0},     {"sin", 4, 0},   {"cos", 4, 0},
    {"tan", 4, 0},   {"asin", 4, 0},      {"acos", 4, 0},    {"atan", 4, 0},  {"atan2", 4, 0},
    {"sinh", 4, 0},  {"cosh", 4, 0},      {"tanh", 4, 0},    {"asinh", 4, 0}, {"acosh", 4, 0},
    {"atanh", 4, 0}, {"erf", 4, 0},       {"sigmoid", 8, 0}, {"silu", 8, 0},  {"softplus", 8, 0},
    {"gelu", 8, 1},  {"gelu_tanh", 8, 1},
};

tolerance op_bound(const char *name, wf_dtype dtype) {
    for (int i = 0; i < WF_COUNT(bounds) && wf_is_float(dtype); i++) {
        if (strcmp(bounds[i].name, name) != 0) continue;
        /* A half type rounds an f32 result, which can only tip it to its neighbour. */
        if (wf_is_half(dtype)) return (tolerance){.ulps = 1, .scale = bounds[i].scale * 0x1p-10};
        return (tolerance){.ulps = bounds[i].ulps, .scale = bounds[i].scale};
    }
    return EXACT;
}
