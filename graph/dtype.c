/* The table of element types, and the type in which two of them meet. */
#include <weft/ops.h>

#include "graph/stored.h"

typedef struct dtype_info {
    const char *name;
    int32_t size;
    wf_kind kind;
} dtype_info;

static const dtype_info dtypes[WF_DTYPE_COUNT] = {
    [WF_BOOL] = {"bool", 1, WF_KIND_BOOL},   [WF_I8] = {"i8", 1, WF_KIND_SIGNED},
    [WF_I16] = {"i16", 2, WF_KIND_SIGNED},   [WF_I32] = {"i32", 4, WF_KIND_SIGNED},
    [WF_I64] = {"i64", 8, WF_KIND_SIGNED},   [WF_U8] = {"u8", 1, WF_KIND_UNSIGNED},
    [WF_U16] = {"u16", 2, WF_KIND_UNSIGNED}, [WF_U32] = {"u32", 4, WF_KIND_UNSIGNED},
    [WF_U64] = {"u64", 8, WF_KIND_UNSIGNED}, [WF_F16] = {"f16", 2, WF_KIND_FLOAT},
    [WF_BF16] = {"bf16", 2, WF_KIND_FLOAT},  [WF_F32] = {"f32", 4, WF_KIND_FLOAT},
    [WF_F64] = {"f64", 8, WF_KIND_FLOAT},
};

static dtype_info look_up(wf_dtype dtype) {
    if (dtype >= 0 && dtype < WF_DTYPE_COUNT) return dtypes[dtype];
    const wf_stored_type *stored = wf_stored_type_of(dtype);
    if (stored) return (dtype_info){stored->name, stored->size, 0};
    wf_fail(WF_ERROR_ARGUMENT, "%d is not an element type", dtype);
    return (dtype_info){0};
}

int32_t wf_dtype_size(wf_dtype dtype) { return look_up(dtype).size; }
const char *wf_dtype_name(wf_dtype dtype) { return look_up(dtype).name; }

int32_t wf_dtype_alignment(wf_dtype dtype) {
    const wf_stored_type *stored = wf_stored_type_of(dtype);
    return stored ? stored->alignment : look_up(dtype).size;
}

wf_kind wf_dtype_kind(wf_dtype dtype) {
    if (dtype >= 0 && dtype < WF_DTYPE_COUNT) return dtypes[dtype].kind;
    const char *name = wf_dtype_name(dtype);
    if (name) wf_fail(WF_ERROR_ARGUMENT, "%s is a storage type, and has no kind", name);
    return 0;
}

wf_dtype wf_promote_types(wf_dtype a, wf_dtype b) {
    if (!wf_dtype_kind(a) || !wf_dtype_kind(b)) return -1;
    /* Types are numbered by kind, then by size. */
    wf_dtype low = a < b ? a : b, high = a < b ? b : a;
    if (low == WF_F16 && high == WF_BF16) return WF_F32;
    if (dtypes[low].kind != WF_KIND_SIGNED || dtypes[high].kind != WF_KIND_UNSIGNED) return high;
    if (dtypes[low].size > dtypes[high].size) return low;
    return high == WF_U64 ? WF_F64 : WF_I16 + (high - WF_U8);
}
