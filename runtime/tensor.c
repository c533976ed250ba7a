/* Making tensors and views of them, and what can be asked of one. */
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

/* The caller gives it a storage and data. */
static wf_tensor *new_handle(const wf_form *form, bool read_only) {
    wf_tensor *tensor = malloc(sizeof *tensor);
    if (!tensor) return wf_fail_out_of_memory(), NULL;
    atomic_init(&tensor->references, 1);
    tensor->read_only = read_only;
    tensor->form = *form;
    return tensor;
}

static wf_tensor *allocate(wf_queue *queue, const wf_form *form, bool pinned) {
    wf_tensor *tensor = new_handle(form, false);
    if (!tensor) return NULL;
    int64_t before = wf_round_up(-form->low, WF_VECTOR_BYTES);
    tensor->storage = wf_storage_new(queue, (size_t)(before + form->high), pinned);
    if (!tensor->storage) return free(tensor), NULL;
    tensor->data = tensor->storage->memory + before;
    return tensor;
}

static wf_status check_flags(int32_t flags, int32_t allowed) {
    return flags & ~allowed ? wf_fail(WF_ERROR_ARGUMENT, "this tensor cannot have the flags %d", flags)
                            : WF_OK;
}

static wf_status check_alignment(const void *data, const wf_form *form) {
    if (!form->bytes || (uintptr_t)data % (uintptr_t)wf_dtype_alignment(form->dtype) == 0) return WF_OK;
    return wf_fail(WF_ERROR_ARGUMENT, "the address %p is not aligned for %s", data,
                   wf_dtype_name(form->dtype));
}

wf_tensor *wf_tensor_empty(wf_queue *queue, wf_dtype dtype, int32_t rank, const int64_t *shape,
                           const int64_t *strides, int32_t flags) {
    wf_form form;
    if (WF_MISSING(queue) || check_flags(flags, WF_TENSOR_PINNED)) return NULL;
    return wf_form_make(&form, dtype, rank, shape, strides) ? NULL : allocate(queue, &form, flags);
}

wf_tensor *wf_tensor_of_bytes(wf_queue *queue, int64_t bytes, int32_t flags) {
    return wf_tensor_empty(queue, WF_U8, 1, &bytes, NULL, flags);
}

wf_tensor *wf_tensor_zeros(wf_queue *queue, const wf_form *form) {
    if (wf_queue_check_uncaptured(queue, "make a tensor of zeros")) return NULL;
    wf_tensor *tensor = allocate(queue, form, false);
    if (!tensor || !form->bytes) return tensor;
    const wf_stream_functions *streams = queue->device->backend->streams;
    char *first = tensor->data + form->low;
    size_t bytes = (size_t)(form->high - form->low);
    if (!streams)
        memset(first, 0, bytes);
    else if (wf_queue_enqueued(queue, streams->zero(queue->device, queue->stream, first, bytes)))
        return wf_tensor_free(tensor), NULL;
    return tensor;
}

wf_tensor *wf_tensor_new(wf_device *device, wf_dtype dtype, int32_t rank, const int64_t *shape) {
    wf_form form;
    if (WF_MISSING(device) || wf_form_make(&form, dtype, rank, shape, NULL)) return NULL;
    return wf_tensor_zeros(&device->queue, &form);
}

wf_tensor *wf_tensor_wrap(wf_queue *queue, void *data, wf_dtype dtype, int32_t rank, const int64_t *shape,
                          const int64_t *strides, int32_t flags, wf_release *release, void *context) {
    wf_form form;
    if (WF_MISSING(queue) || check_flags(flags, WF_TENSOR_PINNED | WF_TENSOR_READ_ONLY) ||
        wf_form_make(&form, dtype, rank, shape, strides))
        return NULL;
    bool pinned = flags & WF_TENSOR_PINNED;
    if (form.bytes && (WF_MISSING(data) || check_alignment(data, &form))) return NULL;

    wf_tensor *tensor = new_handle(&form, flags & WF_TENSOR_READ_ONLY);
    if (!tensor) return NULL;
    tensor->data = data;
    tensor->storage = wf_storage_wrap(queue, form.bytes ? tensor->data + form.low : data,
                                      (size_t)(form.high - form.low), pinned, release, context);
    return tensor->storage ? tensor : (free(tensor), NULL);
}

wf_tensor *wf_tensor_view(wf_tensor *tensor, int64_t offset_bytes, wf_dtype dtype, int32_t rank,
                          const int64_t *shape, const int64_t *strides) {
    wf_form form;
    if (WF_MISSING(tensor) || wf_form_make(&form, dtype, rank, shape, strides)) return NULL;
    wf_storage *storage = tensor->storage;
    char *data = tensor->data;
    if (form.bytes) {
        /* Not the storage's size, which is rounded up: the slack holds another tensor's old values. */
        int64_t before = data - storage->memory, after = (int64_t)storage->used - before;
        if (offset_bytes < -before - form.low || offset_bytes > after - form.high) {
            wf_fail(WF_ERROR_ARGUMENT, "a view of %s at byte %" PRId64 " lies outside the memory of %s",
                    wf_form_describe(&form).chars, offset_bytes, wf_form_describe(&tensor->form).chars);
            return NULL;
        }
        data += offset_bytes;
    }
    wf_tensor *view = check_alignment(data, &form) ? NULL : new_handle(&form, tensor->read_only);
    if (!view) return NULL;
    atomic_fetch_add(&storage->references, 1);
    view->storage = storage;
    view->data = data;
    return view;
}

wf_tensor *wf_tensor_slice(wf_tensor *tensor, int32_t axis, int64_t start, int64_t count, int64_t step) {
    if (WF_MISSING(tensor)) return NULL;
    wf_form form = tensor->form;
    int32_t rank = form.shape.rank;
    if (axis < -rank || axis >= rank)
        return wf_fail(WF_ERROR_ARGUMENT, "%s has no axis %d", wf_form_describe(&form).chars, axis), NULL;
    if (axis < 0) axis += rank;

    int64_t length = form.shape.dims[axis];
    __int128 last = start + ((__int128)count - 1) * step;
    if (count < 0 || (count && (start < 0 || start >= length || last < 0 || last >= length))) {
        wf_fail(WF_ERROR_ARGUMENT,
                "axis %d of %s has no %" PRId64 " elements from %" PRId64 " in steps of %" PRId64, axis,
                wf_form_describe(&form).chars, count, start, step);
        return NULL;
    }
    int64_t offset = count ? start * form.strides[axis] * wf_dtype_size(form.dtype) : 0;
    form.shape.dims[axis] = count;
    if (count > 1) form.strides[axis] *= step;
    return wf_tensor_view(tensor, offset, form.dtype, rank, form.shape.dims, form.strides);
}

wf_tensor *wf_tensor_retain(wf_tensor *tensor) {
    if (WF_MISSING(tensor)) return NULL;
    atomic_fetch_add(&tensor->references, 1);
    return tensor;
}

void wf_tensor_free(wf_tensor *tensor) {
    if (!tensor || atomic_fetch_sub(&tensor->references, 1) > 1) return;
    wf_storage_release(tensor->storage);
    free(tensor);
}

wf_dtype wf_tensor_dtype(const wf_tensor *tensor) { return WF_MISSING(tensor) ? -1 : tensor->form.dtype; }

int32_t wf_tensor_rank(const wf_tensor *tensor) { return WF_MISSING(tensor) ? -1 : tensor->form.shape.rank; }

const int64_t *wf_tensor_shape(const wf_tensor *tensor) {
    return WF_MISSING(tensor) ? NULL : tensor->form.shape.dims;
}

const int64_t *wf_tensor_strides(const wf_tensor *tensor) {
    return WF_MISSING(tensor) ? NULL : tensor->form.strides;
}

int64_t wf_tensor_bytes(const wf_tensor *tensor) { return WF_MISSING(tensor) ? -1 : tensor->form.bytes; }

int32_t wf_tensor_flags(const wf_tensor *tensor) {
    if (WF_MISSING(tensor)) return -1;
    return (tensor->storage->pinned ? WF_TENSOR_PINNED : 0) | (tensor->read_only ? WF_TENSOR_READ_ONLY : 0);
}

void *wf_tensor_data(const wf_tensor *tensor) { return WF_MISSING(tensor) ? NULL : tensor->data; }

wf_queue *wf_tensor_queue(const wf_tensor *tensor) {
    return WF_MISSING(tensor) ? NULL : tensor->storage->queue;
}

wf_device *wf_tensor_device(const wf_tensor *tensor) {
    return WF_MISSING(tensor) ? NULL : tensor->storage->queue->device;
}
