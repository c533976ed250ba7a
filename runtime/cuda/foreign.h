/* A caller's own memory, streams and captures, for the table in runtime/backend.h. */
#ifndef WF_RUNTIME_CUDA_FOREIGN_H
#define WF_RUNTIME_CUDA_FOREIGN_H

#include "runtime/cuda/driver.h"

/* A CUmemorytype, or 0 for memory that CUDA does not know. It needs a current context. */
unsigned wf_memory_type_of(const void *memory);

wf_status wf_admit_memory(wf_device *device, const void *memory, bool pinned);
wf_status wf_lock_pages(wf_device *device, void *memory, size_t bytes, void **lock);
void wf_unlock_pages(wf_device *device, void *lock);

wf_status wf_admit_stream(wf_device *device, void *stream);
bool wf_is_captured(wf_device *device, void *stream);
wf_status wf_hold_for_capture(wf_device *device, void *stream, void (*ended)(void *context), void *context);

/* The graph that a stream is being captured into, and the nodes that its next work must follow. */
typedef struct wf_capture {
    CUgraph graph;
    const CUgraphNode *ends; /* valid until the capture next changes */
    size_t end_count;
} wf_capture;

wf_status wf_capture_of(CUstream stream, wf_capture *capture);

#endif
