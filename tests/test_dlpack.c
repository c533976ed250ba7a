/* DLPack from C. The Python tests try it against other libraries. */
#include <dlpack/dlpack.h>

#include "examples/number_formats.h"
#include "tests/runtime_helpers.h"

static void count_deletion(DLManagedTensorVersioned *managed) { ++*(int *)managed->manager_ctx; }

DEVICE_TEST(dlpack, takes_host_memory_with_its_strides_and_offset) {
    int32_t memory[] = {0, 1, 2, 3, 4, 5}, deletions = 0;
    DLManagedTensorVersioned managed = {
        .version = {2, 0},
        .manager_ctx = &deletions,
        .deleter = count_deletion,
        .flags = DLPACK_FLAG_BITMASK_READ_ONLY,
        .dl_tensor = {
            memory, {kDLVulkan, 0}, 1, {kDLComplex, 64, 1}, (int64_t[]){3}, (int64_t[]){2}, sizeof(int32_t)}};
    wf_queue *queue = wf_device_queue(device);
    REFUSED(!wf_tensor_from_dlpack(queue, &managed), "not version 2");
    managed.version.major = 1;
    REFUSED(!wf_tensor_from_dlpack(queue, &managed), "cannot reach");
    managed.dl_tensor.device.device_type = kDLCPU;
    REFUSED(!wf_tensor_from_dlpack(queue, &managed), "has no type");
    managed.dl_tensor.dtype = (DLDataType){kDLInt, 32, 1};

    wf_tensor *tensor = wf_tensor_from_dlpack(queue, &managed);
    EXPECT_INTS(tensor, 1, 3, 5);
    REFUSED(wf_tensor_write(tensor, LIST(int32_t, 0, 0, 0)), "read-only");
    cr_assert_eq(deletions, 0);
    wf_tensor_free(tensor);
    SUCCEEDS(wf_queue_wait(queue));
    cr_assert_eq(deletions, 1);
}

DEVICE_TEST(dlpack, a_loan_outlives_its_tensor) {
    wf_tensor *whole = counting(device, 10, 6), *view = wf_tensor_slice(whole, 0, 4, 2, -3);
    DLManagedTensorVersioned *managed = wf_tensor_to_dlpack(view, NULL);
    cr_assert_not_null(managed, "%s", wf_last_error());
    cr_assert_eq(managed->dl_tensor.data, wf_tensor_data(view));
    cr_assert_eq(managed->dl_tensor.device.device_type,
                 wf_device_get_kind(device) == WF_DEVICE_CUDA ? kDLCUDA : kDLCPU);
    wf_tensor_free(view);
    wf_tensor_free(whole);

    wf_tensor *other = counting(device, 0, 6),
              *back = wf_tensor_from_dlpack(wf_device_queue(device), managed);
    EXPECT_INTS(back, 14, 11);
    wf_tensor *bytes = wf_tensor_view(other, 0, fp8_type(), 0, NULL, NULL);
    REFUSED(!wf_tensor_to_dlpack(bytes, NULL), "DLPack has no type fp8");
    wf_tensor_free(bytes);
    wf_tensor_free(other);
    wf_tensor_free(back);
}
