/* _core.Function, the base of a jitted function: a bounded cache of plans, found by a call's signature.
 *
 * The Python subclass gives `__wrapped__`, `_copy_argument`, and `_compile`, which traces. A plan that
 * another thread is using counts as a miss, so threads that call one function at once each get a plan and
 * never wait. */
#include "call.h"

typedef struct function_object {
    PyObject base;
    wf_device *device;
    PyObject *statics; /* NULL if there are none */
    PyObject *plans;   /* a list */
    Py_ssize_t capacity;
    uint64_t clock;
} function_object;

static wf_py_plan *plan_at(const function_object *self, Py_ssize_t index) {
    return (wf_py_plan *)PyList_GetItem(self->plans, index);
}

/* NULL with no exception is a miss. Comparing static values runs Python code, which may change the cache. */
static wf_py_plan *find(function_object *self, const wf_py_call *call) {
    for (Py_ssize_t i = Py_SIZE(self->plans) - 1; i >= 0; i--) {
        wf_py_plan *plan = i < Py_SIZE(self->plans) ? plan_at(self, i) : NULL;
        if (!plan || plan->hash != call->hash) continue;
        Py_INCREF(&plan->base);
        int matches = wf_py_call_matches(call, plan->signature);
        if (matches == 1 && !plan->busy) return plan;
        Py_DECREF(&plan->base);
        if (matches < 0) break;
    }
    return NULL;
}

static wf_py_plan *compile(function_object *self, const wf_py_call *call, PyObject *arguments,
                           PyObject *keywords) {
    PyObject *plan = PyObject_CallMethod(&self->base, "_compile", "OON", arguments,
                                         keywords ? keywords : Py_None, wf_py_call_inputs(call));
    if (!plan || PyObject_TypeCheck(plan, wf_py_plan_type)) return (wf_py_plan *)plan;
    Py_DECREF(plan);
    return (void *)PyErr_Format(PyExc_TypeError, "_compile must give a plan");
}

static bool evict_oldest(function_object *self) {
    Py_ssize_t oldest = 0;
    for (Py_ssize_t i = 1; i < Py_SIZE(self->plans); i++)
        if (plan_at(self, i)->last_use < plan_at(self, oldest)->last_use) oldest = i;
    return PySequence_DelItem(self->plans, oldest) == 0;
}

static bool remember(function_object *self, const wf_py_call *call, wf_py_plan *plan) {
    plan->hash = call->hash;
    plan->signature = wf_py_call_signature(call);
    if (!plan->signature) return false;
    while (Py_SIZE(self->plans) >= self->capacity)
        if (!evict_oldest(self)) return false;
    return PyList_Append(self->plans, &plan->base) == 0;
}

typedef PyObject *plan_use(wf_py_plan *plan, const wf_py_call *call);

static PyObject *plan_itself(wf_py_plan *plan, const wf_py_call *Py_UNUSED(call)) {
    return Py_NewRef(&plan->base);
}

static PyObject *dispatch(function_object *self, const wf_py_call *call, PyObject *arguments,
                          PyObject *keywords, plan_use *use) {
    wf_py_plan *plan = find(self, call);
    if (!plan && !PyErr_Occurred()) {
        plan = compile(self, call, arguments, keywords);
        if (plan && !remember(self, call, plan)) Py_CLEAR(plan);
    }
    if (!plan) return NULL;
    plan->last_use = ++self->clock;
    PyObject *result = use(plan, call);
    Py_DECREF(&plan->base);
    return result;
}

static PyObject *handle(PyObject *object, PyObject *arguments, PyObject *keywords, plan_use *use) {
    function_object *self = (function_object *)object;
    if (!self->plans) return PyErr_Format(PyExc_TypeError, "the function was never initialised");
    wf_py_call call;
    PyObject *result = NULL;
    if (wf_py_call_begin(&call, object, self->device, self->statics, arguments, keywords))
        result = dispatch(self, &call, arguments, keywords, use);
    wf_py_call_end(&call);
    return result;
}

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    if (!wf_py_tracing()) return handle(self, arguments, keywords, wf_py_plan_call);
    /* Inside another trace, the function becomes part of that one. */
    PyObject *wrapped = PyObject_GetAttrString(self, "__wrapped__");
    PyObject *result = wrapped ? PyObject_Call(wrapped, arguments, keywords) : NULL;
    Py_XDECREF(wrapped);
    return result;
}

static PyObject *plan_for(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return handle(self, arguments, keywords, plan_itself);
}

static PyObject *bind(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return handle(self, arguments, keywords, wf_py_plan_bind);
}

static int init(PyObject *object, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    function_object *self = (function_object *)object;
    PyObject *device, *statics;
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(arguments, "OO!n", &device, &PyFrozenSet_Type, &statics, &capacity)) return -1;
    if (self->plans || capacity < 1) {
        PyErr_SetString(wf_py_error,
                        self->plans ? "the function is initialised already" : "max_plans must be positive");
        return -1;
    }
    self->device = wf_py_device(device);
    if (!self->device) return -1;
    self->statics = PySet_Size(statics) ? Py_NewRef(statics) : NULL;
    self->capacity = capacity;
    self->plans = PyList_New(0);
    return self->plans ? 0 : -1;
}

/* A static argument may refer to the function. Clearing the list breaks that cycle. */
static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((function_object *)self)->plans);
    return 0;
}

static void dealloc(PyObject *object) {
    function_object *self = (function_object *)object;
    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->plans);
    Py_XDECREF(self->statics);
    wf_py_free_object(object);
}

bool wf_py_add_functions(PyObject *module) {
    static PyMethodDef methods[] = {
        {"_plan_for", METHOD(plan_for), METH_VARARGS | METH_KEYWORDS, NULL},
        {"_bind", METHOD(bind), METH_VARARGS | METH_KEYWORDS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_init, init},         {Py_tp_call, call},       {Py_tp_methods, methods},
        {Py_tp_traverse, traverse}, {Py_tp_dealloc, dealloc}, {0},
    };
    static PyType_Spec spec = {"weft._core.Function", sizeof(function_object), 0,
                               Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    return wf_py_add_type(module, &spec, NULL) != NULL;
}
