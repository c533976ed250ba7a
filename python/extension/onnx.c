/* The functions behind weft.onnx. A model is a capsule. Names need not be UTF-8, so they cross as bytes. */
#include "extension.h"

#include <weft/onnx.h>

static const char capsule_name[] = "weft.onnx.Model";

static void free_model(PyObject *capsule) { wf_onnx_free(PyCapsule_GetPointer(capsule, capsule_name)); }

static int as_model(PyObject *capsule, wf_onnx_model **model) {
    return (*model = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

static PyObject *adopt(wf_onnx_model *model) {
    PyObject *capsule = model ? PyCapsule_New(model, capsule_name, free_model) : wf_py_raise();
    if (!capsule) wf_onnx_free(model);
    return capsule;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    wf_onnx_model *model;
    WITHOUT_GIL(model = wf_onnx_load(path));
    return adopt(model);
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *data;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "y#", &data, &bytes)) return NULL;
    wf_onnx_model *model;
    WITHOUT_GIL(model = wf_onnx_parse(data, (size_t)bytes, NULL));
    return adopt(model);
}

/* A length and a name for each axis, or None. */
static PyObject *shape_of(const wf_onnx_model *model, int32_t index) {
    int32_t rank = wf_onnx_tensor_rank(model, index);
    PyObject *shape = rank < 0 ? Py_NewRef(Py_None) : PyTuple_New(rank);
    for (int32_t axis = 0; shape && axis < rank; axis++) {
        PyObject *dim = Py_BuildValue("Ly", (long long)wf_onnx_tensor_shape(model, index)[axis],
                                      wf_onnx_tensor_dim_name(model, index, axis));
        if (!dim || PyTuple_SetItem(shape, axis, dim) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *tensors(PyObject *Py_UNUSED(module), PyObject *capsule) {
    wf_onnx_model *model;
    if (!as_model(capsule, &model)) return NULL;
    PyObject *list = PyList_New(wf_onnx_tensor_count(model));
    for (int32_t i = 0; list && i < wf_onnx_tensor_count(model); i++) {
        PyObject *row = Py_BuildValue("yiiN", wf_onnx_tensor_name(model, i), wf_onnx_tensor_role(model, i),
                                      wf_onnx_tensor_dtype(model, i), shape_of(model, i));
        if (!row || PyList_SetItem(list, i, row) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *weight(PyObject *Py_UNUSED(module), PyObject *arguments) {
    wf_onnx_model *model;
    int index;
    PyObject *name;
    if (!PyArg_ParseTuple(arguments, "O&iO", as_model, &model, &index, &name)) return NULL;
    wf_device *device = wf_py_device(name);
    const void *data = device ? wf_onnx_tensor_data(model, index) : NULL;
    if (!data) return wf_py_raise();
    wf_tensor *tensor =
        wf_tensor_empty(wf_device_queue(device), wf_onnx_tensor_dtype(model, index),
                        wf_onnx_tensor_rank(model, index), wf_onnx_tensor_shape(model, index), NULL, 0);
    PyObject *result = wf_py_tensor_new(tensor);
    if (result && !wf_py_check(wf_tensor_write(tensor, data, (size_t)wf_tensor_bytes(tensor))))
        Py_CLEAR(result);
    return result;
}

static bool set_nodes(wf_onnx_options *options, PyObject *given) {
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(given, &at, &key, &value);) {
        char *name;
        wf_node *node = PyBytes_AsStringAndSize(key, &name, NULL) < 0 ? NULL : wf_py_operand(value);
        if (!node || !wf_py_check(wf_onnx_options_set_node(options, name, node))) return false;
    }
    return true;
}

static PyObject *outputs_of(const wf_onnx_model *model, wf_node *const *nodes) {
    PyObject *outputs = PyList_New(0);
    for (int32_t i = 0; outputs && i < wf_onnx_tensor_count(model); i++) {
        if (wf_onnx_tensor_role(model, i) != WF_ONNX_OUTPUT) continue;
        PyObject *value = wf_py_value_new(nodes[i]);
        if (!value || PyList_Append(outputs, value) < 0) Py_CLEAR(outputs);
        Py_XDECREF(value);
    }
    return outputs;
}

static PyObject *import(PyObject *Py_UNUSED(module), PyObject *arguments) {
    wf_onnx_model *model;
    PyObject *given, *outputs = NULL;
    wf_graph *graph = wf_py_graph();
    if (!graph || !PyArg_ParseTuple(arguments, "O&O!", as_model, &model, &PyDict_Type, &given)) return NULL;
    wf_node **nodes = PyMem_Calloc((size_t)wf_onnx_tensor_count(model), sizeof *nodes);
    wf_onnx_options *options = wf_onnx_options_new();
    if (!nodes || !options)
        PyErr_NoMemory();
    else if (set_nodes(options, given))
        outputs = wf_onnx_import(graph, model, options, nodes) ? wf_py_raise_from_graph()
                                                               : outputs_of(model, nodes);
    wf_onnx_options_free(options);
    PyMem_Free(nodes);
    return outputs;
}

bool wf_py_add_onnx(PyObject *module) {
    static PyMethodDef functions[] = {
        {"onnx_load", load, METH_VARARGS, NULL},     {"onnx_parse", parse, METH_VARARGS, NULL},
        {"onnx_tensors", tensors, METH_O, NULL},     {"onnx_weight", weight, METH_VARARGS, NULL},
        {"onnx_import", import, METH_VARARGS, NULL}, {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
