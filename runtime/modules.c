/* Kernels are dealt into translation units, one to a thread, since starting a compiler costs as much as
 * several kernels. Each unit is looked for among the device's modules, then on disk, and else compiled. */
#include "runtime/modules.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "runtime/cache.h"
#include "runtime/device.h"

enum {
    IDLE_MODULES = 64,

    /* Compile time, counted in bytes of source. */
    KERNEL_COST = 1000,
    UNIT_COST = 12000,
    FRONT_END_COST = 3000, /* NVRTC parses one unit at a time, so each starts this much after the last */
};

/* A device lists its modules with the most recently released first. */
typedef struct wf_module {
    struct wf_module *next;
    wf_digest key;
    wf_binary binary;
    void *handle;
    int32_t users;
} wf_module;

typedef struct unit {
    WF_ARRAY(int32_t) kernels;
    wf_compiler compiler;
    const char *source;
    wf_digest key;

    pthread_t thread;
    bool threaded;
    wf_binary binary;
    wf_status status;
    char error[2048];
} unit;

typedef struct build {
    wf_device *device;
    const wf_program *program;
    wf_arena arena;
    wf_compiler compiler;
    const wf_bundle *bundle;
    int32_t *unit_of; /* by kernel */
    unit *units;
    int32_t count;
} build;

typedef struct costed {
    int64_t cost;
    int32_t kernel;
} costed;

static int dearest_first(const void *left, const void *right) {
    const costed *a = left, *b = right;
    return a->cost != b->cost ? (a->cost < b->cost) - (a->cost > b->cost) : a->kernel - b->kernel;
}

static int processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? WF_MOST_MODULES : CPU_COUNT(&allowed);
}

/* A header's templates are compiled again for each kernel, though only in part. */
static int64_t compile_cost(const wf_kernel *kernel) {
    size_t cost = KERNEL_COST + 2 * strlen(kernel->source);
    WF_EACH (header, kernel->headers) cost += strlen(*header);
    return (int64_t)cost;
}

/* Each kernel, dearest first, goes to the unit that would end soonest. */
static void deal_kernels(build *self) {
    int32_t count = self->program->kernels.count;
    costed *kernels = WF_NEW(&self->arena, costed, count);
    int64_t total = 0, ends[WF_MOST_MODULES];
    for (int32_t i = 0; i < count; i++) {
        kernels[i] = (costed){compile_cost(&self->program->kernels.items[i]), i};
        total += kernels[i].cost;
    }
    qsort(kernels, (size_t)count, sizeof *kernels, dearest_first);

    int64_t most = wf_within(total / UNIT_COST, 1, wf_least(WF_MOST_MODULES, processor_count()));
    for (int32_t i = 0; i < WF_MOST_MODULES; i++)
        ends[i] = self->program->target.dialect == WF_DIALECT_CUDA ? i * FRONT_END_COST : 0;
    for (int32_t i = 0; i < count; i++) {
        int32_t soonest = 0;
        for (int32_t other = 1; other < most; other++)
            if (ends[other] < ends[soonest]) soonest = other;
        self->unit_of[kernels[i].kernel] = soonest;
        ends[soonest] += kernels[i].cost;
        self->count = (int32_t)wf_most(self->count, soonest + 1);
    }
    self->units = WF_NEW(&self->arena, unit, self->count);
}

static void write_units(build *self, const int32_t *unit_of) {
    for (int32_t i = 0; i < self->program->kernels.count; i++)
        WF_PUSH(&self->arena, self->units[unit_of[i]].kernels, i);
    wf_text source = {.arena = &self->arena};
    for (unit *each = self->units; each < self->units + self->count; each++) {
        /* A bundle wants only the keys, so its units are written over one another. */
        if (!self->bundle) source = (wf_text){.arena = &self->arena};
        source.length = 0;
        self->device->backend->source(self->program, each->kernels.items, each->kernels.count, &source);
        each->compiler = self->compiler;
        each->compiler.place = (int32_t)(each - self->units);
        each->source = wf_text_string(&source);
        each->key = wf_cache_key(&each->compiler, each->source);
    }
}

static void write_units_to_compile(void *context) {
    build *self = context;
    self->compiler = self->device->backend->compiler(self->device, &self->program->target, &self->arena);
    deal_kernels(self);
    write_units(self, self->unit_of);
}

/* The version stands for the compiler's flags. */
static void write_bundled_units(void *context) {
    build *self = context;
    self->compiler.identity =
        wf_format(&self->arena, "weft %s %d %s", WF_VERSION, self->program->target.fast_math,
                  self->device->backend->machine(self->device, &self->arena));
    self->count = self->bundle->count;
    self->units = WF_NEW(&self->arena, unit, self->count);
    write_units(self, self->bundle->unit_of.items);
}

static wf_module *find_module(wf_device *device, wf_digest key) {
    pthread_mutex_lock(&device->lock);
    wf_module *module = device->modules;
    while (module && memcmp(&module->key, &key, sizeof key) != 0) module = module->next;
    if (module) module->users++;
    pthread_mutex_unlock(&device->lock);
    return module;
}

/* The module takes the unit's binary. */
static wf_module *load_module(wf_device *device, unit *compiled) {
    if (compiled->status) return wf_fail(compiled->status, "%s", compiled->error), NULL;
    wf_module *module = malloc(sizeof *module);
    if (!module) return wf_fail_out_of_memory(), NULL;
    void *handle = device->backend->load(device, &compiled->binary);
    if (!handle) return free(module), NULL;
    pthread_mutex_lock(&device->lock);
    *module = (wf_module){.next = device->modules,
                          .key = compiled->key,
                          .binary = compiled->binary,
                          .handle = handle,
                          .users = 1};
    device->modules = module;
    pthread_mutex_unlock(&device->lock);
    compiled->binary.bytes = NULL;
    return module;
}

static void *compile_unit(void *context) {
    unit *self = context;
    self->status = wf_cache_compile(&self->compiler, self->source, &self->binary);
    if (self->status) snprintf(self->error, sizeof self->error, "%s", wf_last_error());
    return NULL;
}

/* The calling thread takes the last missing unit, and any for which no thread can be had. */
static void compile_missing(build *self, const wf_modules *modules) {
    int32_t last = self->count - 1;
    while (last >= 0 && modules->items[last]) last--;
    for (int32_t i = 0; i < last; i++) {
        unit *each = &self->units[i];
        each->threaded = !modules->items[i] && !pthread_create(&each->thread, NULL, compile_unit, each);
    }
    for (int32_t i = 0; i < self->count; i++)
        if (!modules->items[i] && !self->units[i].threaded) compile_unit(&self->units[i]);
    for (int32_t i = 0; i < self->count; i++)
        if (self->units[i].threaded) pthread_join(self->units[i].thread, NULL);
}

static wf_status link_unit(build *self, unit *each, wf_module **module, void **functions) {
    if (!*module && !(*module = load_module(self->device, each))) return wf_last_status();
    WF_EACH (kernel, each->kernels) {
        const char *name = self->program->kernels.items[*kernel].name;
        functions[*kernel] = self->device->backend->find(self->device, (*module)->handle, name);
        if (!functions[*kernel]) return wf_last_status();
    }
    return WF_OK;
}

static wf_status link_units(build *self, wf_modules *modules, void **functions) {
    wf_status status = WF_OK;
    for (int32_t i = 0; i < self->count; i++) {
        if (!status) status = link_unit(self, &self->units[i], &modules->items[i], functions);
        free(self->units[i].binary.bytes);
    }
    return status;
}

wf_status wf_modules_load(wf_modules *modules, wf_device *device, const wf_program *program, void **functions,
                          int32_t *unit_of) {
    if (!program->kernels.count) return WF_OK;
    build self = {.device = device, .program = program, .unit_of = unit_of};
    wf_status status = wf_arena_try(&self.arena, write_units_to_compile, &self);
    if (!status) {
        for (int32_t i = 0; i < self.count; i++) modules->items[i] = find_module(device, self.units[i].key);
        compile_missing(&self, modules);
        status = link_units(&self, modules, functions);
    }
    wf_arena_free(&self.arena);
    return status;
}

static void copy_binary(unit *self, const wf_binary *binary) {
    self->binary = (wf_binary){malloc(binary->size), binary->size};
    if (self->binary.bytes)
        memcpy(self->binary.bytes, binary->bytes, binary->size);
    else
        self->status = WF_ERROR_MEMORY;
}

bool wf_modules_unbundle(wf_modules *modules, wf_device *device, const wf_program *program, void **functions,
                         const wf_bundle *bundle) {
    build self = {.device = device, .program = program, .bundle = bundle};
    bool usable = bundle->unit_of.count == program->kernels.count &&
                  !wf_arena_try(&self.arena, write_bundled_units, &self);
    for (int32_t i = 0; usable && i < self.count; i++)
        usable = !memcmp(&self.units[i].key, &bundle->units[i].key, sizeof(wf_digest));
    for (int32_t i = 0; usable && i < self.count; i++)
        if (!(modules->items[i] = find_module(device, self.units[i].key)))
            copy_binary(&self.units[i], &bundle->units[i].binary);
    /* An older driver or C library may yet refuse them. */
    usable = usable && !link_units(&self, modules, functions);
    if (!usable) wf_modules_release(modules, device);
    wf_arena_free(&self.arena);
    return usable;
}

wf_status wf_modules_bundle(const wf_modules *modules, wf_device *device, const wf_program *program,
                            wf_bundle *bundle) {
    for (bundle->count = 0; bundle->count < WF_MOST_MODULES && modules->items[bundle->count];)
        bundle->count++;
    build self = {.device = device, .program = program, .bundle = bundle};
    wf_status status = wf_arena_try(&self.arena, write_bundled_units, &self);
    for (int32_t i = 0; !status && i < self.count && modules->items[i]; i++)
        bundle->units[i] = (struct wf_bundled_unit){self.units[i].key, modules->items[i]->binary};
    wf_arena_free(&self.arena);
    return status;
}

static void unload_idle(wf_device *device, int32_t keep) {
    wf_module *evicted = NULL;
    pthread_mutex_lock(&device->lock);
    for (wf_module **link = &device->modules, *module; (module = *link);) {
        if (module->users || keep-- > 0) {
            link = &module->next;
            continue;
        }
        *link = module->next;
        module->next = evicted;
        evicted = module;
    }
    pthread_mutex_unlock(&device->lock);
    for (wf_module *next; evicted; evicted = next) {
        next = evicted->next;
        device->backend->unload(device, evicted->handle);
        free(evicted->binary.bytes);
        free(evicted);
    }
}

void wf_modules_release(wf_modules *modules, wf_device *device) {
    pthread_mutex_lock(&device->lock);
    for (int32_t i = 0; i < WF_MOST_MODULES; i++) {
        wf_module *module = modules->items[i];
        if (!module) continue;
        module->users--;
        WF_UNLINK(device->modules, module);
        module->next = device->modules;
        device->modules = module;
    }
    pthread_mutex_unlock(&device->lock);
    *modules = (wf_modules){0};
    unload_idle(device, IDLE_MODULES);
}

void wf_modules_clear(wf_device *device) { unload_idle(device, 0); }
