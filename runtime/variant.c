#include "runtime/variant.h"

#include <stdlib.h>

wf_status wf_executable_prepare(wf_executable *executable) {
    const wf_backend *backend = executable->device->backend;
    return backend->prepare ? backend->prepare(executable) : WF_OK;
}

wf_status wf_executable_run(wf_executable *executable, void *stream) {
    wf_status status =
        wf_queue_enqueued(executable->queue, executable->device->backend->run(executable, stream));
    if (status) return status;
    WF_EACH (step, executable->stale) executable->steps.items[*step].stale = false;
    executable->stale.count = 0;
    return WF_OK;
}

void wf_executable_discard(wf_executable *executable) {
    if (executable->state) executable->device->backend->discard(executable);
}

static void *pointer_into(char *address, const wf_argument *argument) {
    return address ? address + argument->offset : NULL;
}

void wf_variant_point(wf_variant *variant, int32_t buffer, void *address) {
    wf_site *site = &variant->sites[buffer];
    if (site->address == address) return;
    site->address = address;
    wf_executable *executable = &variant->executable;
    WF_EACH (use, site->uses) {
        wf_step *step = &executable->steps.items[use->step];
        step->pointers[use->argument] = pointer_into(address, &step->launch->arguments.items[use->argument]);
        if (!step->stale) executable->stale.items[executable->stale.count++] = use->step;
        step->stale = true;
        step->changed = ++executable->changes;
    }
}

static void place_temporaries(wf_variant *self, const wf_tensor *arena) {
    if (self->arena_base == arena->data) return;
    self->arena_base = arena->data;
    const int64_t *offsets = self->code->layout.offsets;
    for (int32_t i = 0; i < self->program->buffers.count; i++)
        if (offsets[i] >= 0) wf_variant_point(self, i, arena->data + offsets[i]);
}

/* The shared arena. It moves when a larger plan joins, and each of the others follows at its next run. */

void wf_variant_enter(wf_variant *variant) {
    if (!variant->shares_arena) return;
    pthread_mutex_lock(&variant->queue->arena_lock);
    place_temporaries(variant, variant->queue->arena);
}

void wf_variant_leave(wf_variant *variant) {
    if (variant->shares_arena) pthread_mutex_unlock(&variant->queue->arena_lock);
}

static wf_status join_shared_arena(wf_variant *self) {
    wf_queue *queue = self->queue;
    int64_t bytes = self->code->layout.arena_bytes;
    pthread_mutex_lock(&queue->arena_lock);
    queue->arena_users++;
    self->shares_arena = true;
    bool fits = queue->arena && queue->arena->form.bytes >= bytes;
    pthread_mutex_unlock(&queue->arena_lock);

    wf_tensor *larger = fits ? NULL : wf_tensor_of_bytes(queue, bytes, 0), *spare = larger;
    if (!fits && !larger) return wf_last_status();
    pthread_mutex_lock(&queue->arena_lock);
    if (larger && (!queue->arena || queue->arena->form.bytes < bytes)) {
        spare = queue->arena;
        queue->arena = larger;
    }
    place_temporaries(self, queue->arena);
    pthread_mutex_unlock(&queue->arena_lock);
    wf_tensor_free(spare);
    return WF_OK;
}

static void quit_shared_arena(wf_queue *queue) {
    pthread_mutex_lock(&queue->arena_lock);
    wf_tensor *unused = --queue->arena_users ? NULL : queue->arena;
    if (unused) queue->arena = NULL;
    pthread_mutex_unlock(&queue->arena_lock);
    wf_tensor_free(unused);
}

wf_status wf_variant_capture(wf_variant *variant, void *stream, const wf_loop *loop) {
    if (variant->shares_arena) {
        if (!WF_PUSH(&variant->arena, variant->captured_arenas, variant->queue->arena))
            return wf_last_status();
        wf_tensor_retain(variant->queue->arena);
    }
    return variant->queue->device->backend->streams->capture(&variant->executable, stream, loop);
}

/* Making one. */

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

static wf_status provide_arena(wf_variant *self) {
    int64_t bytes = self->code->layout.arena_bytes;
    if (!bytes) return WF_OK;
    if (self->executable.options.share_arena) return join_shared_arena(self);
    if (!(self->temporaries = wf_tensor_of_bytes(self->queue, bytes, 0))) return wf_last_status();
    place_temporaries(self, self->temporaries);
    return WF_OK;
}

/* Gives an address to the other buffers that are not the user's. */
static wf_status provide_memory(wf_variant *self) {
    for (int32_t i = 0; i < self->program->buffers.count; i++) {
        const wf_buffer *buffer = &self->program->buffers.items[i];
        void **address = &self->sites[i].address;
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
    self->sites = WF_NEW(&self->arena, wf_site, self->program->buffers.count);
    self->executable.stale.items = WF_NEW(&self->arena, int32_t, self->program->launches.count);
}

static void make_steps(void *context) {
    wf_variant *self = context;
    for (int32_t i = 0; i < self->program->launches.count; i++) {
        const wf_launch *launch = &self->program->launches.items[i];
        wf_step step = {.launch = launch,
                        .function = launch->library ? NULL : self->code->functions[launch->kernel],
                        .pointers = WF_NEW(&self->arena, void *, launch->arguments.count),
                        .after = self->code->layout.after[i]};
        for (int32_t argument = 0; argument < launch->arguments.count; argument++) {
            wf_site *site = &self->sites[launch->arguments.items[argument].buffer];
            step.pointers[argument] = pointer_into(site->address, &launch->arguments.items[argument]);
            WF_PUSH(&self->arena, site->uses, (wf_use){i, argument});
        }
        WF_PUSH(&self->arena, self->executable.steps, step);
    }
}

wf_variant *wf_variant_new(wf_code *code, wf_queue *queue, const wf_options *options) {
    if (!code) return NULL;
    wf_variant *self = malloc(sizeof *self);
    if (!self) return wf_code_release(code), wf_fail_out_of_memory(), NULL;
    *self = (wf_variant){.queue = queue, .code = code, .program = code->program};
    self->executable = (wf_executable){
        .queue = queue, .device = queue->device, .program = code->program, .options = *options};
    if (wf_arena_try(&self->arena, make_tables, self) || provide_arena(self) || provide_memory(self) ||
        wf_arena_try(&self->arena, make_steps, self) || wf_executable_prepare(&self->executable))
        return wf_variant_free(self), NULL;
    return self;
}

void wf_variant_free(wf_variant *variant) {
    wf_device *device = variant->queue->device;
    wf_executable_discard(&variant->executable);
    if (variant->fault) wf_queue_unwatch(variant->queue, &variant->watch);
    wf_tensor_free(variant->fault);
    wf_tensor_free(variant->temporaries);
    if (variant->shares_arena) quit_shared_arena(variant->queue);
    WF_EACH (arena, variant->captured_arenas) wf_tensor_free(*arena);
    WF_EACH (constant, variant->constants) wf_constant_release(device, *constant);
    wf_code_release(variant->code);
    wf_arena_free(&variant->arena);
    free(variant);
}
