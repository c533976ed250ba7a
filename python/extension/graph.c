/* _core.Graph and _core.Node, the bases of a trace and of its values, and each thread's current trace.
 *
 * A node keeps its graph alive, and is an operand only while that graph is current. */
#include "extension.h"

typedef struct graph_object {
    PyObject base;
    wf_graph *graph;
    PyObject *kept; /* a list of what the graph's callbacks need; NULL when it is not being traced */
} graph_object;

typedef struct node_object {
    PyObject base;
    graph_object *owner;
    wf_node *node;
} node_object;

static PyTypeObject *graph_class, *value_class;
static _Thread_local graph_object *current;

bool wf_py_tracing(void) { return current != NULL; }

wf_graph *wf_py_graph(void) {
    if (current) return current->graph;
    PyErr_SetString(wf_py_error,
                    "weft's ops work only inside a function that weft.jit is tracing. Put this in "
                    "such a function, or use numpy.asarray to compute with a tensor's values");
    return NULL;
}

wf_graph *wf_py_graph_of(PyObject *object) {
    if (PyObject_TypeCheck(object, graph_class)) return ((graph_object *)object)->graph;
    return (void *)PyErr_Format(PyExc_TypeError, "%R is not a graph", object);
}

bool wf_py_keep(PyObject *object) { return PyList_Append(current->kept, object) == 0; }

void *wf_py_raise_from_graph(void) {
    wf_py_raise();
    wf_graph_clear_error(current->graph);
    return NULL;
}

PyObject *wf_py_value_new(wf_node *node) {
    if (!node) return wf_py_raise_from_graph();
    node_object *self = (node_object *)PyType_GenericAlloc(value_class, 0);
    if (!self) return NULL;
    self->owner = (graph_object *)Py_NewRef((PyObject *)current);
    self->node = node;
    return &self->base;
}

static wf_node *number_node(wf_graph *graph, wf_py_number number) {
    switch (number.dtype) {
    case WF_BOOL: return wf_full(graph, WF_BOOL, 0, NULL, number.truth);
    case WF_I64: return wf_scalar_int(graph, number.integer);
    case WF_U64: return wf_scalar_uint(graph, number.bits);
    default: return wf_scalar(graph, number.real);
    }
}

static wf_node *current_node(PyObject *value) {
    if (Py_IS_TYPE(value, value_class) && ((node_object *)value)->owner == current)
        return ((node_object *)value)->node;
    PyErr_SetString(wf_py_error, "a traced value has outlived its trace: return it from the traced function, "
                                 "and pass the resulting tensor to the next");
    return NULL;
}

wf_node *wf_py_operand(PyObject *object) {
    if (Py_IS_TYPE(object, value_class)) return current_node(object);
    if (wf_py_is_number(object)) {
        wf_py_number number;
        if (!wf_py_read_number(object, &number)) return NULL;
        wf_node *node = number_node(current->graph, number);
        return node ? node : wf_py_raise_from_graph();
    }
    PyObject *value = PyObject_CallMethod(&current->base, "lift", "(O)", object);
    wf_node *node = value ? current_node(value) : NULL;
    Py_XDECREF(value);
    return node;
}

/* Graphs. */

static PyObject *graph_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(keywords)) {
    graph_object *self = (graph_object *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->graph = wf_graph_new();
    if (self->graph) return &self->base;
    Py_DECREF(self);
    return wf_py_raise();
}

static void graph_dealloc(PyObject *self) {
    wf_graph_free(((graph_object *)self)->graph);
    wf_py_free_object(self);
}

static PyObject *call_within(graph_object *graph, PyObject *function) {
    graph_object *outer = current;
    current = graph;
    PyObject *result = PyObject_CallNoArgs(function);
    current = outer;
    return result;
}

static PyObject *record(PyObject *object, PyObject *function) {
    graph_object *self = (graph_object *)object;
    if (self->kept) return PyErr_Format(wf_py_error, "the graph is being traced already");
    self->kept = PyList_New(0);
    PyObject *result = self->kept ? call_within(self, function) : NULL;
    Py_CLEAR(self->kept);
    return result;
}

static PyObject *untraced(PyObject *Py_UNUSED(module), PyObject *function) {
    return call_within(NULL, function);
}

static PyObject *tracing(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyBool_FromLong(wf_py_tracing());
}

/* Nodes. */

static const wf_node *node_of(PyObject *self) { return ((node_object *)self)->node; }

static void node_dealloc(PyObject *self) {
    Py_XDECREF((PyObject *)((node_object *)self)->owner);
    wf_py_free_object(self);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(wf_node_dtype(node_of(self)));
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return wf_py_tuple_of(wf_node_rank(node_of(self)), wf_node_shape(node_of(self)));
}

static PyObject *use_value_class(PyObject *Py_UNUSED(module), PyObject *subclass) {
    return wf_py_use_subclass(&value_class, subclass);
}

bool wf_py_add_graphs(PyObject *module) {
    static PyMethodDef functions[] = {
        {"tracing", tracing, METH_NOARGS, NULL},
        {"untraced", untraced, METH_O, NULL},
        {"use_value_class", use_value_class, METH_O, NULL},
        {0},
    };
    static PyMethodDef graph_methods[] = {{"record", record, METH_O, NULL}, {0}};
    static PyType_Slot graph_slots[] = {
        {Py_tp_new, graph_new}, {Py_tp_dealloc, graph_dealloc}, {Py_tp_methods, graph_methods}, {0}};
    static PyType_Spec graph_spec = {"weft._core.Graph", sizeof(graph_object), 0, Py_TPFLAGS_BASETYPE,
                                     graph_slots};

    static PyGetSetDef node_properties[] = {
        {"_dtype", get_dtype, NULL, NULL, NULL},
        {"shape", get_shape, NULL, "The length of each axis.", NULL},
        {0},
    };
    static PyType_Slot node_slots[] = {{Py_tp_dealloc, node_dealloc}, {Py_tp_getset, node_properties}, {0}};
    static PyType_Spec node_spec = {"weft._core.Node", sizeof(node_object), 0,
                                    Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, node_slots};

    graph_class = wf_py_add_type(module, &graph_spec, functions);
    value_class = graph_class ? wf_py_add_type(module, &node_spec, NULL) : NULL;
    return value_class != NULL;
}
