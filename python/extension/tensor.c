/* _core.Tensor, the base of weft.Tensor: one reference to a wf_tensor, which is never NULL. */
#include "extension.h"

typedef struct tensor_object {
    PyObject base;
    wf_tensor *tensor;
} tensor_object;

static PyTypeObject *tensor_class;

static wf_tensor *handle(PyObject *self) { return ((tensor_object *)self)->tensor; }

PyObject *wf_py_tensor_new(wf_tensor *tensor) {
    if (!tensor) return wf_py_raise();
    PyObject *self = PyType_GenericAlloc(tensor_class, 0);
    if (self)
        ((tensor_object *)self)->tensor = tensor;
    else
        wf_tensor_free(tensor);
    return self;
}

wf_tensor *wf_py_tensor_of(PyObject *object) {
    return Py_IS_TYPE(object, tensor_class) ? handle(object) : NULL;
}

static void dealloc(PyObject *self) {
    wf_tensor_free(handle(self));
    wf_py_free_object(self);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(wf_tensor_dtype(handle(self)));
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return wf_py_tuple_of(wf_tensor_rank(handle(self)), wf_tensor_shape(handle(self)));
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure)) {
    return wf_py_tuple_of(wf_tensor_rank(handle(self)), wf_tensor_strides(handle(self)));
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(wf_device_name(wf_tensor_device(handle(self))));
}

static PyObject *get_address(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromVoidPtr(wf_tensor_data(handle(self)));
}

static PyObject *get_read_only(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(wf_tensor_flags(handle(self)) & WF_TENSOR_READ_ONLY);
}

static PyObject *view(PyObject *self, PyObject *arguments) {
    long long offset;
    int dtype;
    PyObject *shape_object, *strides_object;
    int32_t rank, stride_count;
    int64_t shape[WF_MAX_RANK], strides[WF_MAX_RANK] = {0};
    if (!PyArg_ParseTuple(arguments, "LiOO", &offset, &dtype, &shape_object, &strides_object) ||
        !wf_py_read_integers(shape_object, &rank, shape) ||
        !wf_py_read_integers(strides_object, &stride_count, strides))
        return NULL;
    return wf_py_tensor_new(wf_tensor_view(handle(self), offset, dtype, rank, shape, strides));
}

static bool is_uncaptured(const wf_tensor *tensor) {
    if (!wf_py_capture(wf_tensor_device(tensor))) return true;
    PyErr_SetString(wf_py_error,
                    "a CUDA Graph is being captured, and a read, write or copy would happen now, not in "
                    "its replays: copy in a jitted function");
    return false;
}

static PyObject *read_into(PyObject *self, PyObject *arguments) {
    Py_buffer destination;
    if (!is_uncaptured(handle(self)) || !PyArg_ParseTuple(arguments, "w*", &destination)) return NULL;
    wf_status status;
    WITHOUT_GIL(status = wf_tensor_read(handle(self), destination.buf, (size_t)destination.len));
    PyBuffer_Release(&destination);
    return wf_py_none_or_raise(status);
}

static PyObject *copy_from(PyObject *self, PyObject *arguments) {
    PyObject *source;
    if (!PyArg_ParseTuple(arguments, "O!", tensor_class, &source) || !is_uncaptured(handle(self)) ||
        !is_uncaptured(handle(source)))
        return NULL;
    wf_status status;
    WITHOUT_GIL(status = wf_tensor_copy(handle(self), handle(source)));
    return wf_py_none_or_raise(status);
}

static PyObject *export(PyObject *self, PyObject *arguments) {
    Py_ssize_t stream;
    int versioned, copied;
    if (!PyArg_ParseTuple(arguments, "npp", &stream, &versioned, &copied)) return NULL;
    return wf_py_export(handle(self), stream, versioned, copied);
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *name, *shape_object;
    int dtype, zeroed;
    int32_t rank;
    int64_t shape[WF_MAX_RANK];
    if (!PyArg_ParseTuple(arguments, "OiOp", &name, &dtype, &shape_object, &zeroed) ||
        !wf_py_read_integers(shape_object, &rank, shape))
        return NULL;
    wf_device *device = wf_py_device(name);
    if (!device) return NULL;
    wf_tensor *tensor;
    WITHOUT_GIL(tensor = zeroed ? wf_tensor_new(device, dtype, rank, shape)
                                : wf_tensor_empty(wf_device_queue(device), dtype, rank, shape, NULL, 0));
    return wf_py_tensor_new(tensor);
}

static PyObject *borrow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *array, *name;
    if (!PyArg_ParseTuple(arguments, "OO", &array, &name)) return NULL;
    wf_device *device = wf_py_device(name);
    if (!device) return NULL;
    DLPackCurrentWorkStream stream = NULL;
    wf_tensor *tensor = wf_py_borrow(array, device, &stream);
    if (!tensor) return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    PyObject *result = wf_py_tensor_new(tensor);
    if (result && stream && !wf_py_order(wf_tensor_queue(tensor), wf_queue_after_stream, stream))
        Py_CLEAR(result);
    return result;
}

static PyObject *use_tensor_class(PyObject *Py_UNUSED(module), PyObject *subclass) {
    return wf_py_use_subclass(&tensor_class, subclass);
}

bool wf_py_add_tensors(PyObject *module) {
    static PyGetSetDef properties[] = {
        {"_dtype", get_dtype, NULL, NULL, NULL},
        {"shape", get_shape, NULL, "The length of each axis.", NULL},
        {"strides", get_strides, NULL, "The step along each axis, in elements.", NULL},
        {"device", get_device, NULL, "The device's name: 'cuda:0', 'cpu' or 'reference'.", NULL},
        {"address", get_address, NULL, "The address of the first element.", NULL},
        {"read_only", get_read_only, NULL, "Whether the memory's owner forbids writing it.", NULL},
        {0},
    };
    static PyMethodDef methods[] = {
        {"_view", view, METH_VARARGS, NULL},
        {"_read_into", read_into, METH_VARARGS, NULL},
        {"_copy_from", copy_from, METH_VARARGS, NULL},
        {"_export", export, METH_VARARGS, NULL},
        {0},
    };
    static PyMethodDef functions[] = {
        {"allocate", allocate, METH_VARARGS, NULL},
        {"borrow", borrow, METH_VARARGS, NULL},
        {"use_tensor_class", use_tensor_class, METH_O, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, dealloc}, {Py_tp_getset, properties}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"weft._core.Tensor", sizeof(tensor_object), 0,
                               Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    tensor_class = wf_py_add_type(module, &spec, functions);
    return tensor_class != NULL;
}
