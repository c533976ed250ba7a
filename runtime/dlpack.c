/* Tensors to and from DLPack. */
#include <dlpack/dlpack.h>
#include <stdlib.h>
#include <weft/dlpack.h>

#include "runtime/tensor.h"

static DLDataType dlpack_type(wf_dtype dtype) {
    static const uint8_t codes[] = {[WF_KIND_BOOL] = kDLBool,
                                    [WF_KIND_SIGNED] = kDLInt,
                                    [WF_KIND_UNSIGNED] = kDLUInt,
                                    [WF_KIND_FLOAT] = kDLFloat};
    uint8_t code = dtype == WF_BF16 ? kDLBfloat : codes[wf_dtype_kind(dtype)];
    return (DLDataType){code, (uint8_t)(8 * wf_dtype_size(dtype)), 1};
}

/* Fails with -1. */
static wf_dtype dtype_of(DLDataType type) {
    for (wf_dtype dtype = 0; dtype < WF_DTYPE_COUNT; dtype++) {
        DLDataType candidate = dlpack_type(dtype);
        if (type.code == candidate.code && type.bits == candidate.bits && type.lanes == 1) return dtype;
    }
    wf_fail(WF_ERROR_ARGUMENT,
            "weft has no type for DLPack's code %d of %d bits: convert the array to a real type first",
            type.code, type.bits * type.lanes);
    return -1;
}

static bool is_gpu(const wf_device *device) { return device->backend->kind == WF_DEVICE_CUDA; }

wf_tensor *wf_tensor_wrap_dlpack(wf_queue *queue, const void *dl_tensor, int32_t flags, wf_release *release,
                                 void *context) {
    if (WF_MISSING(queue) || WF_MISSING(dl_tensor)) return NULL;
    const DLTensor *array = dl_tensor;
    const wf_device *device = queue->device;
    DLDevice place = array->device;
    bool on_host = place.device_type == kDLCPU || place.device_type == kDLCUDAHost;
    bool on_gpu = place.device_type == kDLCUDAManaged ||
                  (place.device_type == kDLCUDA && place.device_id == device->ordinal);
    if (!on_host && !(on_gpu && is_gpu(device))) {
        wf_fail(WF_ERROR_ARGUMENT, "%s cannot reach DLPack's device %d of type %d", device->name,
                place.device_id, place.device_type);
        return NULL;
    }
    wf_dtype dtype = dtype_of(array->dtype);
    if (dtype < 0) return NULL;
    if (on_host && is_gpu(device)) flags |= WF_TENSOR_PINNED;
    void *data = array->data ? (char *)array->data + array->byte_offset : NULL;
    return wf_tensor_wrap(queue, data, dtype, array->ndim, array->shape, array->strides, flags, release,
                          context);
}

static void call_deleter(void *context) {
    DLManagedTensorVersioned *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

wf_tensor *wf_tensor_from_dlpack(wf_queue *queue, DLManagedTensorVersioned *managed) {
    if (WF_MISSING(managed)) return NULL;
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return wf_fail(WF_ERROR_ARGUMENT, "weft reads version 1 of DLPack, not version %u",
                       managed->version.major),
               NULL;
    /* What is written to a copy would never reach the caller. */
    bool read_only = managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED);
    return wf_tensor_wrap_dlpack(queue, &managed->dl_tensor, read_only ? WF_TENSOR_READ_ONLY : 0,
                                 call_deleter, managed);
}

typedef struct loan {
    DLManagedTensorVersioned managed;
    wf_tensor *tensor;
    void *stream; /* to wait for at the end */
} loan;

/* The memory may be reused as soon as it is freed, while the consumer's kernels still use it. */
static void end_loan(DLManagedTensorVersioned *managed) {
    loan *self = managed->manager_ctx;
    wf_queue_after_stream(self->tensor->storage->queue, self->stream);
    wf_tensor_free(self->tensor);
    free(self);
}

DLManagedTensorVersioned *wf_tensor_to_dlpack(wf_tensor *tensor, void *stream) {
    if (WF_MISSING(tensor)) return NULL;
    wf_form *form = &tensor->form;
    wf_queue *queue = tensor->storage->queue;
    if (form->dtype >= WF_DTYPE_COUNT)
        return wf_fail(WF_ERROR_ARGUMENT, "DLPack has no type %s: lend a view of its words",
                       wf_dtype_name(form->dtype)),
               NULL;
    if (stream != WF_ALL_STREAMS && wf_queue_before_stream(queue, stream)) return NULL;
    loan *self = malloc(sizeof *self);
    if (!self) return wf_fail_out_of_memory(), NULL;

    DLDevice place = {kDLCUDA, queue->device->ordinal};
    if (!is_gpu(queue->device) || tensor->storage->pinned)
        place = (DLDevice){is_gpu(queue->device) ? kDLCUDAHost : kDLCPU, 0};
    self->managed = (DLManagedTensorVersioned){.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                               .manager_ctx = self,
                                               .deleter = end_loan,
                                               .flags = tensor->read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
                                               .dl_tensor = {tensor->data, place, form->shape.rank,
                                                             dlpack_type(form->dtype), form->shape.dims,
                                                             form->strides, 0}};
    self->tensor = wf_tensor_retain(tensor);
    /* Any other stream may have been destroyed by then. */
    self->stream = !stream || stream == WF_LEGACY_STREAM || stream == queue->stream ? stream : WF_ALL_STREAMS;
    return &self->managed;
}
