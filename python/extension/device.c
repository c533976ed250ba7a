/* Devices. Python knows them by name. Each is opened once and never closed, since starting CUDA is slow. */
#include "extension.h"

static PyObject *open_devices; /* from names to the addresses of handles */

wf_device *wf_py_device(PyObject *name) {
    const char *text;
    if (!PyArg_Parse(name, "s;a device is named by a string, such as 'cuda' or 'cpu'", &text)) return NULL;
    PyObject *known = PyDict_GetItem(open_devices, name);
    if (known) return PyLong_AsVoidPtr(known);

    wf_device *device;
    WITHOUT_GIL(device = wf_device_open(text));
    if (!device) return wf_py_raise();
    PyObject *address = PyLong_FromVoidPtr(device);
    bool stored = address && PyDict_SetItem(open_devices, name, address) == 0;
    Py_XDECREF(address);
    return stored ? device : NULL;
}

wf_device *wf_py_device_at(DLDevice place) {
    PyObject *name;
    switch (place.device_type) {
    case kDLCPU:
    case kDLCUDAHost: name = PyUnicode_FromString("cpu"); break;
    case kDLCUDA:
    case kDLCUDAManaged: name = PyUnicode_FromFormat("cuda:%d", place.device_id); break;
    default:
        name =
            PyErr_Format(wf_py_error, "weft cannot reach DLPack's device type %d: move the array to the host",
                         (int)place.device_type);
    }
    wf_device *device = name ? wf_py_device(name) : NULL;
    Py_XDECREF(name);
    return device;
}

bool wf_py_is_gpu(const wf_device *device) { return wf_device_get_kind(device) == WF_DEVICE_CUDA; }

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *name) {
    wf_device *device = wf_py_device(name);
    return device ? Py_BuildValue("ss", wf_device_name(device), wf_device_description(device)) : NULL;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *name) {
    wf_device *device = wf_py_device(name);
    if (!device) return NULL;
    wf_status status;
    WITHOUT_GIL(status = wf_device_wait(device));
    return wf_py_none_or_raise(status);
}

bool wf_py_add_devices(PyObject *module) {
    static PyMethodDef functions[] = {
        {"describe", describe, METH_O, NULL},
        {"synchronize", synchronize, METH_O, NULL},
        {0},
    };
    open_devices = PyDict_New();
    return open_devices && PyModule_AddFunctions(module, functions) == 0;
}
