/* Runs a CUDA grid on the host, and checks what its threads do. A fault aborts with the kernel's name. */
#ifndef WF_TESTS_SHIM_GRID_H
#define WF_TESTS_SHIM_GRID_H

#include <weft/common.h>

enum { SHIM_WARP = 32, SHIM_MAX_THREADS = 1024, SHIM_MAX_SHARED = 227 * 1024 };

/* The bytes of one argument, and what the launch declares that it does with them. */
typedef struct shim_range {
    const char *begin, *end;
    bool read, written;
    bool steady; /* no earlier launch writes it */
} shim_range;

typedef struct shim_grid {
    const char *name;
    void (*entry)(void *const *pointers);
    void *const *pointers;
    const shim_range *ranges;
    int32_t argument_count;
    int64_t blocks;
    int32_t threads, shared_bytes, shared_limit;
} shim_grid;

void shim_run(const shim_grid *grid);

/* Kernels reach these through cuda.hpp. */
WF_API extern uint32_t shim_thread, shim_block, shim_threads, shim_blocks;
WF_API extern unsigned char shim_shared[SHIM_MAX_SHARED];
WF_API void shim_barrier(void);
WF_API void shim_wait(void);
/* Waits for the lanes in `mask`, and gives the value that each brought, by lane. */
WF_API const uint64_t *shim_exchange(uint32_t mask, uint64_t value);
WF_API void shim_warp_barrier(uint32_t mask);
WF_API void shim_access(const char *address, size_t bytes, bool write);
WF_API void shim_atomic_access(const char *address, size_t bytes);
WF_API void shim_undefined(const char *what, uint32_t line);

#endif
