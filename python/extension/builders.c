/* _core.build: a Python function for each line of builders.def, which the compiler checks against the
 * headers.
 *
 * A builder's arguments are written out twice. The first time converts them, once each; only if all went well
 * does the second call the library. */
#include "extension.h"

enum { MAX_ARGUMENTS = 10 };

typedef struct argument {
    bool converted;
    int32_t count;
    union {
        wf_node *node;
        int64_t integer;
        double real;
        const char *text;
        PyObject *context;
    };
    int64_t *int64s, int64_storage[WF_MAX_RANK];
    int32_t *int32s, int32_storage[WF_MAX_RANK];
    wf_node **nodes;   /* owned */
    PyObject *updated; /* the list that gets the nodes back */
} argument;

typedef struct call {
    PyObject *const *objects;
    Py_ssize_t count;
    argument arguments[MAX_ARGUMENTS];
} call;

/* On failure a converter just leaves an exception. */
typedef void converter(PyObject *object, argument *argument);

static argument *convert(call *call, int position, converter *converter) {
    argument *argument = &call->arguments[position];
    if (argument->converted || PyErr_Occurred()) return argument;
    argument->converted = true;
    if (position < call->count)
        converter(call->objects[position], argument);
    else
        PyErr_SetString(PyExc_TypeError, "too few arguments");
    return argument;
}

static void to_node(PyObject *object, argument *argument) { argument->node = wf_py_operand(object); }

static void to_optional(PyObject *object, argument *argument) {
    if (object != Py_None) to_node(object, argument);
}

static int32_t narrowed(int64_t value) {
    if (value < INT32_MIN || value > INT32_MAX)
        PyErr_Format(wf_py_error, "%lld is out of range", (long long)value);
    return (int32_t)value;
}

static void to_int64(PyObject *object, argument *argument) { argument->integer = PyLong_AsLongLong(object); }
static void to_int(PyObject *object, argument *argument) {
    argument->count = narrowed(PyLong_AsLongLong(object));
}
static void to_flag(PyObject *object, argument *argument) { argument->integer = PyObject_IsTrue(object); }
static void to_real(PyObject *object, argument *argument) { argument->real = PyFloat_AsDouble(object); }
static void to_text(PyObject *object, argument *argument) { PyArg_Parse(object, "s", &argument->text); }

static void to_bytes(PyObject *object, argument *argument) {
    argument->context = PyByteArray_Check(object) ? object : PyErr_Format(PyExc_TypeError, "not a bytearray");
}

static void to_int64s(PyObject *object, argument *argument) {
    if (object != Py_None && wf_py_read_integers(object, &argument->count, argument->int64_storage))
        argument->int64s = argument->int64_storage;
}

static void to_int32s(PyObject *object, argument *argument) {
    to_int64s(object, argument);
    if (!argument->int64s) return;
    argument->int32s = argument->int32_storage;
    for (int32_t i = 0; i < argument->count; i++) argument->int32s[i] = narrowed(argument->int64s[i]);
}

static void to_node_array(PyObject *object, argument *argument, bool optional) {
    PyObject *tuple = PySequence_Tuple(object);
    if (!tuple) return;
    argument->count = narrowed(PyTuple_Size(tuple));
    argument->nodes = PyMem_Calloc((size_t)PyTuple_Size(tuple), sizeof(wf_node *));
    if (!argument->nodes) PyErr_NoMemory();
    for (int32_t i = 0; argument->nodes && i < argument->count && !PyErr_Occurred(); i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (!optional || item != Py_None) argument->nodes[i] = wf_py_operand(item);
    }
    Py_DECREF(tuple);
}

static void to_nodes(PyObject *object, argument *argument) { to_node_array(object, argument, false); }

static void to_updated(PyObject *object, argument *argument) {
    argument->updated = object;
    to_node_array(object, argument, true);
}

static int32_t count_of(call *call, int position) {
    if (PyErr_Occurred() || position >= call->count) return 0;
    return narrowed(PySequence_Size(call->objects[position]));
}

static wf_node **matched(call *call, int position, int model, converter *converter) {
    argument *argument = convert(call, position, converter);
    int32_t wanted = count_of(call, model);
    if (!PyErr_Occurred() && argument->count != wanted)
        PyErr_Format(wf_py_error, "expected %d values, but got %d", wanted, argument->count);
    return argument->nodes;
}

/* The context is a Python function and the number of gradients that it must give. */
static wf_status call_rule(void *context, wf_node *cotangent, wf_node **gradients) {
    PyObject *function = PyTuple_GetItem(context, 0);
    Py_ssize_t count = PyLong_AsSsize_t(PyTuple_GetItem(context, 1));
    PyObject *list =
        PyErr_Occurred() ? NULL : PyObject_CallFunction(function, "N", wf_py_value_new(cotangent));
    for (Py_ssize_t i = 0; list && i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PyList_GetItem(list, i);
        gradients[i] = item ? wf_py_operand(item) : NULL;
    }
    Py_XDECREF(list);
    return PyErr_Occurred() ? WF_ERROR_ARGUMENT : WF_OK;
}

static void to_object(PyObject *object, argument *argument) { argument->context = object; }

static void *rule_context(call *call, int position, int inputs) {
    argument *argument = &call->arguments[position];
    if (argument->converted) return argument->context;
    int32_t count = count_of(call, inputs);
    convert(call, position, to_object);
    if (PyErr_Occurred()) return NULL;
    argument->context = Py_BuildValue("Oi", argument->context, count);
    if (argument->context) wf_py_keep(argument->context);
    Py_XDECREF(argument->context);
    return argument->context;
}

static const void *bytes_of(const argument *argument) {
    return argument->context ? PyByteArray_AsString(argument->context) : NULL;
}

static size_t size_of(const argument *argument) {
    return argument->context ? (size_t)PyByteArray_Size(argument->context) : 0;
}

#define GRAPH graph
#define NODE(i) convert(&call, i, to_node)->node
#define OPTIONAL(i) convert(&call, i, to_optional)->node
#define INT(i) convert(&call, i, to_int)->count
#define INT64(i) convert(&call, i, to_int64)->integer
#define FLAG(i) (convert(&call, i, to_flag)->integer != 0)
#define REAL(i) convert(&call, i, to_real)->real
#define TEXT(i) convert(&call, i, to_text)->text
#define INT64S(i) convert(&call, i, to_int64s)->int64s
#define SHAPE(i) convert(&call, i, to_int64s)->count, INT64S(i)
#define AXES(i) convert(&call, i, to_int32s)->count, convert(&call, i, to_int32s)->int32s
#define NODES(i) convert(&call, i, to_nodes)->count, convert(&call, i, to_nodes)->nodes
#define COUNT(i) count_of(&call, i)
#define MATCHED(i, model) matched(&call, i, model, to_nodes)
#define UPDATED(i, model) matched(&call, i, model, to_updated)
#define BYTES(i) bytes_of(convert(&call, i, to_bytes)), size_of(convert(&call, i, to_bytes))
#define RULE(i, inputs) call_rule, rule_context(&call, i, inputs)

static bool converted(int Py_UNUSED(first), ...) { return !PyErr_Occurred(); }

static PyObject *status_result(wf_status status) {
    return status == WF_OK ? Py_NewRef(Py_None) : wf_py_raise_from_graph();
}

static PyObject *finish(call *call, PyObject *result) {
    for (argument *argument = call->arguments; argument < call->arguments + MAX_ARGUMENTS; argument++) {
        for (int32_t i = 0; result && argument->updated && i < argument->count; i++) {
            PyObject *value = wf_py_value_new(argument->nodes[i]);
            if (!value || PyList_SetItem(argument->updated, i, value) < 0) Py_CLEAR(result);
        }
        PyMem_Free(argument->nodes);
    }
    return result;
}

#define RESULT(expression)                                                                                   \
    _Generic((expression), wf_node * : wf_py_value_new, wf_status : status_result)(expression)

#define BUILDER(name, ...)                                                                                   \
    static PyObject *build_##name(PyObject *Py_UNUSED(module), PyObject *const *objects, Py_ssize_t count) { \
        wf_graph *graph = wf_py_graph();                                                                     \
        call call = {.objects = objects, .count = count};                                                    \
        return finish(&call, graph && converted(0, __VA_ARGS__) ? RESULT(wf_##name(__VA_ARGS__)) : NULL);    \
    }
#include "builders.def"
#undef BUILDER

static PyObject *build_operand(PyObject *Py_UNUSED(module), PyObject *object) {
    wf_node *node = wf_py_graph() ? wf_py_operand(object) : NULL;
    return node ? wf_py_value_new(node) : NULL;
}

/* A list of each op's name, arity and documentation, by the index that `apply` takes. */
static PyObject *elementwise_ops(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyObject *table = PyList_New(wf_elementwise_count());
    for (int32_t i = 0; table && i < wf_elementwise_count(); i++) {
        PyObject *row =
            Py_BuildValue("sis", wf_elementwise_name(i), wf_elementwise_arity(i), wf_elementwise_doc(i));
        if (!row || PyList_SetItem(table, i, row) < 0) Py_CLEAR(table);
    }
    return table;
}

bool wf_py_add_builders(PyObject *module) {
    static PyMethodDef builders[] = {
#define BUILDER(name, ...) {#name, METHOD(build_##name), METH_FASTCALL, NULL},
#include "builders.def"
        {"operand", build_operand, METH_O, NULL},
        {0},
    };
    static PyMethodDef functions[] = {{"elementwise_ops", elementwise_ops, METH_NOARGS, NULL}, {0}};
    PyObject *build = PyModule_New("weft._core.build");
    bool added = build && PyModule_AddFunctions(build, builders) == 0 &&
                 PyModule_AddObjectRef(module, "build", build) == 0;
    Py_XDECREF(build);
    return added && PyModule_AddFunctions(module, functions) == 0;
}
