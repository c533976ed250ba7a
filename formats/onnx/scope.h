/* A piece of work that owns its memory and is left at once on a failure, so that it needs no error paths. */
#ifndef WF_FORMATS_ONNX_SCOPE_H
#define WF_FORMATS_ONNX_SCOPE_H

#include <setjmp.h>

#include "formats/files.h"

/* All zeros is an empty scope. */
typedef struct wf_scope {
    struct wf_scope_block *blocks;
    jmp_buf *escape;
} wf_scope;

wf_status wf_scope_try(wf_scope *scope, void (*work)(void *context), void *context);
void wf_scope_free(wf_scope *scope);

/* Leaves wf_scope_try with the thread's last error. */
_Noreturn void wf_scope_throw(wf_scope *scope, wf_status status);
#define WF_THROW(scope, status, ...) wf_scope_throw(scope, wf_formats_fail(status, __VA_ARGS__))

/* Zeroed. The first fails with NULL, for a caller that has something to release before it throws. */
void *wf_scope_try_allocate(wf_scope *scope, size_t bytes);
void *wf_scope_allocate(wf_scope *scope, size_t count, size_t size);
#define WF_ALLOCATE(scope, type, count) ((type *)wf_scope_allocate(scope, (size_t)(count), sizeof(type)))

#endif
