/* .npy and safetensors files. Paths are bytes. */
#include "extension.h"

static PyObject *load_npy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    PyObject *name;
    wf_device *device = PyArg_ParseTuple(arguments, "yO", &path, &name) ? wf_py_device(name) : NULL;
    if (!device) return NULL;
    wf_tensor *tensor;
    WITHOUT_GIL(tensor = wf_npy_load(path, device));
    return wf_py_tensor_new(tensor);
}

static bool read_tensor(PyObject *object, wf_tensor **tensor) {
    return (*tensor = wf_py_tensor_of(object)) || PyErr_Format(PyExc_TypeError, "%R is not a tensor", object);
}

static PyObject *save_npy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    PyObject *object;
    wf_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "yO", &path, &object) || !read_tensor(object, &tensor)) return NULL;
    wf_status status;
    WITHOUT_GIL(status = wf_npy_save(path, tensor));
    return wf_py_none_or_raise(status);
}

static wf_safetensors *open_file(const char *path) {
    wf_safetensors *file;
    WITHOUT_GIL(file = wf_safetensors_open(path));
    return file ? file : wf_py_raise();
}

/* Takes the value, which may be NULL from a failure. On any failure the dict is let go. */
static void add_item(PyObject **dict, const char *key, PyObject *value) {
    if (!value || PyDict_SetItemString(*dict, key, value) < 0) Py_CLEAR(*dict);
    Py_XDECREF(value);
}

/* With no device, the tensors are mapped. */
static PyObject *load_safetensors(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    PyObject *device_name;
    wf_device *device = NULL;
    if (!PyArg_ParseTuple(arguments, "yO", &path, &device_name) ||
        (device_name != Py_None && !(device = wf_py_device(device_name))))
        return NULL;
    wf_safetensors *file = open_file(path);
    PyObject *tensors = file ? PyDict_New() : NULL;
    for (int32_t i = 0; tensors && i < wf_safetensors_count(file); i++) {
        const char *name = wf_safetensors_name(file, i);
        wf_tensor *tensor;
        WITHOUT_GIL(tensor =
                        device ? wf_safetensors_load(file, name, device) : wf_safetensors_map(file, name));
        add_item(&tensors, name, wf_py_tensor_new(tensor));
    }
    wf_safetensors_close(file);
    return tensors;
}

static PyObject *safetensors_metadata(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    wf_safetensors *file = PyArg_ParseTuple(arguments, "y", &path) ? open_file(path) : NULL;
    PyObject *metadata = file ? PyDict_New() : NULL;
    for (int32_t i = 0; metadata && i < wf_safetensors_metadata_count(file); i++) {
        const char *key = wf_safetensors_metadata_key(file, i);
        add_item(&metadata, key, PyUnicode_FromString(wf_safetensors_metadata(file, key)));
    }
    wf_safetensors_close(file);
    return metadata;
}

/* The tensors and the metadata are tuples of pairs, which no other thread can change meanwhile. */
static PyObject *save_safetensors(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    PyObject *named, *metadata, *object;
    if (!PyArg_ParseTuple(arguments, "yO!O!", &path, &PyTuple_Type, &named, &PyTuple_Type, &metadata))
        return NULL;
    Py_ssize_t count = PyTuple_Size(named), pairs = PyTuple_Size(metadata);
    wf_tensor **tensors = PyMem_New(wf_tensor *, count);
    const char **names = PyMem_New(const char *, count), **keys = PyMem_New(const char *, pairs);
    const char **values = PyMem_New(const char *, pairs);

    bool read = (tensors && names && keys && values) || PyErr_NoMemory();
    for (Py_ssize_t i = 0; read && i < count; i++)
        read = PyArg_ParseTuple(PyTuple_GetItem(named, i), "sO;a tensor's name is a string", &names[i],
                                &object) &&
               read_tensor(object, &tensors[i]);
    for (Py_ssize_t i = 0; read && i < pairs; i++)
        read = PyArg_ParseTuple(PyTuple_GetItem(metadata, i), "ss;metadata maps strings to strings", &keys[i],
                                &values[i]);
    wf_status status = WF_OK;
    if (read)
        WITHOUT_GIL(
            status = wf_safetensors_save(path, (int32_t)count, names, tensors, (int32_t)pairs, keys, values));
    PyMem_Free(tensors);
    PyMem_Free(names);
    PyMem_Free(keys);
    PyMem_Free(values);
    return read ? wf_py_none_or_raise(status) : NULL;
}

bool wf_py_add_formats(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load_npy", load_npy, METH_VARARGS, NULL},
        {"save_npy", save_npy, METH_VARARGS, NULL},
        {"load_safetensors", load_safetensors, METH_VARARGS, NULL},
        {"safetensors_metadata", safetensors_metadata, METH_VARARGS, NULL},
        {"save_safetensors", save_safetensors, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
