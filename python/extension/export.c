/* Lends tensors to other libraries as DLPack capsules. A consumer may give one back on any thread, with or
 * without the GIL, during a capture, or after the interpreter has ended. */
#include "extension.h"

#include <stdlib.h>

typedef struct loan {
    union {
        DLManagedTensorVersioned versioned;
        DLManagedTensor unversioned;
    };
    DLManagedTensorVersioned *lent;
    wf_device *device;
} loan;

/* What is being captured may use the memory, so then the loan lasts as long as that graph. */
static void end_loan(void *context) {
    loan *self = context;
    if (Py_IsInitialized()) {
        void *capture = wf_py_known_capture(self->device);
        if (capture && wf_stream_hold(self->device, capture, end_loan, self) == WF_OK) return;
        self->lent->deleter(self->lent);
    }
    free(self);
}

static void delete_versioned(DLManagedTensorVersioned *managed) { end_loan(managed->manager_ctx); }
static void delete_unversioned(DLManagedTensor *managed) { end_loan(managed->manager_ctx); }

/* A consumer takes over by renaming the capsule. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor_versioned") || PyCapsule_IsValid(capsule, "dltensor"))
        end_loan(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *wf_py_export(wf_tensor *tensor, intptr_t stream, bool versioned, bool copied) {
    wf_py_find_torch();
    loan *self = malloc(sizeof *self);
    if (!self) return PyErr_NoMemory();
    *self = (loan){.lent = wf_tensor_to_dlpack(tensor, (void *)stream), .device = wf_tensor_device(tensor)};
    if (!self->lent) return free(self), wf_py_raise();

    const DLManagedTensorVersioned *lent = self->lent;
    uint64_t flags = lent->flags | (copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
    if (versioned)
        self->versioned =
            (DLManagedTensorVersioned){lent->version, self, delete_versioned, flags, lent->dl_tensor};
    else
        self->unversioned = (DLManagedTensor){lent->dl_tensor, self, delete_unversioned};

    PyObject *capsule = PyCapsule_New(self, versioned ? "dltensor_versioned" : "dltensor", destroy_capsule);
    if (!capsule) end_loan(self);
    return capsule;
}
