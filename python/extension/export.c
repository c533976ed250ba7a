/* Lends tensors to other libraries as DLPack capsules. A consumer may give one back on any thread, with or
 * without the GIL, and while its own kernels still use the memory. */
#include "extension.h"

#include <stdlib.h>

/* Streams as __dlpack__ numbers them. weft numbers them alike, but takes -1 for all streams. */
enum { UNKNOWN_STREAM = -1, LEGACY_STREAM = 1 };

typedef struct loan {
    union {
        DLManagedTensorVersioned versioned;
        DLManagedTensor unversioned;
    };
    wf_tensor *tensor;
    intptr_t stream;
} loan;

DLDataType wf_py_dlpack_type(wf_dtype dtype) {
    static const uint8_t codes[] = {[WF_KIND_BOOL] = kDLBool,
                                    [WF_KIND_SIGNED] = kDLInt,
                                    [WF_KIND_UNSIGNED] = kDLUInt,
                                    [WF_KIND_FLOAT] = kDLFloat};
    uint8_t code = dtype == WF_BF16 ? kDLBfloat : codes[wf_dtype_kind(dtype)];
    return (DLDataType){code, (uint8_t)(8 * wf_dtype_size(dtype)), 1};
}

/* The memory may be reused as soon as it is freed, so the queue first waits for the consumer. Any stream but
 * the legacy one may have been destroyed by now, and cannot be named. */
static void end_loan(loan *loan) {
    intptr_t stream = loan->stream == LEGACY_STREAM ? LEGACY_STREAM : UNKNOWN_STREAM;
    if (Py_IsInitialized()) {
        wf_queue_after_stream(wf_tensor_queue(loan->tensor), (void *)stream);
        wf_tensor_free(loan->tensor);
    }
    free(loan);
}

static void delete_versioned(DLManagedTensorVersioned *managed) { end_loan(managed->manager_ctx); }
static void delete_unversioned(DLManagedTensor *managed) { end_loan(managed->manager_ctx); }

/* A consumer takes over by renaming the capsule. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor_versioned") || PyCapsule_IsValid(capsule, "dltensor"))
        end_loan(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *wf_py_export(wf_tensor *tensor, intptr_t stream, bool versioned, bool copied) {
    if (stream != UNKNOWN_STREAM &&
        !wf_py_check(wf_queue_before_stream(wf_tensor_queue(tensor), (void *)stream)))
        return NULL;
    loan *loan = malloc(sizeof *loan);
    if (!loan) return PyErr_NoMemory();
    loan->tensor = wf_tensor_retain(tensor);
    loan->stream = stream;

    wf_device *device = wf_tensor_device(tensor);
    DLTensor array = {
        .data = wf_tensor_data(tensor),
        .device = {wf_py_is_gpu(device) ? kDLCUDA : kDLCPU, wf_device_ordinal(device)},
        .ndim = wf_tensor_rank(tensor),
        .dtype = wf_py_dlpack_type(wf_tensor_dtype(tensor)),
        .shape = (int64_t *)wf_tensor_shape(tensor),
        .strides = (int64_t *)wf_tensor_strides(tensor),
    };
    uint64_t flags = (wf_tensor_flags(tensor) & WF_TENSOR_READ_ONLY ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                     (copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
    DLPackVersion version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    if (versioned)
        loan->versioned = (DLManagedTensorVersioned){version, loan, delete_versioned, flags, array};
    else
        loan->unversioned = (DLManagedTensor){array, loan, delete_unversioned};

    PyObject *capsule = PyCapsule_New(loan, versioned ? "dltensor_versioned" : "dltensor", destroy_capsule);
    if (!capsule) end_loan(loan);
    return capsule;
}
