/* Compilers: from one translation unit to machine code. None needs a device. */
#ifndef WF_RUNTIME_COMPILER_H
#define WF_RUNTIME_COMPILER_H

#include "base/text.h"

/* The bytes come from malloc. */
typedef struct wf_binary {
    void *bytes;
    size_t size;
} wf_binary;

typedef struct wf_compiler {
    const char *identity; /* all that decides the binary, besides the arguments and the source */
    WF_ARRAY(const char *) arguments;
    int32_t place; /* among units that start together, for a compiler that reads one at a time */

    /* Several threads may call it at once. */
    wf_status (*compile)(const struct wf_compiler *compiler, const char *source, wf_binary *binary);
} wf_compiler;

/* The functions that describe a compiler run under wf_arena_try, and throw if it is missing. */

/* A command that makes a shared object. It ends with NULL, and its program is looked up in PATH. An
 * argument "-" stands for the source, and "-o" and a file are added: {"cc", "-shared", "-xc", "-", NULL}. */
wf_compiler wf_host_compiler(wf_arena *arena, const char *const *command);

/* All that -march=native goes by. */
const char *wf_host_processor(wf_arena *arena);

/* NVRTC, making a cubin; `architecture` is 90 for sm_90. Only where WF_CUDA is 1. */
wf_compiler wf_nvrtc_compiler(wf_arena *arena, int32_t architecture, bool fast_math);

#endif
