/* Tensors in files: NumPy's .npy, safetensors, and checkpoints of plans. These are in libweft_formats.
 *
 * A file that cannot be used fails with WF_ERROR_FILE, and a message that names it and the cause. A save
 * waits for the tensors' queues, and is atomic: after a crash or a failure the old file is whole. */
#ifndef WEFT_FORMATS_H
#define WEFT_FORMATS_H

#include <weft/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A new row-major tensor on the device's default queue, whatever the file's order of axes and of bytes. */
WF_API wf_tensor *wf_npy_load(const char *path, wf_device *device);

/* NumPy has no bf16, so that is saved as f32, exactly. */
WF_API wf_status wf_npy_save(const char *path, const wf_tensor *tensor);

/* A safetensors file, mapped into memory and checked. Any number of threads may read it at once. */
typedef struct wf_safetensors wf_safetensors;

WF_API wf_safetensors *wf_safetensors_open(const char *path);
WF_API void wf_safetensors_close(wf_safetensors *file);

/* Tensors are numbered in the order of their data. Queries fail with -1 or NULL, and what they return is
 * valid until the file is closed. A tensor whose type or rank weft lacks is listed, and fails the rest. */
WF_API int32_t wf_safetensors_count(const wf_safetensors *file);
WF_API int32_t wf_safetensors_index(const wf_safetensors *file, const char *name);
WF_API const char *wf_safetensors_name(const wf_safetensors *file, int32_t index);
WF_API wf_dtype wf_safetensors_dtype(const wf_safetensors *file, int32_t index);
WF_API int32_t wf_safetensors_rank(const wf_safetensors *file, int32_t index);
WF_API const int64_t *wf_safetensors_shape(const wf_safetensors *file, int32_t index);

WF_API int32_t wf_safetensors_metadata_count(const wf_safetensors *file);
WF_API const char *wf_safetensors_metadata_key(const wf_safetensors *file, int32_t index);
WF_API const char *wf_safetensors_metadata(const wf_safetensors *file, const char *key);

/* A copy, as a new row-major tensor on the device's default queue. */
WF_API wf_tensor *wf_safetensors_load(const wf_safetensors *file, const char *name, wf_device *device);

/* Copies into a tensor of the same type and shape. */
WF_API wf_status wf_safetensors_read(const wf_safetensors *file, const char *name, wf_tensor *destination);

/* A read-only tensor on the "cpu" device whose memory is the file's own, read as it is used; or a copy, if
 * the file does not align it to its type. It outlives closing. Meanwhile the file may be replaced, as the
 * saves here do, but must not be written over. */
WF_API wf_tensor *wf_safetensors_map(const wf_safetensors *file, const char *name);

/* Names, keys and values are UTF-8. With no metadata, `keys` and `values` may be NULL. */
WF_API wf_status wf_safetensors_save(const char *path, int32_t count, const char *const *names,
                                     wf_tensor *const *tensors, int32_t metadata_count,
                                     const char *const *keys, const char *const *values);

/* Saves the plan's state, which is every input that it assigns to, as a safetensors file. */
WF_API wf_status wf_checkpoint_save(const char *path, wf_plan *plan);

/* Fills each of the plan's inputs that the file names, which must include all its state. If a name is
 * missing, or a type or shape differs, nothing is changed. */
WF_API wf_status wf_checkpoint_load(const char *path, wf_plan *plan);

#ifdef __cplusplus
}
#endif
#endif
