/* The CUDA toolkit's libraries, opened at run time: first where the toolkit was when weft was built, then
 * wherever the dynamic loader looks. */
#ifndef WF_RUNTIME_CUDA_TOOLKIT_H
#define WF_RUNTIME_CUDA_TOOLKIT_H

#include <cuda.h>
#include <dlfcn.h>

#ifndef WF_CUDA_LIBRARY_DIR
#define WF_CUDA_LIBRARY_DIR "/usr/local/cuda/lib64"
#endif

#if CUDA_VERSION >= 13000
#define WF_TOOLKIT_SUFFIX ".so.13"
#else
#define WF_TOOLKIT_SUFFIX ".so.12"
#endif

#define WF_TOOLKIT_PATH(name) WF_CUDA_LIBRARY_DIR "/" name WF_TOOLKIT_SUFFIX
#define WF_TOOLKIT_OPEN(name) wf_toolkit_open(WF_TOOLKIT_PATH(name), name WF_TOOLKIT_SUFFIX)

static inline void *wf_toolkit_open(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return library ? library : dlopen(name, RTLD_LAZY | RTLD_LOCAL);
}

/* For a list of functions: a struct's field, and a step that fills it from `library` into `table`. */
#define WF_TOOLKIT_FIELD(name) __typeof__(name) *name;
#define WF_TOOLKIT_FIND(name) &&(table->name = dlsym(library, #name))

#endif
