/* Constants on a device. Equal bytes are stored once, for as long as any plan uses them. */
#ifndef WF_RUNTIME_CONSTANTS_H
#define WF_RUNTIME_CONSTANTS_H

#include "runtime/tensor.h"

typedef struct wf_stored_constant {
    struct wf_stored_constant *next;
    wf_digest digest;
    wf_tensor *tensor;
    int32_t users;
} wf_stored_constant;

wf_stored_constant *wf_constant_acquire(wf_device *device, const wf_buffer *buffer);
void wf_constant_release(wf_device *device, wf_stored_constant *constant);

#endif
