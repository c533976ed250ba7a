/* A back end that plans for an sm_80 GPU and runs the CUDA source on the host. */
#ifndef WF_TESTS_SHIM_BACKEND_H
#define WF_TESTS_SHIM_BACKEND_H

#include "runtime/backend.h"

const wf_backend *shim_backend(void);

#endif
