/* Library launches on the CPU, through OpenBLAS. */
#ifndef WF_RUNTIME_BLAS_H
#define WF_RUNTIME_BLAS_H

#include "kernels/library.h"

/* Loads it, once. False if it is not installed. */
bool wf_blas_open(void);

/* The result's bits do not depend on `threads`. */
void wf_blas_matmul(const wf_library_matmul *matmul, void *const *pointers, int threads);

#endif
