/* What is kept alive for a caller's graph. The driver tells of a graph's end on a thread that may not call
 * it, so releases wait in a list for the next call that may. */
#include <stdlib.h>

#include "runtime/device.h"

typedef struct hold {
    struct hold *next;
    wf_release *release;
    void *context;
} hold;

static _Atomic(hold *) ended_holds;

static void end_hold(void *context) {
    hold *self = context;
    self->next = ended_holds;
    while (!atomic_compare_exchange_weak(&ended_holds, &self->next, self)) continue;
}

void wf_release_ended_holds(void) {
    if (!ended_holds) return;
    for (hold *each = atomic_exchange(&ended_holds, NULL), *next; each; each = next) {
        next = each->next;
        each->release(each->context);
        free(each);
    }
}

bool wf_stream_is_captured(wf_device *device, void *stream) {
    if (WF_MISSING(device) || !stream || stream == WF_LEGACY_STREAM || stream == WF_ALL_STREAMS) return false;
    return device->backend->streams && device->backend->streams->captured(device, stream);
}

wf_status wf_stream_hold(wf_device *device, void *stream, wf_release *release, void *context) {
    if (WF_MISSING(device) || WF_MISSING(release)) return WF_ERROR_ARGUMENT;
    if (!wf_stream_is_captured(device, stream))
        return wf_fail(WF_ERROR_ARGUMENT, "the stream is not being captured");
    hold *self = malloc(sizeof *self);
    if (!self) return wf_fail_out_of_memory();
    *self = (hold){.release = release, .context = context};
    wf_status status = device->backend->streams->hold(device, stream, end_hold, self);
    if (status) free(self);
    return status;
}
