#include "runtime/cuda/foreign.h"

#include <stdlib.h>

unsigned wf_memory_type_of(const void *memory) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *result = &type;
    wf_cu.PointerGetAttributes(1, &attribute, &result, (CUdeviceptr)memory);
    return type;
}

/* A kernel that touched any other memory would spoil the context for the whole process. */
wf_status wf_admit_memory(wf_device *device, const void *memory, bool pinned) {
    WF_IN_CONTEXT(device);
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr seen = 0;
    void *result = &seen;
    /* This form gives 0 for unknown memory, and no error for a sanitizer to report. */
    if (wf_cu.PointerGetAttributes(1, &attribute, &result, (CUdeviceptr)memory) ||
        seen != (CUdeviceptr)memory)
        return wf_fail(WF_ERROR_ARGUMENT, "%s cannot address %p: wrap host memory as pinned, or copy it",
                       device->name, memory);
    if (pinned && wf_memory_type_of(memory) != CU_MEMORYTYPE_HOST)
        return wf_fail(WF_ERROR_ARGUMENT, "%p is not pinned host memory", memory);
    return WF_OK;
}

/* CUDA does not count registrations, so tensors in the same memory share one. */
typedef struct wf_page_lock {
    struct wf_page_lock *next;
    char *begin, *end;
    int32_t users;
} wf_page_lock;

static wf_status lock_range(wf_gpu *gpu, char *begin, char *end, wf_page_lock **result) {
    wf_page_lock *lock = gpu->page_locks;
    while (lock && !(begin < lock->end && lock->begin < end)) lock = lock->next;
    if (lock && (begin < lock->begin || end > lock->end))
        return wf_fail(WF_ERROR_ARGUMENT,
                       "the memory at %p partly overlaps a wrapped tensor's: wrap the whole, and take views",
                       (void *)begin);
    if (!lock && wf_memory_type_of(begin) && wf_memory_type_of(end - 1)) return WF_OK;
    if (!lock) {
        if (!(lock = malloc(sizeof *lock))) return wf_fail_out_of_memory();
        wf_status status = WF_CU(MemHostRegister, begin, (size_t)(end - begin), CU_MEMHOSTREGISTER_DEVICEMAP);
        if (status)
            return free(lock),
                   wf_fail(status, "cannot pin the memory at %p: %s", (void *)begin, wf_last_error());
        *lock = (wf_page_lock){.next = gpu->page_locks, .begin = begin, .end = end};
        gpu->page_locks = lock;
    }
    lock->users++;
    *result = lock;
    return WF_OK;
}

wf_status wf_lock_pages(wf_device *device, void *memory, size_t bytes, void **lock) {
    WF_IN_CONTEXT(device);
    wf_gpu *gpu = wf_gpu_of(device);
    wf_page_lock *made = NULL;
    pthread_mutex_lock(&gpu->lock);
    wf_status status = lock_range(gpu, memory, (char *)memory + bytes, &made);
    pthread_mutex_unlock(&gpu->lock);
    *lock = made;
    return status;
}

void wf_unlock_pages(wf_device *device, void *lock) {
    WF_IN_CONTEXT(device);
    wf_gpu *gpu = wf_gpu_of(device);
    wf_page_lock *pages = lock;
    pthread_mutex_lock(&gpu->lock);
    if (!--pages->users) {
        WF_UNLINK(gpu->page_locks, pages);
        wf_cu.MemHostUnregister(pages->begin);
        free(pages);
    }
    pthread_mutex_unlock(&gpu->lock);
}

wf_status wf_admit_stream(wf_device *device, void *stream) {
    WF_IN_CONTEXT(device);
    CUcontext context = NULL;
    wf_status status = WF_CU(StreamGetCtx, stream, &context);
    if (status || context == wf_gpu_of(device)->context) return status;
    return wf_fail(WF_ERROR_ARGUMENT, "the stream is not of the primary context of %s", device->name);
}

bool wf_is_captured(wf_device *device, void *stream) {
    WF_IN_CONTEXT(device);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return !wf_cu.StreamIsCapturing(stream, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* The kinds of the edges are ignored, since an ordinary edge is stronger than any other. */
wf_status wf_capture_of(CUstream stream, wf_capture *capture) {
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUgraphEdgeData *kinds;
    wf_status status = WF_CU(StreamGetCaptureInfo, stream, &state, NULL, &capture->graph, &capture->ends,
                             &kinds, &capture->end_count);
    if (status || state == CU_STREAM_CAPTURE_STATUS_ACTIVE) return status;
    return wf_fail(WF_ERROR_DEVICE, "the stream's capture has been spoilt by an earlier call");
}

wf_status wf_hold_for_capture(wf_device *device, void *stream, void (*ended)(void *context), void *context) {
    WF_IN_CONTEXT(device);
    wf_capture capture;
    CUuserObject object;
    wf_status status = wf_capture_of(stream, &capture);
    if (!status)
        status = WF_CU(UserObjectCreate, &object, context, ended, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    /* If the graph refuses the object it is abandoned, since releasing it would call `ended`. */
    return status ? status
                  : WF_CU(GraphRetainUserObject, capture.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
}
