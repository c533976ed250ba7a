/* The CPU back end, with another target, compiler and way to launch. */
#include "tests/shim/backend.h"

#include <stdlib.h>

#include "runtime/device.h"
#include "tests/shim/grid.h"
#include "tests/shim/library.h"
#include "tests/support/program_check.h"

extern const char wf_source_cuda_hpp[], wf_source_mma_hpp[], wf_source_attention_hpp[];

static wf_status open_shim(wf_device *device) {
    wf_status status = wf_cpu_backend.open(device);
    device->target = gpu_target(80);
    device->target.programmatic = true; /* so that early loads are checked */
    return status;
}

static wf_compiler shim_compiler(const wf_device *device, const wf_target *target, wf_arena *arena) {
    (void)device, (void)target;
    static const char *const command[] = {
        "g++", "-std=c++17", "-O0", "-pipe", "-shared", "-fPIC", "-fno-exceptions", "-ffp-contract=off",
        /* Misaligned vectors, and the undefined behaviour that a GPU would pass over. */
        "-fsanitize=alignment,bounds,shift,signed-integer-overflow",
        "-fsanitize=integer-divide-by-zero,float-cast-overflow",
        "-fno-sanitize-recover=undefined,float-cast-overflow",
        /* A call before each load and store, to functions that cuda.hpp defines. */
        "-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0",
        "--param=asan-stack=0", "--param=asan-globals=0", "-xc++", "-", NULL};
    return wf_host_compiler(arena, command);
}

static void shim_source(const wf_program *program, const int32_t *kernels, int32_t count, wf_text *source) {
    wf_text_printf(source, "%s%s%s", wf_source_cuda_hpp, wf_source_mma_hpp, wf_source_attention_hpp);
    wf_program_source(program, kernels, count, source);
    for (int32_t i = 0; i < count; i++)
        wf_text_printf(source, "SHIM_ENTRY(%s)\n", program->kernels.items[kernels[i]].name);
}

static void *find_entry(wf_device *device, void *module, const char *kernel) {
    wf_arena arena = {0};
    void *entry = wf_cpu_backend.find(device, module, wf_format(&arena, "enter_%s", kernel));
    wf_arena_free(&arena);
    return entry;
}

static bool is_written_before(const wf_program *program, const wf_launch *reader, int32_t buffer) {
    for (const wf_launch *launch = program->launches.items; launch < reader; launch++)
        WF_EACH (argument, launch->arguments)
            if (argument->buffer == buffer && argument->written) return true;
    return false;
}

static shim_range range_of(const wf_program *program, const wf_launch *launch, const wf_argument *argument,
                           const char *pointer) {
    const wf_buffer *buffer = &program->buffers.items[argument->buffer];
    const char *data = pointer - argument->offset;
    int64_t low = 0, high = buffer->count, size = wf_dtype_size(buffer->dtype);
    if (buffer->kind == WF_BUFFER_INPUT && buffer->count) {
        high = 1;
        for (int axis = 0; axis < buffer->node->shape.rank; axis++) {
            int64_t reach = (buffer->node->shape.dims[axis] - 1) * buffer->node->as.input.strides[axis];
            *(reach < 0 ? &low : &high) += reach;
        }
    }
    return (shim_range){data + low * size, data + high * size, argument->read, argument->written,
                        .steady = !is_written_before(program, launch, argument->buffer)};
}

static wf_status run_steps(wf_executable *executable, void *stream) {
    (void)stream;
    const wf_program *program = executable->program;
    WF_EACH (step, executable->steps) {
        const wf_launch *launch = step->launch;
        if (launch->library) {
            if (shim_call_library(step)) return wf_last_status();
            continue;
        }
        shim_range *ranges = calloc(launch->arguments.count, sizeof *ranges);
        if (!ranges) return wf_fail_out_of_memory();
        for (int32_t i = 0; i < launch->arguments.count; i++) {
            const wf_argument *argument = &launch->arguments.items[i];
            ranges[i] = range_of(program, launch, argument, step->pointers[i]);
        }
        shim_run(&(shim_grid){.name = program->kernels.items[launch->kernel].name,
                              .entry = step->function,
                              .pointers = step->pointers,
                              .ranges = ranges,
                              .argument_count = launch->arguments.count,
                              .blocks = launch->blocks,
                              .threads = launch->threads,
                              .shared_bytes = launch->shared_bytes,
                              .shared_limit = program->target.shared_bytes});
        free(ranges);
    }
    return WF_OK;
}

const wf_backend *shim_backend(void) {
    static wf_backend shim;
    if (shim.name) return &shim;
    shim = wf_cpu_backend;
    shim.name = "shim";
    shim.open = open_shim;
    shim.compiler = shim_compiler;
    shim.source = shim_source;
    shim.find = find_entry;
    shim.adopt_library = shim_adopt_library;
    shim.prepare = NULL;
    shim.run = run_steps;
    shim.discard = NULL;
    return &shim;
}
