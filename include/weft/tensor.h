/* Tensors: typed, strided views of memory that a device can reach.
 *
 * A tensor belongs to the queue that it was made on, and its writes, reads and copies take effect
 * in that queue's order. When another queue first uses its memory, that queue waits for the work then on
 * the tensor's own; from there on, order the two with wf_queue_after.
 *
 * Strides count elements and may be zero or negative; NULL strides mean row-major. */
#ifndef WEFT_TENSOR_H
#define WEFT_TENSOR_H

#include <weft/device.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct wf_tensor wf_tensor;

/* Flags. */
enum {
    WF_TENSOR_PINNED = 1,    /* in page-locked host memory, which both the host and kernels can address */
    WF_TENSOR_READ_ONLY = 2, /* weft refuses to write it */
};

/* A row-major tensor of zeros, on the device's default queue. */
WF_API wf_tensor *wf_tensor_new(wf_device *device, wf_dtype dtype, int32_t rank, const int64_t *shape);

/* A tensor whose contents are undefined until written. `flags` is 0 or WF_TENSOR_PINNED. The memory comes
 * from the queue's bounded pool of freed tensors, with no call to the driver, if that has any of the size. */
WF_API wf_tensor *wf_tensor_empty(wf_queue *queue, wf_dtype dtype, int32_t rank, const int64_t *shape,
                                  const int64_t *strides, int32_t flags);

/* A tensor in the caller's memory, which the queue's device must be able to address. `data` is the element
 * whose indices are all zero, and is aligned to its type. With WF_TENSOR_PINNED it is host memory, which
 * weft page-locks meanwhile unless the caller has. `release`, which may be NULL, is called once neither a
 * handle nor work in flight needs the memory, and not if wrapping fails. */
WF_API wf_tensor *wf_tensor_wrap(wf_queue *queue, void *data, wf_dtype dtype, int32_t rank,
                                 const int64_t *shape, const int64_t *strides, int32_t flags,
                                 wf_release *release, void *context);

/* A view of `count` elements along an axis: start, start + step... They must all exist. */
WF_API wf_tensor *wf_tensor_slice(wf_tensor *tensor, int32_t axis, int64_t start, int64_t count,
                                  int64_t step);

/* Any view of the same memory, starting `offset_bytes` from the tensor's data. It must lie within the
 * memory that was allocated or wrapped. */
WF_API wf_tensor *wf_tensor_view(wf_tensor *tensor, int64_t offset_bytes, wf_dtype dtype, int32_t rank,
                                 const int64_t *shape, const int64_t *strides);

/* Returns the same handle, which must then be freed once more. */
WF_API wf_tensor *wf_tensor_retain(wf_tensor *tensor);
WF_API void wf_tensor_free(wf_tensor *tensor);

/* What these return is lent, and valid while the tensor is. Given NULL they fail with -1 or NULL. */
WF_API wf_dtype wf_tensor_dtype(const wf_tensor *tensor);
WF_API int32_t wf_tensor_rank(const wf_tensor *tensor);
WF_API const int64_t *wf_tensor_shape(const wf_tensor *tensor);
WF_API const int64_t *wf_tensor_strides(const wf_tensor *tensor);
WF_API int64_t wf_tensor_bytes(const wf_tensor *tensor); /* of its elements, packed */
WF_API int32_t wf_tensor_flags(const wf_tensor *tensor);
WF_API void *wf_tensor_data(const wf_tensor *tensor); /* the element whose indices are all zero */
WF_API wf_queue *wf_tensor_queue(const wf_tensor *tensor);
WF_API wf_device *wf_tensor_device(const wf_tensor *tensor);

/* The host's side is packed and row-major whatever the tensor's strides, and `bytes` must be
 * wf_tensor_bytes. A write has consumed its source when it returns. A read waits as wf_queue_wait does. */
WF_API wf_status wf_tensor_write(wf_tensor *tensor, const void *source, size_t bytes);
WF_API wf_status wf_tensor_read(const wf_tensor *tensor, void *destination, size_t bytes);

/* Copies between tensors of one type and shape that do not overlap, in the order of both their
 * queues. Between row-major tensors of one device it does not block. */
WF_API wf_status wf_tensor_copy(wf_tensor *destination, const wf_tensor *source);

#ifdef __cplusplus
}
#endif
#endif
