#include "runtime/constants.h"

#include <stdlib.h>
#include <string.h>

#include "graph/build.h"

static wf_stored_constant **bucket(wf_device *device, wf_digest digest) {
    return &device->constants[digest.low % WF_CONSTANT_BUCKETS];
}

/* Takes a share of the stored constant. If there is none, `fresh` becomes it, unless that is NULL. */
static wf_stored_constant *share(wf_device *device, wf_digest digest, wf_stored_constant *fresh) {
    pthread_mutex_lock(&device->lock);
    wf_stored_constant **link = bucket(device, digest);
    while (*link && memcmp(&(*link)->digest, &digest, sizeof digest) != 0) link = &(*link)->next;
    if (!*link) *link = fresh;
    wf_stored_constant *constant = *link;
    if (constant) constant->users++;
    pthread_mutex_unlock(&device->lock);
    return constant;
}

static void destroy(wf_stored_constant *constant) {
    wf_tensor_free(constant->tensor);
    free(constant);
}

static void let_go(void *data) { wf_constant_hold(data, -1); }

/* The CPU reads the graph's own copy, unless the caller has asked for constants in memory of its own. */
static wf_tensor *place(wf_device *device, const wf_buffer *buffer) {
    void *data = (void *)buffer->node->as.constant.data;
    int64_t bytes = wf_buffer_bytes(buffer);
    if (wf_device_get_kind(device) == WF_DEVICE_CPU && !device->has_allocator) {
        wf_tensor *lent =
            wf_tensor_wrap(&device->queue, data, WF_U8, 1, &bytes, NULL, WF_TENSOR_READ_ONLY, let_go, data);
        if (lent) wf_constant_hold(data, 1);
        return lent;
    }
    wf_tensor *copy = wf_tensor_of_bytes(&device->queue, bytes, 0);
    if (copy && wf_tensor_write(copy, data, (size_t)bytes)) return wf_tensor_free(copy), NULL;
    return copy;
}

wf_stored_constant *wf_constant_acquire(wf_device *device, const wf_buffer *buffer) {
    wf_digest digest = buffer->node->as.constant.digest;
    wf_stored_constant *constant = share(device, digest, NULL);
    if (constant) return constant;

    /* The upload is made outside the lock, so another thread may win the race to store it. */
    wf_stored_constant *fresh = malloc(sizeof *fresh);
    if (!fresh) return wf_fail_out_of_memory(), NULL;
    *fresh = (wf_stored_constant){.digest = digest, .tensor = place(device, buffer)};
    if (fresh->tensor) constant = share(device, digest, fresh);
    if (constant != fresh) destroy(fresh);
    return constant;
}

void wf_constant_release(wf_device *device, wf_stored_constant *constant) {
    pthread_mutex_lock(&device->lock);
    bool last = !--constant->users;
    if (last) WF_UNLINK(*bucket(device, constant->digest), constant);
    pthread_mutex_unlock(&device->lock);
    if (last) destroy(constant);
}
