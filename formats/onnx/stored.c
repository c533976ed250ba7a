/* Element types, and the three ways in which a file stores a tensor: raw, as numbers, or in another file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/model.h"

/* By ONNX's code. */
static const struct {
    const char *name;
    wf_dtype dtype;
} types[] = {
    {"undefined", -1},      {"float", WF_F32},    {"uint8", WF_U8},       {"int8", WF_I8},
    {"uint16", WF_U16},     {"int16", WF_I16},    {"int32", WF_I32},      {"int64", WF_I64},
    {"string", -1},         {"bool", WF_BOOL},    {"float16", WF_F16},    {"double", WF_F64},
    {"uint32", WF_U32},     {"uint64", WF_U64},   {"complex64", -1},      {"complex128", -1},
    {"bfloat16", WF_BF16},  {"float8e4m3fn", -1}, {"float8e4m3fnuz", -1}, {"float8e5m2", -1},
    {"float8e5m2fnuz", -1}, {"uint4", -1},        {"int4", -1},           {"float4e2m1", -1},
    {"float8e8m0", -1},     {"uint2", -1},        {"int2", -1},           {"float6e2m3", -1},
    {"float6e3m2", -1},
};

static bool is_listed(int64_t code) { return (uint64_t)code < sizeof types / sizeof *types; }
wf_dtype wf_onnx_dtype(int64_t code) { return is_listed(code) ? types[code].dtype : -1; }
const char *wf_onnx_type_name(int64_t code) { return is_listed(code) ? types[code].name : "unknown"; }

#define REFUSE(format, ...)                                                                                  \
    WF_THROW(scope, WF_ERROR_FILE, "the tensor \"%s\" " format, wf_onnx_text(tensor->name), ##__VA_ARGS__)

static const char *external_setting(const WfProto__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (!strcmp(wf_onnx_text(tensor->external[i]->key), key)) return tensor->external[i]->value;
    return NULL;
}

static size_t external_number(wf_scope *scope, const WfProto__Tensor *tensor, const char *key, size_t usual) {
    const char *text = external_setting(tensor, key);
    if (!text) return usual;
    char *end;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < 0) REFUSE("has the %s \"%s\"", key, text);
    return (size_t)number;
}

/* Links are followed, since model hubs keep their downloads as links. */
static bool stays_in_folder(const char *path) {
    if (!*path || *path == '/') return false;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && !strncmp(part, "..", 2)) return false;
        part += length;
    }
    return true;
}

static const void *read_external(wf_scope *scope, const WfProto__Tensor *tensor, const char *folder,
                                 size_t bytes) {
    const char *location = wf_onnx_text(external_setting(tensor, "location"));
    if (!folder) REFUSE("is in the file \"%s\", so load the model from its path", location);
    if (!stays_in_folder(location)) REFUSE("is in \"%s\", which is outside the model's folder", location);
    size_t offset = external_number(scope, tensor, "offset", 0);
    if (external_number(scope, tensor, "length", bytes) != bytes) REFUSE("does not have %zu bytes", bytes);

    size_t room = strlen(folder) + strlen(location) + 2;
    char *path = WF_ALLOCATE(scope, char, room);
    snprintf(path, room, "%s/%s", folder, location);
    wf_mapping file;
    if (wf_mapping_open(&file, path)) REFUSE("cannot be read: %s", wf_last_error());
    bool fits = offset + bytes <= file.size;
    void *data = fits ? wf_scope_try_allocate(scope, bytes) : NULL;
    if (data && bytes) memcpy(data, file.bytes + offset, bytes);
    wf_mapping_close(&file);
    if (!fits) REFUSE("is in %s, which is cut short", path);
    if (!data) wf_scope_throw(scope, WF_ERROR_MEMORY);
    return data;
}

/* A narrow type has one wider number for each element. The host is little-endian, as raw data is. */
static const void *read_numbers(wf_scope *scope, const WfProto__Tensor *tensor, wf_dtype dtype,
                                size_t count) {
    struct list {
        const void *numbers;
        size_t count, size;
    } list = {tensor->words, tensor->n_words, 4};
    if (dtype == WF_F32) list = (struct list){tensor->floats, tensor->n_floats, 4};
    if (dtype == WF_F64) list = (struct list){tensor->doubles, tensor->n_doubles, 8};
    if (dtype == WF_I64) list = (struct list){tensor->integers, tensor->n_integers, 8};
    if (dtype == WF_U32 || dtype == WF_U64) list = (struct list){tensor->naturals, tensor->n_naturals, 8};
    if (list.count != count) REFUSE("has %zu elements, not %zu", list.count, count);

    size_t size = (size_t)wf_dtype_size(dtype);
    if (size == list.size && count) return list.numbers;
    char *data = wf_scope_allocate(scope, count, size);
    for (size_t i = 0; i < count; i++)
        memcpy(data + i * size, (const char *)list.numbers + i * list.size, size);
    return data;
}

wf_onnx_array wf_onnx_decode(wf_scope *scope, const WfProto__Tensor *tensor, const char *folder) {
    wf_onnx_array array = {.dtype = wf_onnx_dtype(tensor->type), .rank = (int32_t)tensor->n_dims};
    if (array.dtype < 0) REFUSE("has the unsupported type %s", wf_onnx_type_name(tensor->type));
    if (tensor->n_dims > WF_MAX_RANK) REFUSE("has more than %d axes", WF_MAX_RANK);
    for (int axis = 0; axis < array.rank; axis++) array.dims[axis] = tensor->dims[axis];
    int64_t size = wf_dtype_size(array.dtype), bytes = wf_packed_bytes(array.dtype, array.rank, array.dims);
    if (bytes < 0) REFUSE("has an impossible shape");
    array.bytes = (size_t)bytes;

    if (tensor->location == 1)
        array.data = read_external(scope, tensor, folder, array.bytes);
    else if (!tensor->raw.len)
        array.data = read_numbers(scope, tensor, array.dtype, (size_t)(bytes / size));
    else if (tensor->raw.len == array.bytes)
        array.data = tensor->raw.data;
    else
        REFUSE("has %zu bytes, not %zu", tensor->raw.len, array.bytes);
    return array;
}
