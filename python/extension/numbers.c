/* Python's numbers, and sequences of integers, to and from C. */
#include "extension.h"

bool wf_py_is_number(PyObject *object) {
    /* numpy.float64 is a subclass of float. */
    return !PyObject_CheckBuffer(object) && (PyLong_Check(object) || PyFloat_Check(object));
}

bool wf_py_read_number(PyObject *object, wf_py_number *number) {
    *number = (wf_py_number){.dtype = WF_BOOL, .bits = 0};
    if (PyBool_Check(object)) {
        number->truth = object == Py_True;
        return true;
    }
    if (!PyLong_Check(object)) {
        *number = (wf_py_number){.dtype = WF_F64, .real = PyFloat_AsDouble(object)};
        return true;
    }
    int overflow;
    *number = (wf_py_number){.dtype = WF_I64, .integer = PyLong_AsLongLongAndOverflow(object, &overflow)};
    if (!overflow) return true;
    *number = (wf_py_number){.dtype = WF_U64, .bits = PyLong_AsUnsignedLongLong(object)};
    if (!PyErr_Occurred()) return true;
    PyErr_SetString(wf_py_error, "an integer does not fit in 64 bits: write it as a float");
    return false;
}

PyObject *wf_py_tuple_of(int32_t count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

bool wf_py_read_integers(PyObject *sequence, int32_t *count, int64_t *values) {
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple) return false;
    Py_ssize_t size = PyTuple_Size(tuple);
    if (size > WF_MAX_RANK)
        PyErr_Format(wf_py_error, "%zd axes are more than the limit of %d", size, WF_MAX_RANK);
    for (*count = 0; *count < size && !PyErr_Occurred(); ++*count)
        values[*count] = PyLong_AsLongLong(PyTuple_GetItem(tuple, *count));
    Py_DECREF(tuple);
    return !PyErr_Occurred();
}
