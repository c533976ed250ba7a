/* Library launches on a GPU, through cuBLASLt. Call them with the device's context current. */
#ifndef WF_RUNTIME_CUDA_CUBLAS_H
#define WF_RUNTIME_CUDA_CUBLAS_H

#include "runtime/cuda/driver.h"

/* One product, with its algorithm chosen and a workspace of its own, so that products may run at once. */
typedef struct wf_cublas_call wf_cublas_call;

/* Loads the library, once. False if it is not installed. */
bool wf_cublas_open(void);

/* Ends the device's use of it, if any. This one needs no context. */
void wf_cublas_close(wf_device *device);

/* Free the call even after a failure. */
wf_status wf_cublas_plan(wf_queue *queue, const wf_program *program, const wf_launch *launch,
                         wf_cublas_call **made);
void wf_cublas_free(wf_cublas_call *call);

wf_status wf_cublas_launch(const wf_cublas_call *call, void *const *pointers, CUstream stream);

/* The launch as a new graph. While a pointer is NULL, that is good only for holding a place. */
wf_status wf_cublas_capture(const wf_cublas_call *call, void *const *pointers, CUgraph *graph);

#endif
