/* What the files of weft._core share. The module uses CPython's stable ABI and weft's public API alone.
 *
 * Functions here need the GIL, and fail by returning NULL or false with a Python exception set. */
#ifndef WEFT_PYTHON_EXTENSION_H
#define WEFT_PYTHON_EXTENSION_H

#include <Python.h>

#include <dlpack/dlpack.h>
#include <weft/weft.h>

#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *saved_thread = PyEval_SaveThread();                                                   \
        statement;                                                                                           \
        PyEval_RestoreThread(saved_thread);                                                                  \
    } while (0)

/* A method table holds every kind of function as one type. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* module.c */

extern PyObject *wf_py_error;

/* Raises wf_last_error as weft.Error, unless a callback has raised something already. Returns NULL. */
void *wf_py_raise(void);
bool wf_py_check(wf_status status);
PyObject *wf_py_none_or_raise(wf_status status);

/* Takes text that wf_free must free. */
PyObject *wf_py_text(char *text);

/* Makes a type, and adds it and the functions, if any, to the module. */
PyTypeObject *wf_py_add_type(PyObject *module, PyType_Spec *spec, PyMethodDef *functions);

/* Ends the tp_dealloc of such a type. */
void wf_py_free_object(PyObject *self);

/* Has `*class`, whose instances C code makes, be one of its Python subclasses from now on. */
PyObject *wf_py_use_subclass(PyTypeObject **class, PyObject *subclass);

/* numbers.c */

typedef struct wf_py_number {
    wf_dtype dtype; /* bool, i64, u64 or f64 */
    union {
        bool truth;
        int64_t integer;
        uint64_t bits;
        double real;
    };
} wf_py_number;

/* Whether this is a Python number, and so weak. NumPy's scalars are arrays. */
bool wf_py_is_number(PyObject *object);
bool wf_py_read_number(PyObject *object, wf_py_number *number);

PyObject *wf_py_tuple_of(int32_t count, const int64_t *values);

/* Reads a sequence of at most WF_MAX_RANK integers. */
bool wf_py_read_integers(PyObject *sequence, int32_t *count, int64_t *values);

/* device.c */

/* Lends the device, which stays open for the rest of the process. */
wf_device *wf_py_device(PyObject *name);
wf_device *wf_py_device_at(DLDevice place);
bool wf_py_is_gpu(const wf_device *device);
bool wf_py_add_devices(PyObject *module);

/* tensor.c */

/* Takes the tensor, or raises the failure that made it NULL. */
PyObject *wf_py_tensor_new(wf_tensor *tensor);

/* Lends the tensor of a weft.Tensor. For any other object it is NULL, and nothing is raised. */
wf_tensor *wf_py_tensor_of(PyObject *object);
bool wf_py_add_tensors(PyObject *module);

/* import.c */

/* A new tensor in the memory of any array. Host memory goes on `target` unless that is a GPU. NULL with no
 * exception means that the memory cannot be shared. If the array's owner may have GPU work on it that is not
 * ordered with weft's, `stream` gets the function that names the owner's stream. */
wf_tensor *wf_py_borrow(PyObject *array, wf_device *target, DLPackCurrentWorkStream *stream);

/* Calls wf_queue_after_stream or wf_queue_before_stream with that function's stream. */
bool wf_py_order(wf_queue *queue, wf_status order(wf_queue *, void *), DLPackCurrentWorkStream stream);

/* The table of C functions that a type of array offers, or NULL with no exception. */
const DLPackExchangeAPI *wf_py_exchange_table(PyObject *type);

/* For any thread. */
void wf_py_release_with_gil(wf_release *release, void *context);

/* capture.c */

/* The stream that PyTorch is capturing on this thread and device, or NULL. Nothing is raised. */
void *wf_py_capture(wf_device *device);

/* Its two halves. The second needs no GIL. */
void wf_py_find_torch(void);
void *wf_py_known_capture(wf_device *device);

/* Keeps an object alive as long as the graph that the stream is being captured into. */
bool wf_py_hold(wf_device *device, void *stream, PyObject *object);

/* export.c */

/* A capsule for a consumer that will work on `stream`. */
PyObject *wf_py_export(wf_tensor *tensor, intptr_t stream, bool versioned, bool copied);

/* tree.c: nested dicts, lists and tuples, whose other members are leaves. */

typedef struct wf_py_path {
    const struct wf_py_path *parent; /* NULL at the root, which has no key */
    PyObject *key;                   /* NULL in a sequence */
    Py_ssize_t position;
    int depth;
} wf_py_path;

typedef PyObject *wf_py_mapper(void *context, PyObject *leaf, const wf_py_path *path);
typedef bool wf_py_visitor(void *context, PyObject *child, const wf_py_path *path);

bool wf_py_is_branch(PyObject *tree);

/* Visits a branch's children in order, until one fails. */
bool wf_py_visit(PyObject *branch, const wf_py_path *path, wf_py_visitor *visitor, void *context);

/* A copy with each leaf replaced. */
PyObject *wf_py_map(PyObject *tree, wf_py_mapper *mapper, void *context);
bool wf_py_add_trees(PyObject *module);

/* graph.c */

/* Whether this thread is tracing a function. */
bool wf_py_tracing(void);

/* Lends the graph that this thread is tracing into. */
wf_graph *wf_py_graph(void);

/* The graph of a _core.Graph. */
wf_graph *wf_py_graph_of(PyObject *object);

/* Keeps an object alive as long as the graph being traced. */
bool wf_py_keep(PyObject *object);

/* The node for a traced value, a number or an array. */
wf_node *wf_py_operand(PyObject *object);

/* A traced value, or raises the failure that made the node NULL. */
PyObject *wf_py_value_new(wf_node *node);

/* Raises a builder's failure, and lets the graph go on if the exception is caught. Returns NULL. */
void *wf_py_raise_from_graph(void);
bool wf_py_add_graphs(PyObject *module);

/* builders.c, plan.c, function.c and formats.c */

bool wf_py_add_builders(PyObject *module);
bool wf_py_add_plans(PyObject *module);
bool wf_py_add_functions(PyObject *module);

/* onnx.c */

bool wf_py_add_onnx(PyObject *module);
bool wf_py_add_formats(PyObject *module);

#endif
