/* Seeded test data, and the comparison of one element with another. */
#include "tests/support/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The smallest normal number is 2^lowest, and the largest is just below 2^highest. */
static const struct float_format {
    int precision, lowest, highest;
} formats[WF_DTYPE_COUNT] = {
    [WF_F16] = {11, -14, 16},
    [WF_BF16] = {8, -126, 128},
    [WF_F32] = {24, -126, 128},
    [WF_F64] = {53, -1022, 1024},
};

uint64_t random_bits(random_state *state) {
    *state += 1;
    return wf_hash(state, sizeof *state, 0);
}

int64_t random_between(random_state *state, int64_t low, int64_t high) {
    return low + (int64_t)(random_bits(state) % (uint64_t)(high - low + 1));
}

void store_number(double number, wf_dtype dtype, void *bytes) {
    wf_element_store(dtype, wf_element_cast((wf_element){.real = number}, WF_F64, dtype), bytes);
}

double load_number(wf_dtype dtype, const void *bytes) {
    return wf_element_cast(wf_element_load(dtype, bytes), dtype, WF_F64).real;
}

static double special_magnitude(random_state *state, wf_dtype dtype) {
    struct float_format format = formats[dtype];
    double epsilon = ldexp(1, 1 - format.precision), normal = ldexp(1, format.lowest);
    double largest = ldexp(2 - epsilon, format.highest - 1);
    const double of_the_type[] = {0, INFINITY, NAN, 1, 1 + epsilon, normal, normal * epsilon, largest};
    /* Ties, and where exp and casts overflow. */
    const double others[] = {0.5, 1.5, 2.5,   2,      20,     89,     104,   128,
                             256, 710, 65520, 0x1p31, 0x1p32, 0x1p63, 0x1p64};
    return one_in(state, 3) ? PICK(state, others) : PICK(state, of_the_type);
}

static void store_special(random_state *state, wf_dtype dtype, void *bytes) {
    int size = wf_dtype_size(dtype);
    uint64_t bits = random_bits(state), width = 8 * (uint64_t)size, top = UINT64_C(1) << (width - 1);
    if (one_in(state, 4)) {
        memcpy(bytes, &bits, size);
    } else if (wf_is_float(dtype)) {
        store_number((bits & 1 ? -1 : 1) * special_magnitude(state, dtype), dtype, bytes);
    } else {
        const uint64_t patterns[] = {0, 1, UINT64_MAX, top, top - 1, top + 1, width - 1, width, width + 1};
        memcpy(bytes, &PICK(state, patterns), size);
    }
}

void store_random(random_state *state, values kind, wf_dtype dtype, void *bytes) {
    if (kind.special_in && one_in(state, kind.special_in))
        store_special(state, dtype, bytes);
    else if (dtype == WF_BOOL)
        store_number(one_in(state, 2), dtype, bytes);
    else if (kind.whole || !wf_is_float(dtype))
        store_number((double)random_between(state, (int64_t)kind.low, (int64_t)kind.high), dtype, bytes);
    else
        store_number(kind.low + (kind.high - kind.low) * ldexp((double)random_bits(state), -64), dtype,
                     bytes);
}

static double unit_in_last_place(wf_dtype dtype, double magnitude) {
    struct float_format format = formats[dtype];
    return ldexp(1, ilogb(fmax(magnitude, ldexp(1, format.lowest))) + 1 - format.precision);
}

bool elements_agree(wf_dtype dtype, const void *actual, const void *right, tolerance allowed) {
    wf_element got = wf_element_load(dtype, actual), want = wf_element_load(dtype, right);
    if (got.natural == want.natural || isinf(allowed.ulps)) return true;
    if (!wf_is_float(dtype)) return false;
    if (isnan(got.real) || isnan(want.real)) return isnan(got.real) && isnan(want.real);
    if (allowed.ulps == 0 || isinf(got.real) || isinf(want.real)) return false;
    double unit = unit_in_last_place(dtype, fmax(fabs(want.real), allowed.scale));
    return fabs(got.real - want.real) <= allowed.ulps * unit;
}

element_text show_element(wf_dtype dtype, const void *bytes) {
    element_text text;
    wf_element element = wf_element_load(dtype, bytes);
    if (wf_is_float(dtype))
        snprintf(text.chars, sizeof text.chars, "%.*g", dtype == WF_F64 ? 17 : 9, element.real);
    else if (wf_dtype_kind(dtype) == WF_KIND_SIGNED)
        snprintf(text.chars, sizeof text.chars, "%" PRId64, element.integer);
    else
        snprintf(text.chars, sizeof text.chars, "%" PRIu64, element.natural);
    return text;
}
