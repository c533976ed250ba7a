/* Walks nested dicts, lists and tuples. Signatures, traces and results all use this one order: sequences by
 * position, and dicts as inserted. A copy keeps the type of a named tuple, and of no other subclass. */
#include "extension.h"

enum { MAX_DEPTH = 64 };

bool wf_py_is_branch(PyObject *tree) {
    return PyType_HasFeature(Py_TYPE(tree),
                             Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS);
}

/* A visitor may run Python code that changes the branch, so this holds what it passes on. */
static bool visit_child(PyObject *child, const wf_py_path *path, wf_py_visitor *visitor, void *context) {
    Py_INCREF(child);
    Py_XINCREF(path->key);
    bool visited = visitor(context, child, path);
    Py_XDECREF(path->key);
    Py_DECREF(child);
    return visited;
}

bool wf_py_visit(PyObject *branch, const wf_py_path *path, wf_py_visitor *visitor, void *context) {
    if (path->depth == MAX_DEPTH) {
        PyErr_Format(wf_py_error, "dicts, lists and tuples are nested more than %d deep", MAX_DEPTH);
        return false;
    }
    wf_py_path step = {.parent = path, .depth = path->depth + 1};
    PyObject *child;
    if (PyDict_Check(branch)) {
        while (PyDict_Next(branch, &step.position, &step.key, &child))
            if (!visit_child(child, &step, visitor, context)) return false;
        return true;
    }
    bool list = PyList_Check(branch);
    for (; step.position < Py_SIZE(branch); step.position++) {
        child = list ? PyList_GetItem(branch, step.position) : PyTuple_GetItem(branch, step.position);
        if (!visit_child(child, &step, visitor, context)) return false;
    }
    return true;
}

typedef struct mapping {
    wf_py_mapper *mapper;
    void *context;
    PyObject *copy; /* the dict or list being filled */
} mapping;

static PyObject *map_at(PyObject *tree, const wf_py_path *path, wf_py_mapper *mapper, void *context);

static bool map_child(void *context, PyObject *child, const wf_py_path *path) {
    mapping *mapping = context;
    PyObject *mapped = map_at(child, path, mapping->mapper, mapping->context);
    if (!mapped) return false;
    int status =
        path->key ? PyDict_SetItem(mapping->copy, path->key, mapped) : PyList_Append(mapping->copy, mapped);
    Py_DECREF(mapped);
    return status == 0;
}

static PyObject *map_at(PyObject *tree, const wf_py_path *path, wf_py_mapper *mapper, void *context) {
    if (!wf_py_is_branch(tree)) return mapper(context, tree, path);
    mapping mapping = {mapper, context, PyDict_Check(tree) ? PyDict_New() : PyList_New(0)};
    if (mapping.copy && !wf_py_visit(tree, path, map_child, &mapping)) Py_CLEAR(mapping.copy);
    if (!mapping.copy || !PyTuple_Check(tree)) return mapping.copy;

    bool named = !PyTuple_CheckExact(tree) && PyObject_HasAttrString(tree, "_make");
    PyObject *tuple =
        named ? PyObject_CallMethod(tree, "_make", "O", mapping.copy) : PyList_AsTuple(mapping.copy);
    Py_DECREF(mapping.copy);
    return tuple;
}

PyObject *wf_py_map(PyObject *tree, wf_py_mapper *mapper, void *context) {
    return map_at(tree, &(wf_py_path){0}, mapper, context);
}

static PyObject *call_with_path(void *function, PyObject *leaf, const wf_py_path *path) {
    PyObject *keys = PyTuple_New(path->depth);
    for (; keys && path->parent; path = path->parent) {
        PyObject *key = path->key ? Py_NewRef(path->key) : PyLong_FromSsize_t(path->position);
        if (!key || PyTuple_SetItem(keys, path->depth - 1, key) < 0) Py_CLEAR(keys);
    }
    return keys ? PyObject_CallFunction(function, "ON", leaf, keys) : NULL;
}

static PyObject *map_tree(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function, *tree;
    return PyArg_ParseTuple(arguments, "OO", &function, &tree) ? wf_py_map(tree, call_with_path, function)
                                                               : NULL;
}

bool wf_py_add_trees(PyObject *module) {
    static PyMethodDef functions[] = {{"map_tree", map_tree, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
