/* Blocks run one at a time, and a block's threads are fibers that switch only where they must wait.
 *
 * Every load and store passes through shim_access. It must stay inside the launch's arguments, the
 * block's shared memory, the thread's stack or the kernel's own constants, and it must not race with
 * another thread in shared memory. Until a thread has waited for the launch's predecessors, it may only read
 * what no earlier launch writes. Some thread must wait, since later launches count on that for their own
 * order. */
#include "tests/shim/grid.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/error.h"

/* ASan cannot follow a switch of stacks. */
#define ON_FIBER __attribute__((no_sanitize_address))

enum { STACK_BYTES = 256 * 1024, POISON = 0xff };

typedef enum fiber_state { READY, AT_EXCHANGE, AT_BARRIER, FINISHED } fiber_state;

/* For __builtin_setjmp, which unlike swapcontext makes no system call. */
typedef void *resume_point[5];

typedef struct fiber {
    resume_point resume;
    char *stack; /* NULL until it first runs */
    fiber_state state;
    uint32_t mask;
    uint64_t offer;
    bool waited;
    bool orders_memory; /* the exchange is a __syncwarp */
    uint32_t warp_barriers;
} fiber;

/* The latest read or write of a shared byte. */
typedef struct touch {
    uint32_t thread, barriers, warp_barriers;
} touch;

uint32_t shim_thread, shim_block, shim_threads, shim_blocks;
_Alignas(128) unsigned char shim_shared[SHIM_MAX_SHARED];

static const shim_grid *running;
static resume_point scheduler;
static fiber fibers[SHIM_MAX_THREADS];
static uint64_t exchanged[SHIM_WARP];
static bool any_waited;
static uint32_t barriers; /* passed so far, counting the start of each block as one */
static touch reads[SHIM_MAX_SHARED], writes[SHIM_MAX_SHARED];

WF_PRINTF(1, 2) ON_FIBER static _Noreturn void fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "shim: %s, block %u, thread %u: ", running->name, shim_block, shim_thread);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

ON_FIBER __attribute__((noinline)) static void jump(resume_point to) { __builtin_longjmp(to, 1); }

ON_FIBER __attribute__((noinline)) static void switch_to(resume_point to, resume_point from) {
    if (!__builtin_setjmp(from)) jump(to);
}

ON_FIBER static void pause_in(fiber_state state) {
    fibers[shim_thread].state = state;
    switch_to(scheduler, fibers[shim_thread].resume);
}

ON_FIBER static void fiber_main(void) {
    for (;;) {
        fibers[shim_thread].waited = false;
        running->entry(running->pointers);
        pause_in(FINISHED);
    }
}

ON_FIBER __attribute__((noinline)) static void start_fiber(void) {
    static ucontext_t context;
    getcontext(&context);
    void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED) fault("no memory for its stack");
    fibers[shim_thread].stack = stack;
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

ON_FIBER __attribute__((noinline)) static void resume(uint32_t thread) {
    shim_thread = thread;
    if (fibers[thread].stack)
        switch_to(fibers[thread].resume, scheduler);
    else if (!__builtin_setjmp(scheduler))
        start_fiber();
}

ON_FIBER void shim_barrier(void) { pause_in(AT_BARRIER); }

ON_FIBER void shim_wait(void) { any_waited = fibers[shim_thread].waited = true; }

ON_FIBER const uint64_t *shim_exchange(uint32_t mask, uint64_t value) {
    if (!(mask >> shim_thread % SHIM_WARP & 1)) fault("its lane is not in the mask %#x", mask);
    fibers[shim_thread].mask = mask;
    fibers[shim_thread].offer = value;
    pause_in(AT_EXCHANGE);
    return exchanged;
}

ON_FIBER void shim_warp_barrier(uint32_t mask) {
    fibers[shim_thread].orders_memory = true;
    shim_exchange(mask, 0);
    fibers[shim_thread].orders_memory = false;
}

/* Completes one exchange for which every live lane has arrived. */
static bool complete_exchange(fiber *warp, int lanes) {
    for (int leader = 0; leader < lanes; leader++) {
        if (warp[leader].state != AT_EXCHANGE) continue;
        uint32_t mask = warp[leader].mask, arrived = 0, live = 0;
        for (int lane = 0; lane < lanes; lane++) {
            live |= (uint32_t)(warp[lane].state != FINISHED) << lane;
            arrived |= (uint32_t)(warp[lane].state == AT_EXCHANGE && warp[lane].mask == mask) << lane;
        }
        if (arrived != (mask & live)) continue;

        memset(exchanged, POISON, sizeof exchanged);
        for (int lane = 0; lane < lanes; lane++) {
            if (!(arrived >> lane & 1)) continue;
            exchanged[lane] = warp[lane].offer;
            warp[lane].warp_barriers += warp[lane].orders_memory;
            warp[lane].state = READY;
        }
        return true;
    }
    return false;
}

static void run_warp(uint32_t first) {
    int lanes = shim_threads - first < SHIM_WARP ? (int)(shim_threads - first) : SHIM_WARP;
    do {
        for (int lane = 0; lane < lanes; lane++)
            if (fibers[first + lane].state == READY) resume(first + lane);
    } while (complete_exchange(&fibers[first], lanes));
}

static void run_block(void) {
    memset(shim_shared, POISON, running->shared_bytes);
    for (uint32_t thread = 0; thread < shim_threads; thread++) fibers[thread].state = READY;

    for (bool waiting = true; waiting;) {
        barriers++;
        for (uint32_t first = 0; first < shim_threads; first += SHIM_WARP) run_warp(first);
        waiting = false;
        for (shim_thread = 0; shim_thread < shim_threads; shim_thread++) {
            fiber *thread = &fibers[shim_thread];
            if (thread->state == AT_EXCHANGE) fault("some lanes of the mask %#x never arrive", thread->mask);
            if (thread->state == FINISHED) continue;
            thread->state = READY;
            waiting = true;
        }
    }
}

void shim_run(const shim_grid *grid) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    running = grid;
    if (grid->threads < 1 || grid->threads > SHIM_MAX_THREADS || grid->blocks < 1 ||
        grid->blocks > INT32_MAX || grid->shared_bytes > grid->shared_limit ||
        grid->shared_limit > SHIM_MAX_SHARED)
        fault("no GPU accepts this launch");
    shim_threads = grid->threads;
    shim_blocks = grid->blocks;
    any_waited = false;

    /* Odd blocks first, so that a block runs both before and after a neighbour. */
    for (int parity = 1; parity >= 0; parity--)
        for (shim_block = parity; shim_block < shim_blocks; shim_block += 2) run_block();
    if (!any_waited) fault("no thread waits for the launch's predecessors");
    pthread_mutex_unlock(&lock);
}

ON_FIBER static bool races_with(const touch *earlier) {
    if (earlier->barriers != barriers || earlier->thread == shim_thread) return false;
    bool same_warp = earlier->thread / SHIM_WARP == shim_thread / SHIM_WARP;
    return !same_warp || earlier->warp_barriers == fibers[earlier->thread].warp_barriers;
}

ON_FIBER static void access_shared(size_t offset, size_t bytes, bool write) {
    if (offset + bytes > (size_t)running->shared_bytes)
        fault("shared byte %zu is beyond the launch's %d", offset + bytes - 1, running->shared_bytes);
    for (size_t byte = offset; byte < offset + bytes; byte++) {
        const touch *other = write ? &reads[byte] : &writes[byte];
        if (races_with(other)) fault("races with thread %u for shared byte %zu", other->thread, byte);
        touch *own = write ? &writes[byte] : &reads[byte];
        /* A thread's own read must not hide another's from the write that may follow. */
        if (!write && races_with(own)) continue;
        *own = (touch){shim_thread, barriers, fibers[shim_thread].warp_barriers};
    }
}

ON_FIBER static bool is_kernel_constant(const void *address) {
    Dl_info data, code;
    return dladdr(address, &data) && dladdr((void *)running->entry, &code) &&
           data.dli_fbase == code.dli_fbase;
}

ON_FIBER void shim_access(const char *address, size_t bytes, bool write) {
    if ((uintptr_t)address - (uintptr_t)fibers[shim_thread].stack < STACK_BYTES) return;
    size_t offset = (uintptr_t)address - (uintptr_t)shim_shared;
    if (offset < SHIM_MAX_SHARED) {
        access_shared(offset, bytes, write);
        return;
    }

    int nearest = 0;
    for (int i = 0; i < running->argument_count; i++) {
        const shim_range *range = &running->ranges[i];
        bool allowed = range->written || (range->read && !write);
        if (allowed && address >= range->begin && address + bytes <= range->end) {
            if ((write || !range->steady) && !fibers[shim_thread].waited)
                fault("touches argument %d before its wait", i);
            return;
        }
        if (labs(address - range->begin) < labs(address - running->ranges[nearest].begin)) nearest = i;
    }
    if (!write && is_kernel_constant(address)) return;

    const shim_range *range = &running->ranges[nearest];
    fault("may not %s %zu bytes at offset %td of argument %d, which has %td", write ? "write" : "read", bytes,
          address - range->begin, nearest, range->end - range->begin);
}

ON_FIBER void shim_atomic_access(const char *address, size_t bytes) {
    if ((uintptr_t)address % bytes) fault("a misaligned atomic");
    if ((uintptr_t)address - (uintptr_t)shim_shared >= (size_t)running->shared_bytes)
        shim_access(address, bytes, true);
}

ON_FIBER void shim_undefined(const char *what, uint32_t line) { fault("%s on line %u", what, line); }
