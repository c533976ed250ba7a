#include "formats/onnx/scope.h"

#include <stdlib.h>

typedef struct wf_scope_block {
    struct wf_scope_block *next;
    max_align_t bytes[];
} block;

wf_status wf_scope_try(wf_scope *scope, void (*work)(void *context), void *context) {
    jmp_buf escape;
    scope->escape = &escape;
    if (setjmp(escape)) {
        scope->escape = NULL;
        return wf_last_status();
    }
    work(context);
    scope->escape = NULL;
    return WF_OK;
}

void wf_scope_free(wf_scope *scope) {
    while (scope->blocks) {
        block *first = scope->blocks;
        scope->blocks = first->next;
        free(first);
    }
}

void wf_scope_throw(wf_scope *scope, wf_status status) { longjmp(*scope->escape, status); }

void *wf_scope_try_allocate(wf_scope *scope, size_t bytes) {
    block *fresh = bytes < SIZE_MAX / 2 ? calloc(1, sizeof *fresh + bytes) : NULL;
    if (!fresh) return wf_formats_out_of_memory(), NULL;
    fresh->next = scope->blocks;
    scope->blocks = fresh;
    return fresh->bytes;
}

void *wf_scope_allocate(wf_scope *scope, size_t count, size_t size) {
    void *memory = wf_scope_try_allocate(scope, count > SIZE_MAX / size ? SIZE_MAX : count * size);
    if (!memory) wf_scope_throw(scope, WF_ERROR_MEMORY);
    return memory;
}
