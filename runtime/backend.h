/* A back end: the table of functions through which the runtime reaches one kind of device. It sees memory,
 * launches and edges, never ops. Any function may be called from any thread. */
#ifndef WF_RUNTIME_BACKEND_H
#define WF_RUNTIME_BACKEND_H

#include <weft/plan.h>

#include "runtime/compiler.h"
#include "runtime/layout.h"

struct wf_options {
    bool fuse, replay, fast_math, check_finite;
    int32_t threads;
};

extern const wf_options wf_default_options;

/* A launch, ready to go. */
typedef struct wf_step {
    const wf_launch *launch;
    void *function;  /* from the back end's `find`; NULL for a library launch */
    void **pointers; /* one for each argument; NULL until its tensor is bound, which it is by any run */
    wf_edges after;  /* indices of earlier steps */
    bool stale;
} wf_step;

typedef struct wf_executable {
    wf_device *device;
    const wf_program *program;
    wf_options options;
    WF_ARRAY(wf_step) steps;
    WF_ARRAY(int32_t) stale; /* the steps whose pointers have changed since they were prepared or run */
    void *state;             /* the back end's */
} wf_executable;

/* What an asynchronous device adds. Streams and events are the back end's own handles. */
typedef struct wf_stream_functions {
    wf_status (*create)(wf_device *device, int32_t priority, void **stream);
    void (*destroy)(wf_device *device, void *stream);
    wf_status (*wait)(wf_device *device, void *stream);
    bool (*idle)(wf_device *device, void *stream);

    /* Marks the stream's present end. It makes the event if that is NULL. */
    wf_status (*record)(wf_device *device, void *stream, void **event);
    wf_status (*follow)(wf_device *device, void *stream, void *event);
    bool (*passed)(wf_device *device, void *event);
    void (*forget)(wf_device *device, void *event);

    /* Either side of a copy may be any memory of the host's or the device's. An upload has consumed its
     * source, which is the host's, when it returns. */
    wf_status (*copy)(wf_device *device, void *stream, void *to, const void *from, size_t bytes);
    wf_status (*upload)(wf_device *device, void *stream, void *to, const void *from, size_t bytes);
    wf_status (*zero)(wf_device *device, void *stream, void *to, size_t bytes);

    /* Refuses a caller's memory that kernels cannot address. */
    wf_status (*admit)(wf_device *device, const void *memory, bool pinned);
} wf_stream_functions;

typedef struct wf_backend {
    const char *name;
    wf_device_kind kind;

    /* Sets the device's target, hardware, pool_bytes and state. `close` may be NULL. */
    wf_status (*open)(wf_device *device);
    void (*close)(wf_device *device);

    /* Aligned to 64 bytes or more. Nothing in flight uses what is deallocated. */
    void *(*allocate)(wf_device *device, size_t bytes, bool pinned);
    void (*deallocate)(wf_device *device, void *memory, bool pinned);

    /* NULL where memory is the host's and work is finished when its call returns. */
    const wf_stream_functions *streams;

    /* The rest is NULL on the reference device, which has no kernels.
     *
     * These two run under wf_arena_try. `source` is wf_program_source, or wraps it. */
    wf_compiler (*compiler)(const wf_device *device, const wf_target *target, wf_arena *arena);
    void (*source)(const wf_program *program, const int32_t *kernels, int32_t count, wf_text *source);

    void *(*load)(wf_device *device, const wf_binary *binary);
    void *(*find)(wf_device *device, void *module, const char *kernel);
    void (*unload)(wf_device *device, void *module);

    /* Loads what library launches need, or says that it is missing. Asked only once a program has one. */
    bool (*open_library)(void);

    /* `prepare` and `discard` may be NULL. `discard` is called if there is a state, even after a failed
     * `prepare`, and with no run in flight. */
    wf_status (*prepare)(wf_executable *executable);
    wf_status (*run)(wf_executable *executable, void *stream);
    void (*discard)(wf_executable *executable);
} wf_backend;

extern const wf_backend wf_cpu_backend, wf_reference_backend, wf_cuda_backend;

/* wf_device_open, given the table, which must outlive the device. */
wf_device *wf_device_open_backend(const wf_backend *backend, int32_t ordinal);

#endif
