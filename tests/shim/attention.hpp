/* Host versions of what kernels/device/attention.cuh and attention_tile.cuh ask of a GPU. It follows
 * cuda.hpp. */

static inline unsigned short narrow_f16(float value);
static inline float round_bf16(float value);
static inline unsigned short narrow_bf16(float value);

SHIM_BUILT_IN float power_of_two(float x) { return x < -126 ? 0 : exp2f(x); }
SHIM_BUILT_IN float reciprocal(float x) { return 1 / x; }

SHIM_BUILT_IN unsigned pair_of_f16(float low, float high) {
    return narrow_f16(low) | (unsigned)narrow_f16(high) << 16;
}

SHIM_BUILT_IN unsigned pair_of_bf16(float low, float high) {
    return narrow_bf16(round_bf16(low)) | (unsigned)narrow_bf16(round_bf16(high)) << 16;
}

SHIM_BUILT_IN unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (unsigned)(bytes >> 8 * (choices >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

SHIM_BUILT_IN void start_copy(void *to, const void *from, bool real) {
    if (((unsigned long)to | (unsigned long)from) % 16) shim_undefined("a misaligned copy", 0);
    if (real) shim_access(from, 16, false);
    shim_access(to, 16, true);
    for (int i = 0; i < 16; i++) ((char *)to)[i] = real ? ((const char *)from)[i] : 0;
}

SHIM_BUILT_IN void await_copies() {}
SHIM_BUILT_IN void keep_order() {}

#line 1
