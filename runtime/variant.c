#include "runtime/variant.h"

#include <stdlib.h>

wf_status wf_executable_prepare(wf_executable *executable) {
    const wf_backend *backend = executable->device->backend;
    return backend->prepare ? backend->prepare(executable) : WF_OK;
}

wf_status wf_executable_run(wf_executable *executable, wf_queue *queue) {
    wf_status status = wf_queue_enqueued(queue, executable->device->backend->run(executable, queue->stream));
    if (status) return status;
    WF_EACH (step, executable->stale) executable->steps.items[*step].stale = false;
    executable->stale.count = 0;
    return WF_OK;
}

void wf_executable_discard(wf_executable *executable) {
    if (executable->state) executable->device->backend->discard(executable);
}

void wf_variant_point(wf_variant *variant, int32_t buffer, void *address) {
    wf_site *site = &variant->sites[buffer];
    if (site->address == address) return;
    site->address = address;
    wf_executable *executable = &variant->executable;
    WF_EACH (use, site->uses) {
        wf_step *step = &executable->steps.items[use->step];
        step->pointers[use->argument] = address;
        if (!step->stale) executable->stale.items[executable->stale.count++] = use->step;
        step->stale = true;
    }
}

static bool calls_library(const wf_program *program) {
    WF_EACH (launch, program->launches)
        if (launch->library) return true;
    return false;
}

/* Libraries are slow to load, so whether one is there is asked only of a program that wants it. */
static wf_program *make_program(const wf_graph *graph, const wf_device *device, const wf_options *options,
                                const int32_t *alignments) {
    wf_target target = device->target;
    target.fuse = options->fuse;
    target.fast_math = options->fast_math;
    wf_program *program = wf_program_new(graph, &target, alignments);
    if (!program || !calls_library(program) || device->backend->open_library()) return program;
    wf_program_free(program);
    target.library = false;
    return wf_program_new(graph, &target, alignments);
}

static void *store_constant(wf_variant *self, const wf_buffer *buffer) {
    wf_stored_constant *constant = wf_constant_acquire(self->queue->device, buffer);
    if (!constant) return NULL;
    if (!WF_PUSH(&self->arena, self->constants, constant))
        return wf_constant_release(self->queue->device, constant), NULL;
    return wf_storage_use(constant->tensor->storage, self->queue) ? NULL : constant->tensor->data;
}

/* The word is in host memory, so that looking at it after a wait costs nothing. */
static void *watch_faults(wf_variant *self) {
    if (!(self->fault = wf_tensor_empty(self->queue, WF_I32, 0, NULL, NULL, WF_TENSOR_PINNED))) return NULL;
    self->watch = (wf_watch){.word = (int32_t *)self->fault->data, .program = self->program};
    *self->watch.word = 0;
    wf_queue_watch(self->queue, &self->watch);
    return self->watch.word;
}

/* Gives an address to every buffer that is not the user's. */
static wf_status provide_memory(wf_variant *self) {
    const wf_layout *layout = &self->layout;
    if (layout->arena_bytes && !(self->temporaries = wf_tensor_of_bytes(self->queue, layout->arena_bytes, 0)))
        return wf_last_status();
    for (int32_t i = 0; i < self->program->buffers.count; i++) {
        const wf_buffer *buffer = &self->program->buffers.items[i];
        void **address = &self->sites[i].address;
        if (layout->offsets[i] >= 0) *address = self->temporaries->data + layout->offsets[i];
        if (buffer->kind == WF_BUFFER_CONSTANT && !(*address = store_constant(self, buffer)))
            return wf_last_status();
        if (buffer->kind == WF_BUFFER_FAULT &&
            !(*address = self->fault ? self->watch.word : watch_faults(self)))
            return wf_last_status();
    }
    return WF_OK;
}

static void make_tables(void *context) {
    wf_variant *self = context;
    self->functions = WF_NEW(&self->arena, void *, self->program->kernels.count);
    self->sites = WF_NEW(&self->arena, wf_site, self->program->buffers.count);
    self->executable.stale.items = WF_NEW(&self->arena, int32_t, self->program->launches.count);
}

static void make_steps(void *context) {
    wf_variant *self = context;
    for (int32_t i = 0; i < self->program->launches.count; i++) {
        const wf_launch *launch = &self->program->launches.items[i];
        wf_step step = {.launch = launch,
                        .function = launch->library ? NULL : self->functions[launch->kernel],
                        .pointers = WF_NEW(&self->arena, void *, launch->arguments.count),
                        .after = self->layout.after[i]};
        for (int32_t argument = 0; argument < launch->arguments.count; argument++) {
            wf_site *site = &self->sites[launch->arguments.items[argument].buffer];
            step.pointers[argument] = site->address;
            WF_PUSH(&self->arena, site->uses, (wf_use){i, argument});
        }
        WF_PUSH(&self->arena, self->executable.steps, step);
    }
}

static wf_status build(wf_variant *self, const wf_graph *graph, const wf_options *options) {
    wf_device *device = self->queue->device;
    if (!(self->program = make_program(graph, device, options, self->alignments))) return wf_last_status();
    self->executable = (wf_executable){.device = device, .program = self->program, .options = *options};
    wf_status status = wf_layout_make(self->program, &self->arena, &self->layout);
    if (!status) status = wf_arena_try(&self->arena, make_tables, self);
    if (!status) status = provide_memory(self);
    if (!status) status = wf_modules_load(&self->modules, device, self->program, self->functions);
    if (!status) status = wf_arena_try(&self->arena, make_steps, self);
    return status ? status : wf_executable_prepare(&self->executable);
}

wf_variant *wf_variant_new(const wf_graph *graph, wf_queue *queue, const wf_options *options,
                           const int32_t *alignments, int32_t tensors) {
    wf_variant *self = calloc(1, sizeof *self);
    if (!self) return wf_fail_out_of_memory(), NULL;
    self->queue = queue;
    self->alignments = wf_arena_copy(&self->arena, alignments, (size_t)tensors * sizeof *alignments);
    if (!self->alignments || build(self, graph, options)) return wf_variant_free(self), NULL;
    return self;
}

void wf_variant_free(wf_variant *variant) {
    wf_device *device = variant->queue->device;
    wf_executable_discard(&variant->executable);
    if (variant->fault) wf_queue_unwatch(variant->queue, &variant->watch);
    wf_tensor_free(variant->fault);
    wf_tensor_free(variant->temporaries);
    WF_EACH (constant, variant->constants) wf_constant_release(device, *constant);
    wf_modules_release(&variant->modules, device);
    if (variant->program) wf_program_free(variant->program);
    wf_arena_free(&variant->arena);
    free(variant);
}
