/* torch.cuda.graph. A call inside it must join the graph even if none of its arguments is PyTorch's, as when
 * it is given another call's result, so PyTorch is asked for its current stream whenever it has been
 * imported. */
#include "extension.h"

#include <stdatomic.h>

static _Atomic(DLPackCurrentWorkStream) torch_stream;

void wf_py_find_torch(void) {
    static bool found;
    static PyObject *name;
    if (found) return;
    if (!name) name = PyUnicode_InternFromString("torch");
    PyObject *torch = name ? PyDict_GetItem(PyImport_GetModuleDict(), name) : NULL;
    PyObject *type = torch ? PyObject_GetAttrString(torch, "Tensor") : NULL;
    if (!type) return PyErr_Clear();
    const DLPackExchangeAPI *table = wf_py_exchange_table(type);
    Py_DECREF(type);
    if (table) torch_stream = table->current_work_stream;
    found = true;
}

void *wf_py_known_capture(wf_device *device) {
    DLPackCurrentWorkStream current = torch_stream;
    void *stream = NULL;
    if (!current || !wf_py_is_gpu(device)) return NULL;
    if (current(kDLCUDA, wf_device_ordinal(device), &stream) == 0)
        return wf_stream_is_captured(device, stream) ? stream : NULL;
    /* This PyTorch cannot use the GPU. */
    torch_stream = NULL;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyErr_Clear();
    PyGILState_Release(gil);
    return NULL;
}

void *wf_py_capture(wf_device *device) {
    wf_py_find_torch();
    return wf_py_known_capture(device);
}

static void drop_reference(void *object) { Py_DECREF((PyObject *)object); }
static void release_object(void *object) { wf_py_release_with_gil(drop_reference, object); }

bool wf_py_hold(wf_device *device, void *stream, PyObject *object) {
    if (!wf_py_check(wf_stream_hold(device, stream, release_object, object))) return false;
    Py_INCREF(object);
    return true;
}
