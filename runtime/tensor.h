/* Tensors from the inside. A tensor never changes, though its elements do. */
#ifndef WF_RUNTIME_TENSOR_H
#define WF_RUNTIME_TENSOR_H

#include "runtime/device.h"
#include "runtime/strides.h"

struct wf_tensor {
    atomic_int references;
    bool read_only;
    wf_storage *storage;
    char *data;
    wf_form form;
};

wf_tensor *wf_tensor_zeros(wf_queue *queue, const wf_form *form);

/* Undefined bytes. */
wf_tensor *wf_tensor_of_bytes(wf_queue *queue, int64_t bytes, int32_t flags);

#endif
