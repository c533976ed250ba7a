/* NVRTC. It is known by its file, so that a plan whose kernels are all cached never loads it. */
#include <link.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime/cuda/toolkit.h"
#include "runtime/files.h"

#define FUNCTIONS(X)                                                                                         \
    X(nvrtcCompileProgram)                                                                                   \
    X(nvrtcCreateProgram)                                                                                    \
    X(nvrtcDestroyProgram)                                                                                   \
    X(nvrtcGetCUBIN)                                                                                         \
    X(nvrtcGetCUBINSize)                                                                                     \
    X(nvrtcGetErrorString)                                                                                   \
    X(nvrtcGetProgramLog)                                                                                    \
    X(nvrtcGetProgramLogSize)                                                                                \
    X(nvrtcVersion)

enum { MOST_OPTIONS = 16 };

static struct nvrtc {
    FUNCTIONS(WF_TOOLKIT_FIELD)
    const char *path; /* NULL unless it is loaded */
    int major, minor;
    char failure[256];
} nvrtc;

/* NVRTC opens its other half by name alone, which fails in a folder that the loader does not search,
 * unless that half is loaded already. */
static void load_builtins(void) {
    char path[PATH_MAX];
    const char *slash = strrchr(nvrtc.path, '/');
    snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d", slash ? (int)(slash + 1 - nvrtc.path) : 0,
             nvrtc.path, nvrtc.major, nvrtc.minor);
    dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static void load(void) {
    struct nvrtc *table = &nvrtc;
    struct link_map *map;
    void *library = WF_TOOLKIT_OPEN("libnvrtc");
    if (!(library FUNCTIONS(WF_TOOLKIT_FIND)) || dlinfo(library, RTLD_DI_LINKMAP, &map)) {
        snprintf(nvrtc.failure, sizeof nvrtc.failure, "%s", dlerror());
        return;
    }
    nvrtc.path = map->l_name;
    nvrtc.nvrtcVersion(&nvrtc.major, &nvrtc.minor);
    load_builtins();
}

static wf_status open_nvrtc(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (nvrtc.path) return WF_OK;
    return wf_fail(WF_ERROR_COMPILER, "GPU kernels need NVRTC, from the CUDA toolkit: %s", nvrtc.failure);
}

static wf_status fail(nvrtcResult result, nvrtcProgram program) {
    size_t size = 0;
    char *log = program && !nvrtc.nvrtcGetProgramLogSize(program, &size) ? calloc(size + 1, 1) : NULL;
    if (log) nvrtc.nvrtcGetProgramLog(program, log);
    wf_status status =
        wf_fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? WF_ERROR_MEMORY : WF_ERROR_COMPILER,
                "NVRTC failed with %s:\n%s", nvrtc.nvrtcGetErrorString(result), log ? log : "");
    free(log);
    return status;
}

static nvrtcResult take_cubin(nvrtcProgram program, wf_binary *binary) {
    size_t size = 0;
    nvrtcResult result = nvrtc.nvrtcGetCUBINSize(program, &size);
    if (result) return result;
    char *bytes = malloc(size);
    result = bytes ? nvrtc.nvrtcGetCUBIN(program, bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
    if (result) return free(bytes), result;
    *binary = (wf_binary){bytes, size};
    return NVRTC_SUCCESS;
}

typedef struct compilation {
    nvrtcProgram program;
    int count;
    const char *const *options;
    nvrtcResult result;
} compilation;

static void *run_compilation(void *context) {
    compilation *job = context;
    job->result = nvrtc.nvrtcCompileProgram(job->program, job->count, job->options);
    return NULL;
}

/* NVRTC recurses along a chain of operations. The longest that a kernel can have takes 12 MB of stack, which
 * is more than callers have. */
static nvrtcResult compile_with_room(compilation *job) {
    enum { STACK_BYTES = 64 << 20 };
    pthread_attr_t roomy;
    pthread_t thread;
    job->result = NVRTC_ERROR_OUT_OF_MEMORY;
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, STACK_BYTES);
    if (!pthread_create(&thread, &roomy, run_compilation, job)) pthread_join(thread, NULL);
    pthread_attr_destroy(&roomy);
    return job->result;
}

/* The front end takes one unit at a time, in order of arrival. The dearest units are first and must stay so.
 * The pause is much shorter than the wait for those ahead. */
static void keep_place(int32_t place) {
    enum { NANOSECONDS_APART = 1500000 };
    if (place) nanosleep(&(struct timespec){.tv_nsec = (long)place * NANOSECONDS_APART}, NULL);
}

static wf_status compile(const wf_compiler *compiler, const char *source, wf_binary *binary) {
    wf_status status = open_nvrtc();
    if (status) return status;
    const char *options[MOST_OPTIONS];
    int count = 0;
    WF_EACH (argument, compiler->arguments) options[count++] = *argument;
    /* From 12.9 it keeps a cache of its own, which would only repeat ours. */
    if (100 * nvrtc.major + nvrtc.minor >= 1209) options[count++] = "--no-cache";

    keep_place(compiler->place);
    nvrtcProgram program = NULL;
    nvrtcResult result = nvrtc.nvrtcCreateProgram(&program, source, "weft.cu", 0, NULL, NULL);
    if (!result) result = compile_with_room(&(compilation){program, count, .options = options});
    if (!result) result = take_cubin(program, binary);
    if (result) status = fail(result, program);
    if (program) nvrtc.nvrtcDestroyProgram(&program);
    return status;
}

wf_compiler wf_nvrtc_compiler(wf_arena *arena, int32_t architecture, bool fast_math) {
    const char *identity = wf_file_identity(arena, WF_TOOLKIT_PATH("libnvrtc"));
    if (!identity) {
        /* Only the loader can tell where else it is. */
        wf_status status = open_nvrtc();
        if (status) wf_arena_throw(arena, status);
        identity = wf_file_identity(arena, nvrtc.path);
        if (!identity) identity = wf_format(arena, "NVRTC %d.%d", nvrtc.major, nvrtc.minor);
    }
    wf_compiler compiler = {.identity = identity, .compile = compile};
    const char *features = architecture == 90 ? "a" : ""; /* for wgmma */
    WF_PUSH(arena, compiler.arguments,
            wf_format(arena, "--gpu-architecture=sm_%d%s", architecture, features));
    WF_PUSH(arena, compiler.arguments, "--std=c++17");
    WF_PUSH(arena, compiler.arguments, "--minimal");
    WF_PUSH(arena, compiler.arguments, "--disable-warnings");
    WF_PUSH(arena, compiler.arguments, fast_math ? "--fmad=true" : "--fmad=false");
    return compiler;
}
