/* Devices, and the queues that order work on them.
 *
 * Devices, queues, tensors and plans keep alive what they need, work in flight included, so they may be
 * freed in any order. Freeing NULL does nothing. Devices and queues may be shared between threads. */
#ifndef WEFT_DEVICE_H
#define WEFT_DEVICE_H

#include <weft/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct wf_device wf_device;
typedef struct wf_queue wf_queue;

typedef int32_t wf_device_kind;
enum { WF_DEVICE_CPU = 1, WF_DEVICE_CUDA, WF_DEVICE_REFERENCE };

/* Opens "cuda", "cuda:N", "cpu", "reference" (a naive evaluator, for checking), or "auto": the first GPU
 * if it is usable, else the CPU. While a device is open, opening it again gives the same handle, which
 * must then be closed once more. */
WF_API wf_device *wf_device_open(const char *name);
WF_API void wf_device_close(wf_device *device);

/* "cuda:0", "cpu" or "reference". */
WF_API const char *wf_device_name(const wf_device *device);

/* A line for people: the hardware and, if "auto" passed over the GPU, why. Valid while the device is. */
WF_API const char *wf_device_description(const wf_device *device);

WF_API wf_device_kind wf_device_get_kind(const wf_device *device);
WF_API int32_t wf_device_ordinal(const wf_device *device); /* the N of "cuda:N"; otherwise 0 */

/* The GB/s, read and written together, of a kernel that streams through 512 MiB; measured on first use. -1 on
 * failure, and on the reference device. */
WF_API double wf_device_bandwidth(wf_device *device);

/* Where compiled kernels are kept on disk, or NULL. Valid until the thread next asks or compiles. */
WF_API const char *wf_cache_folder(void);

/* Lends the default queue. */
WF_API wf_queue *wf_device_queue(wf_device *device);

/* wf_queue_wait on each of the device's queues. */
WF_API wf_status wf_device_wait(wf_device *device);

/* Runs, writes, copies and reads on one queue take effect in call order. On CUDA a queue is a non-blocking
 * stream; elsewhere work is finished when its call returns. The default queue has priority 0. A greater
 * priority is more urgent, and is clamped to what the device has. */
WF_API wf_queue *wf_queue_new(wf_device *device, int32_t priority);

/* A queue that is the caller's own stream, of the GPU's primary context; NULL is the legacy default stream.
 * The stream must outlive the queue, and the plans and tensors on it. Other devices ignore it. */
WF_API wf_queue *wf_queue_wrap(wf_device *device, void *stream);

WF_API void wf_queue_free(wf_queue *queue); /* ignores a default queue */

WF_API wf_device *wf_queue_device(const wf_queue *queue); /* lent */

/* Blocks until the work queued so far is finished. Fails with WF_ERROR_INDEX, once, if a run on this queue
 * met an index out of range; the queue stays usable. */
WF_API wf_status wf_queue_wait(wf_queue *queue);

/* Makes later work on `queue` wait for the work now on `earlier`, of the same device. Does not block. */
WF_API wf_status wf_queue_after(wf_queue *queue, wf_queue *earlier);

/* The queue's CUstream, which is also a cudaStream_t; NULL on other devices. */
WF_API void *wf_queue_stream(const wf_queue *queue);

/* wf_queue_after between a queue and one of the caller's CUDA streams, in either direction. NULL or 1 is
 * the legacy default stream, and 2 the per-thread one; to wait for every stream of the device's
 * context, give -1 to wf_queue_after_stream. On other devices there is nothing to wait for.
 * Work that is being captured has not begun, so a stream outside the capture does not wait for it; the other
 * way round, the host waits. */
WF_API wf_status wf_queue_after_stream(wf_queue *queue, void *stream);
WF_API wf_status wf_queue_before_stream(wf_queue *queue, void *stream);

/* Called once weft has finished with something of the caller's. On a GPU that may be inside a later free,
 * wait or close, on whichever thread makes that call. No lock is held. */
typedef void wf_release(void *context);

/* Whether the caller's CUDA stream is being captured into a graph. */
WF_API bool wf_stream_is_captured(wf_device *device, void *stream);

/* Calls `release` after the graph that the stream is being captured into, and all its instances, are gone. */
WF_API wf_status wf_stream_hold(wf_device *device, void *stream, wf_release *release, void *context);

/* An allocator gives the device's own kind of memory, aligned to 256 bytes, or NULL. No work in flight may
 * still use what it gives, and none uses what it gets back. Any thread may call it, with no lock held. */
typedef void *wf_allocate(void *context, size_t bytes);
typedef void wf_deallocate(void *context, void *memory, size_t bytes);

/* From now on the device's tensors, arenas, constants and workspaces come from this allocator, unpooled;
 * pinned memory does not. Each block goes back to where it came from. Two NULLs restore weft's own. */
WF_API wf_status wf_device_set_allocator(wf_device *device, wf_allocate *allocate, wf_deallocate *deallocate,
                                         void *context);

#ifdef __cplusplus
}
#endif
#endif
