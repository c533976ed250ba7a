/* Flattens a call's arguments into the plan's inputs and a signature.
 *
 * The signature holds all that a trace can depend on: the nesting, the keys, static values, and each array's
 * type, shape, strides and alignment. Every item starts with a tag, so different calls never read alike. */
#include "call.h"

#include <string.h>

enum { TAG_BRANCH, TAG_BRANCH_END, TAG_ARRAY, TAG_NUMBER, TAG_STATIC_NUMBER, TAG_STATIC_OBJECT };

static void vector_begin(wf_py_vector *vector) {
    vector->items = vector->local;
    vector->bytes = 0;
    vector->capacity = sizeof vector->local;
}

static void vector_end(wf_py_vector *vector) {
    if (vector->items != vector->local) PyMem_Free(vector->items);
}

/* `bytes` is at most the local capacity. */
static void *vector_extend(wf_py_vector *vector, size_t bytes) {
    if (vector->bytes + bytes > vector->capacity) {
        void *items = PyMem_Malloc(4 * vector->capacity);
        if (!items) return PyErr_NoMemory();
        memcpy(items, vector->items, vector->bytes);
        vector_end(vector);
        vector->items = items;
        vector->capacity *= 4;
    }
    vector->bytes += bytes;
    return (char *)vector->items + vector->bytes - bytes;
}

static void mix(wf_py_call *call, uint64_t word) { call->hash = (call->hash ^ word) * 0x100000001b3; }

static bool add_word(wf_py_call *call, uint64_t word) {
    uint64_t *place = vector_extend(&call->words, sizeof word);
    if (place) *place = word;
    mix(call, word);
    return place != NULL;
}

static bool add_object(wf_py_call *call, PyObject *object) {
    Py_hash_t hash = PyObject_Hash(object);
    if (hash == -1) {
        if (PyErr_ExceptionMatches(PyExc_TypeError))
            PyErr_Format(wf_py_error, "a static argument must be hashable, and %R is not", Py_TYPE(object));
        return false;
    }
    PyObject **place = vector_extend(&call->objects, sizeof object);
    if (place) *place = Py_NewRef(object);
    mix(call, (uint64_t)hash);
    return place != NULL;
}

/* The type keeps apart 1, 1.0 and True, which are equal. The signature keeps the object, and so its type,
 * alive, which lets an address stand for the type. */
static bool add_typed_object(wf_py_call *call, PyObject *object) {
    return add_word(call, (uintptr_t)Py_TYPE(object)) && add_object(call, object);
}

static bool add_static(wf_py_call *call, PyObject *leaf) {
    /* By its bits, since 0.0 equals -0.0 and a NaN equals nothing. */
    wf_py_number number;
    if (PyFloat_CheckExact(leaf) && wf_py_read_number(leaf, &number))
        return add_word(call, TAG_STATIC_NUMBER) && add_word(call, number.bits);
    return add_word(call, TAG_STATIC_OBJECT) && add_typed_object(call, leaf);
}

static bool move_to_device(wf_py_call *call, wf_py_input *input) {
    wf_tensor *source = input->tensor;
    if (wf_py_is_gpu(wf_tensor_device(source))) {
        const char *there = wf_device_name(wf_tensor_device(source)), *here = wf_device_name(call->device);
        PyErr_Format(wf_py_error,
                     "an argument is on %s, but the function runs on %s: give weft.jit device='%s', "
                     "or move the array with weft.asarray(array, device='%s')",
                     there, here, there, here);
        return false;
    }
    wf_status status = WF_ERROR_MEMORY;
    input->copied = true;
    input->tensor = wf_tensor_empty(wf_device_queue(call->device), wf_tensor_dtype(source),
                                    wf_tensor_rank(source), wf_tensor_shape(source), NULL, 0);
    if (input->tensor) WITHOUT_GIL(status = wf_tensor_copy(input->tensor, source));
    bool moved = wf_py_check(status);
    wf_tensor_free(source);
    return moved;
}

static bool take_array(wf_py_call *call, PyObject *leaf, wf_py_input *input) {
    input->tensor = wf_py_borrow(leaf, call->device, &input->stream);
    if (!input->tensor && !PyErr_Occurred()) {
        PyObject *copy = PyObject_CallMethod(call->function, "_copy_argument", "(O)", leaf);
        if (copy) input->tensor = wf_py_borrow(copy, call->device, &input->stream);
        Py_XDECREF(copy);
        input->copied = true;
    }
    return input->tensor && (wf_tensor_device(input->tensor) == call->device || move_to_device(call, input));
}

static bool add_layout(wf_py_call *call, const wf_tensor *tensor) {
    int32_t rank = wf_tensor_rank(tensor);
    const int64_t *shape = wf_tensor_shape(tensor), *strides = wf_tensor_strides(tensor);
    bool aligned = (uintptr_t)wf_tensor_data(tensor) % 16 == 0;
    if (!add_word(call, (uint64_t)(TAG_ARRAY | wf_tensor_dtype(tensor) << 8 | rank << 16 | aligned << 24)))
        return false;
    for (int32_t axis = 0; axis < rank; axis++)
        if (!add_word(call, (uint64_t)shape[axis]) ||
            !add_word(call, shape[axis] == 1 ? 0 : (uint64_t)strides[axis]))
            return false;
    return true;
}

static bool add_leaf(wf_py_call *call, PyObject *leaf) {
    Py_ssize_t position = call->leaf_count++;
    bool is_tensor = wf_py_tensor_of(leaf) != NULL;
    if (call->is_static || leaf == Py_None || (!is_tensor && PyUnicode_Check(leaf)))
        return add_static(call, leaf);

    wf_py_input *input = vector_extend(&call->inputs, sizeof *input);
    if (!input) return false;
    *input = (wf_py_input){.leaf = position};
    if (is_tensor || !wf_py_is_number(leaf))
        return take_array(call, leaf, input) && add_layout(call, input->tensor);
    return wf_py_read_number(leaf, &input->number) &&
           add_word(call, (uint64_t)(TAG_NUMBER | input->number.dtype << 8));
}

static bool add_tree(void *context, PyObject *tree, const wf_py_path *path) {
    wf_py_call *call = context;
    if (path->key && !add_typed_object(call, path->key)) return false;
    if (!wf_py_is_branch(tree)) return add_leaf(call, tree);
    return add_word(call, TAG_BRANCH) && add_object(call, (PyObject *)Py_TYPE(tree)) &&
           wf_py_visit(tree, path, add_tree, call) && add_word(call, TAG_BRANCH_END);
}

typedef struct flattening {
    wf_py_call *call;
    PyObject *statics;
} flattening;

static bool add_argument(void *context, PyObject *argument, const wf_py_path *path) {
    flattening *flattening = context;
    if (flattening->statics) {
        PyObject *key = path->key ? Py_NewRef(path->key) : PyLong_FromSsize_t(path->position);
        int found = key ? PySet_Contains(flattening->statics, key) : -1;
        Py_XDECREF(key);
        if (found < 0) return false;
        flattening->call->is_static = found;
    }
    return add_tree(flattening->call, argument, path);
}

bool wf_py_call_begin(wf_py_call *call, PyObject *function, wf_device *device, PyObject *statics,
                      PyObject *arguments, PyObject *keywords) {
    call->function = function;
    call->device = device;
    call->leaf_count = 0;
    call->is_static = false;
    call->hash = 0;
    vector_begin(&call->inputs);
    vector_begin(&call->words);
    vector_begin(&call->objects);
    flattening flattening = {call, statics};
    wf_py_path root = {0};
    return wf_py_visit(arguments, &root, add_argument, &flattening) && add_word(call, TAG_BRANCH_END) &&
           (!keywords || wf_py_visit(keywords, &root, add_argument, &flattening));
}

static Py_ssize_t object_count(const wf_py_call *call) {
    return (Py_ssize_t)(call->objects.bytes / sizeof(PyObject *));
}

void wf_py_call_end(wf_py_call *call) {
    const wf_py_input *inputs = call->inputs.items;
    for (int32_t i = 0; i < wf_py_input_count(call); i++) wf_tensor_free(inputs[i].tensor);
    PyObject **objects = call->objects.items;
    for (Py_ssize_t i = 0; i < object_count(call); i++) Py_DECREF(objects[i]);
    vector_end(&call->inputs);
    vector_end(&call->words);
    vector_end(&call->objects);
}

static PyObject *describe(const wf_py_input *input) {
    const wf_tensor *tensor = input->tensor;
    if (!tensor) return Py_BuildValue("i()O", input->number.dtype, Py_None);
    int32_t rank = wf_tensor_rank(tensor);
    return Py_BuildValue("iNN", wf_tensor_dtype(tensor), wf_py_tuple_of(rank, wf_tensor_shape(tensor)),
                         wf_py_tuple_of(rank, wf_tensor_strides(tensor)));
}

PyObject *wf_py_call_inputs(const wf_py_call *call) {
    const wf_py_input *inputs = call->inputs.items;
    PyObject *layouts = PyDict_New();
    for (int32_t i = 0; layouts && i < wf_py_input_count(call); i++) {
        PyObject *leaf = PyLong_FromSsize_t(inputs[i].leaf);
        PyObject *layout = leaf ? describe(&inputs[i]) : NULL;
        if (!layout || PyDict_SetItem(layouts, leaf, layout) < 0) Py_CLEAR(layouts);
        Py_XDECREF(layout);
        Py_XDECREF(leaf);
    }
    return layouts;
}

/* A tuple of the objects, and then the words as bytes. */
PyObject *wf_py_call_signature(const wf_py_call *call) {
    PyObject **objects = call->objects.items;
    PyObject *signature = PyTuple_New(object_count(call) + 1);
    if (!signature) return NULL;
    for (Py_ssize_t i = 0; i < object_count(call); i++) PyTuple_SetItem(signature, i, Py_NewRef(objects[i]));
    PyObject *words = PyBytes_FromStringAndSize(call->words.items, (Py_ssize_t)call->words.bytes);
    if (!words || PyTuple_SetItem(signature, object_count(call), words) < 0) Py_CLEAR(signature);
    return signature;
}

int wf_py_call_matches(const wf_py_call *call, PyObject *signature) {
    if (Py_SIZE(signature) != object_count(call) + 1) return 0;
    PyObject *words = PyTuple_GetItem(signature, object_count(call));
    int equal = (size_t)Py_SIZE(words) == call->words.bytes &&
                memcmp(PyBytes_AsString(words), call->words.items, call->words.bytes) == 0;
    PyObject **objects = call->objects.items;
    for (Py_ssize_t i = 0; equal == 1 && i < object_count(call); i++)
        equal = PyObject_RichCompareBool(objects[i], PyTuple_GetItem(signature, i), Py_EQ);
    return equal;
}
