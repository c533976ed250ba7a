/* The module weft._core, its exception, and the plumbing that its types share. */
#include "extension.h"

PyObject *wf_py_error;

/* Debian's libjansson.a refers to stdin in a way that only a program may, from json_loadf, which weft never
 * calls. The linker points it here instead. */
FILE *__wrap_stdin; // NOLINT(bugprone-reserved-identifier)

void *wf_py_raise(void) {
    if (!PyErr_Occurred()) PyErr_Format(wf_py_error, "%s", wf_last_error());
    return NULL;
}

bool wf_py_check(wf_status status) {
    if (status != WF_OK) wf_py_raise();
    return status == WF_OK;
}

PyObject *wf_py_none_or_raise(wf_status status) { return wf_py_check(status) ? Py_NewRef(Py_None) : NULL; }

PyObject *wf_py_text(char *text) {
    if (!text) return wf_py_raise();
    PyObject *string = PyUnicode_FromFormat("%s", text);
    wf_free(text);
    return string;
}

PyTypeObject *wf_py_add_type(PyObject *module, PyType_Spec *spec, PyMethodDef *functions) {
    if (functions && PyModule_AddFunctions(module, functions) < 0) return NULL;
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

void wf_py_free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

PyObject *wf_py_use_subclass(PyTypeObject **class, PyObject *subclass) {
    if (!PyType_Check(subclass) || !PyType_IsSubtype((PyTypeObject *)subclass, *class))
        return PyErr_Format(PyExc_TypeError, "%R is not a subclass of %R", subclass, *class);
    *class = (PyTypeObject *)Py_NewRef(subclass);
    return Py_NewRef(subclass);
}

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weft._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    wf_py_error = PyErr_NewExceptionWithDoc(
        "weft.Error", "A bad graph or argument, or a failure of a device or its compiler.", NULL, NULL);
    if (PyModule_AddObjectRef(module, "Error", wf_py_error) == 0 &&
        PyModule_AddStringConstant(module, "version", wf_version()) == 0 && wf_py_add_devices(module) &&
        wf_py_add_tensors(module) && wf_py_add_trees(module) && wf_py_add_graphs(module) &&
        wf_py_add_builders(module) && wf_py_add_plans(module) && wf_py_add_functions(module) &&
        wf_py_add_onnx(module) && wf_py_add_formats(module))
        return module;
    Py_DECREF(module);
    return NULL;
}
