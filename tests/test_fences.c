/* What becomes of memory that is freed while work is in flight, on a device whose streams advance only when
 * the test says so. */
#include <stdlib.h>

#include "runtime/tensor.h"
#include "tests/runtime_helpers.h"

typedef struct slow_stream {
    int queued, done, followed;
} slow_stream;

typedef struct slow_event {
    const slow_stream *stream;
    int queued;
} slow_event;

static int recordings, blocks, most_blocks = 1000;

static wf_status create(wf_device *device, int32_t priority, void **stream) {
    (void)device, (void)priority;
    *stream = calloc(1, sizeof(slow_stream));
    return WF_OK;
}

static void destroy(wf_device *device, void *handle) { (void)device, free(handle); }

static wf_status finish(wf_device *device, void *stream) {
    (void)device;
    ((slow_stream *)stream)->done = ((slow_stream *)stream)->queued;
    return WF_OK;
}

static wf_status record(wf_device *device, void *stream, void **event) {
    (void)device;
    if (!*event) *event = malloc(sizeof(slow_event));
    *(slow_event *)*event = (slow_event){stream, ((slow_stream *)stream)->queued};
    recordings++;
    return WF_OK;
}

static wf_status follow(wf_device *device, void *stream, void *event) {
    (void)device, (void)event;
    ((slow_stream *)stream)->followed++;
    return WF_OK;
}

static bool passed(wf_device *device, void *event) {
    (void)device;
    return ((slow_event *)event)->stream->done >= ((slow_event *)event)->queued;
}

static wf_status admit(wf_device *device, const void *memory, bool pinned) {
    (void)device, (void)memory, (void)pinned;
    return WF_OK;
}

static bool capturing;

static bool captured(wf_device *device, void *stream) { return (void)device, (void)stream, capturing; }

static wf_status admit_stream(wf_device *device, void *stream) { return (void)device, (void)stream, WF_OK; }

static void *allocate(wf_device *device, size_t bytes, bool pinned) {
    if (blocks == most_blocks) return wf_fail(WF_ERROR_MEMORY, "the device is full"), NULL;
    blocks++;
    return wf_reference_backend.allocate(device, bytes, pinned);
}

static void deallocate(wf_device *device, void *memory, bool pinned) {
    blocks--;
    wf_reference_backend.deallocate(device, memory, pinned);
}

static wf_device *device;
static wf_queue *queue;

static void open_slow_device(void) {
    static const wf_stream_functions streams = {.create = create,
                                                .destroy = destroy,
                                                .wait = finish,
                                                .record = record,
                                                .follow = follow,
                                                .passed = passed,
                                                .forget = destroy,
                                                .admit = admit,
                                                .admit_stream = admit_stream,
                                                .captured = captured};
    static wf_backend backend;
    backend = wf_reference_backend;
    backend.streams = &streams;
    backend.allocate = allocate;
    backend.deallocate = deallocate;
    device = wf_device_open_backend(&backend, 0);
    queue = wf_device_queue(device);
}

static void close_slow_device(void) {
    wf_device_close(device);
    device = NULL;
    cr_assert_eq(blocks, 0);
}

TestSuite(fences, .init = open_slow_device, .fini = close_slow_device);

static slow_stream *stream_of(wf_queue *owner) { return wf_queue_stream(owner); }

static void start_work(wf_queue *owner) {
    stream_of(owner)->queued++;
    wf_queue_enqueued(owner, WF_OK);
}

static wf_tensor *wrap(int *releases) {
    return wf_tensor_wrap(queue, releases, WF_I32, 0, NULL, NULL, 0, count_release, releases);
}

/* Where the next small tensor would be. */
static void *next_address(wf_queue *owner, int32_t flags) {
    wf_tensor *tensor = wf_tensor_of_bytes(owner, 8, flags);
    void *address = tensor->data;
    wf_tensor_free(tensor);
    return address;
}

Test(fences, wrapped_memory_is_released_after_the_work_without_blocking) {
    int early = 0, late = 0;
    wf_tensor *tensors[] = {wrap(&early), wrap(&early), wrap(&late)};
    start_work(queue);
    wf_tensor_free(tensors[0]);
    wf_tensor_free(tensors[1]);
    cr_assert(early == 0 && stream_of(queue)->done == 0);
    cr_assert_eq(recordings, 1, "one event serves for both");

    start_work(queue);
    stream_of(queue)->done = 1;
    wf_tensor_free(tensors[2]);
    cr_assert(early == 2 && late == 0);
    SUCCEEDS(wf_queue_wait(queue));
    cr_assert_eq(late, 1);
}

Test(fences, closing_the_device_releases_what_is_left) {
    int releases = 0;
    wf_tensor *tensor = wrap(&releases);
    start_work(queue);
    wf_device_close(device);
    device = NULL;
    wf_tensor_free(tensor);
    cr_assert_eq(releases, 1);
}

Test(fences, a_queue_reuses_its_own_memory_at_once) {
    wf_queue *other = wf_queue_new(device, 0);
    start_work(queue);
    void *address = next_address(queue, 0);
    cr_assert_eq(next_address(queue, 0), address);
    cr_assert_neq(next_address(other, 0), address);
    cr_assert(recordings == 0 && stream_of(queue)->done == 0);
    wf_queue_free(other);
}

Test(fences, pinned_memory_is_not_reused_early) {
    start_work(queue);
    next_address(queue, WF_TENSOR_PINNED);
    next_address(queue, WF_TENSOR_PINNED);
    cr_assert_eq(blocks, 2);
    SUCCEEDS(wf_queue_wait(queue));
    next_address(queue, WF_TENSOR_PINNED);
    cr_assert_eq(blocks, 2);
}

Test(fences, memory_waits_for_every_queue_that_used_it) {
    wf_queue *guest = wf_queue_new(device, 0), *gone = wf_queue_new(device, 0);
    wf_tensor *tensor = wf_tensor_of_bytes(queue, 8, 0);
    void *address = tensor->data;
    SUCCEEDS(wf_storage_use(tensor->storage, gone));
    wf_queue_free(gone);
    for (int again = 0; again < 2; again++) SUCCEEDS(wf_storage_use(tensor->storage, guest));
    cr_assert_eq(stream_of(guest)->followed, 1);
    cr_assert_eq(tensor->storage->guest_count, 1);

    start_work(guest);
    wf_tensor_free(tensor);
    SUCCEEDS(wf_queue_wait(queue));
    cr_assert(next_address(queue, 0) != address && next_address(guest, 0) != address);
    SUCCEEDS(wf_queue_wait(guest));
    cr_assert_eq(next_address(guest, 0), address);
    wf_queue_free(guest);
}

Test(fences, a_full_device_takes_back_what_any_queue_keeps) {
    wf_queue *other = wf_queue_new(device, 0);
    most_blocks = 1;
    start_work(other);
    next_address(other, 0);
    wf_tensor *tensor = wf_tensor_of_bytes(queue, 5000, 0);
    cr_assert_not_null(tensor);
    cr_assert_eq(stream_of(other)->done, 1);
    REFUSED(!wf_tensor_of_bytes(queue, 8, 0), "the device is full");
    wf_tensor_free(tensor);
    wf_queue_free(other);
}

Test(fences, only_a_wait_passes_one_made_during_a_capture) {
    slow_stream stream = {0};
    wf_queue *wrapped = wf_queue_wrap(device, &stream);
    int releases = 0;
    wf_tensor *tensor =
        wf_tensor_wrap(wrapped, &releases, WF_I32, 0, NULL, NULL, 0, count_release, &releases);
    start_work(wrapped);
    capturing = true;
    wf_tensor_free(tensor);
    REFUSED(wf_queue_wait(wrapped), "being captured");
    cr_assert_eq(recordings + releases, 0);
    capturing = false;
    SUCCEEDS(wf_queue_wait(wrapped));
    cr_assert_eq(releases, 1);
    wf_queue_free(wrapped);
}
