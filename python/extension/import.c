/* Borrows other libraries' arrays without copying, by the fastest protocol that each offers: Python's buffers
 * (NumPy), DLPack's table of C functions (PyTorch), or __dlpack__.
 *
 * The owner's memory is released once no tensor and no run in flight needs it, on whichever thread sees that.
 */
#include "extension.h"

#include <string.h>

static wf_device *home_of(DLDevice place, wf_device *target) {
    if (place.device_type == kDLCPU || place.device_type == kDLCUDAHost)
        return wf_py_is_gpu(target) ? wf_py_device_at(place) : target;
    bool on_target =
        place.device_type == kDLCUDA && wf_py_is_gpu(target) && wf_device_ordinal(target) == place.device_id;
    return on_target ? target : wf_py_device_at(place);
}

/* Calls `release` itself on failure. */
static wf_tensor *wrap(const DLTensor *array, bool read_only, wf_device *target, wf_release *release,
                       void *context) {
    wf_device *device = home_of(array->device, target);
    int32_t flags = read_only ? WF_TENSOR_READ_ONLY : 0;
    wf_tensor *tensor =
        device ? wf_tensor_wrap_dlpack(wf_device_queue(device), array, flags, release, context) : NULL;
    if (tensor) return tensor;
    wf_py_raise();
    release(context);
    return NULL;
}

/* Runs code of the array's owner, which may need the GIL and must not see a pending exception. Once the
 * interpreter is ending, the memory is left to the system. */
void wf_py_release_with_gil(wf_release *release, void *context) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    release(context);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
}

/* Buffers. */

static void free_buffer(void *buffer) {
    PyBuffer_Release(buffer);
    PyMem_Free(buffer);
}

static void release_buffer(void *buffer) { wf_py_release_with_gil(free_buffer, buffer); }

/* False for another byte order, a compound format, or elements that are not aligned. */
static bool describe_buffer(const Py_buffer *buffer, DLTensor *array) {
    const char *format = buffer->format ? buffer->format : "B";
    if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>')) format++;
    if (!format[0] || format[1] || !strchr("?bhilqBHILQefd", *format) || buffer->ndim > WF_MAX_RANK)
        return false;
    uint8_t code = *format == '?'             ? kDLBool
                   : strchr("efd", *format)   ? kDLFloat
                   : strchr("bhilq", *format) ? kDLInt
                                              : kDLUInt;
    array->dtype = (DLDataType){code, (uint8_t)(8 * buffer->itemsize), 1};
    array->data = buffer->buf;
    array->ndim = buffer->ndim;
    if (!buffer->strides) array->strides = NULL;
    for (int axis = 0; axis < buffer->ndim; axis++) {
        array->shape[axis] = buffer->shape[axis];
        if (!array->strides) continue;
        if (buffer->strides[axis] % buffer->itemsize) return false;
        array->strides[axis] = buffer->strides[axis] / buffer->itemsize;
    }
    return (uintptr_t)buffer->buf % (uintptr_t)buffer->itemsize == 0;
}

/* NULL if the object gives none: JAX and CuPy have the protocol, but not for every type and device. */
static Py_buffer *request_buffer(PyObject *object) {
    Py_buffer *buffer = PyObject_CheckBuffer(object) ? PyMem_Malloc(sizeof *buffer) : NULL;
    if (!buffer || PyObject_GetBuffer(object, buffer, PyBUF_RECORDS_RO) == 0) return buffer;
    PyErr_Clear();
    PyMem_Free(buffer);
    return NULL;
}

static wf_tensor *adopt_buffer(Py_buffer *buffer, wf_device *target) {
    int64_t shape[WF_MAX_RANK], strides[WF_MAX_RANK];
    DLTensor array = {.device = {kDLCPU, 0}, .shape = shape, .strides = strides};
    if (describe_buffer(buffer, &array))
        return wrap(&array, buffer->readonly, target, release_buffer, buffer);
    free_buffer(buffer);
    return NULL;
}

/* DLPack. */

static void delete_versioned(void *context) {
    DLManagedTensorVersioned *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

static void delete_unversioned(void *context) {
    DLManagedTensor *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

static void release_versioned(void *managed) { wf_py_release_with_gil(delete_versioned, managed); }
static void release_unversioned(void *managed) { wf_py_release_with_gil(delete_unversioned, managed); }

static wf_tensor *adopt(DLManagedTensorVersioned *managed, wf_device *target) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
        PyErr_Format(wf_py_error, "weft reads version 1 of DLPack, not version %u", managed->version.major);
        release_versioned(managed);
        return NULL;
    }
    /* What is written to a copy would never reach the caller. */
    bool read_only = managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED);
    return wrap(&managed->dl_tensor, read_only, target, release_versioned, managed);
}

static wf_tensor *adopt_capsule(PyObject *capsule, wf_device *target) {
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        PyCapsule_SetName(capsule, "used_dltensor_versioned");
        return adopt(managed, target);
    }
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
    if (!managed) return NULL;
    PyCapsule_SetName(capsule, "used_dltensor");
    /* The old form cannot say whether writing is allowed, and JAX, which forbids it, uses that form. */
    return wrap(&managed->dl_tensor, true, target, release_unversioned, managed);
}

/* Calls __dlpack__, which makes the stream of the array's device wait until the array is ready. */
static PyObject *request_capsule(PyObject *object, PyObject *method, wf_device *target) {
    PyObject *pair = PyObject_CallMethod(object, "__dlpack_device__", NULL);
    int type, ordinal;
    bool parsed = pair && PyArg_Parse(pair, "(ii)", &type, &ordinal);
    Py_XDECREF(pair);
    wf_device *device = parsed ? home_of((DLDevice){type, ordinal}, target) : NULL;
    if (!device) return NULL;

    void *stream = wf_queue_stream(wf_device_queue(device));
    PyObject *keywords =
        Py_BuildValue("{sNs(ii)}", "stream", stream ? PyLong_FromVoidPtr(stream) : Py_NewRef(Py_None),
                      "max_version", DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
    PyObject *nothing = keywords ? PyTuple_New(0) : NULL;
    PyObject *capsule = nothing ? PyObject_Call(method, nothing, keywords) : NULL;
    if (!capsule && nothing && PyErr_ExceptionMatches(PyExc_TypeError)) {
        /* The protocol's way to find a producer from before version 1. */
        PyErr_Clear();
        if (PyDict_DelItemString(keywords, "max_version") == 0)
            capsule = PyObject_Call(method, nothing, keywords);
    }
    Py_XDECREF(nothing);
    Py_XDECREF(keywords);
    return capsule;
}

static wf_tensor *borrow_by_method(PyObject *object, wf_device *target) {
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    PyObject *capsule = method ? request_capsule(object, method, target) : NULL;
    wf_tensor *tensor = capsule ? adopt_capsule(capsule, target) : NULL;
    /* What NumPy refuses to share, it can still copy. */
    if (!method || (!capsule && PyObject_CheckBuffer(object) && PyErr_ExceptionMatches(PyExc_BufferError)))
        PyErr_Clear();
    Py_XDECREF(capsule);
    Py_XDECREF(method);
    return tensor;
}

const DLPackExchangeAPI *wf_py_exchange_table(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const DLPackExchangeAPIHeader *header =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (header && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
    return (const DLPackExchangeAPI *)header;
}

/* For an owner that cannot say which stream it is using. */
static int default_stream(DLDeviceType Py_UNUSED(type), int32_t Py_UNUSED(ordinal), void **stream) {
    *stream = NULL;
    return 0;
}

bool wf_py_order(wf_queue *queue, wf_status order(wf_queue *, void *), DLPackCurrentWorkStream stream) {
    void *current;
    return stream(kDLCUDA, wf_device_ordinal(wf_queue_device(queue)), &current) == 0 &&
           wf_py_check(order(queue, current));
}

static void release_tensor(void *tensor) { wf_tensor_free(tensor); }

/* The CPU and the reference device share memory. */
static wf_tensor *borrow_tensor(wf_tensor *tensor, wf_device *target) {
    wf_device *device = wf_tensor_device(tensor);
    wf_tensor_retain(tensor);
    if (device == target || wf_py_is_gpu(device) || wf_py_is_gpu(target)) return tensor;
    wf_tensor *shared =
        wf_tensor_wrap(wf_device_queue(target), wf_tensor_data(tensor), wf_tensor_dtype(tensor),
                       wf_tensor_rank(tensor), wf_tensor_shape(tensor), wf_tensor_strides(tensor),
                       wf_tensor_flags(tensor) & WF_TENSOR_READ_ONLY, release_tensor, tensor);
    if (shared) return shared;
    wf_py_raise();
    wf_tensor_free(tensor);
    return NULL;
}

wf_tensor *wf_py_borrow(PyObject *array, wf_device *target, DLPackCurrentWorkStream *stream) {
    wf_tensor *tensor = wf_py_tensor_of(array);
    if (tensor) return borrow_tensor(tensor, target);
    Py_buffer *buffer = request_buffer(array);
    if (buffer) return adopt_buffer(buffer, target);

    const DLPackExchangeAPI *table = wf_py_exchange_table((PyObject *)Py_TYPE(array));
    DLManagedTensorVersioned *managed;
    if (!table)
        tensor = borrow_by_method(array, target);
    else if (table->managed_tensor_from_py_object_no_sync(array, &managed) == 0)
        tensor = adopt(managed, target);
    if (tensor && wf_py_is_gpu(wf_tensor_device(tensor)))
        *stream = table ? table->current_work_stream : default_stream;
    return tensor;
}
