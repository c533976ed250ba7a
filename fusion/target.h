/* All that planning and code generation know of a device and of the user's options. */
#ifndef WF_FUSION_TARGET_H
#define WF_FUSION_TARGET_H

#include <weft/common.h>

typedef enum wf_dialect { WF_DIALECT_C, WF_DIALECT_CUDA } wf_dialect;

typedef enum wf_library_work {
    WF_LIBRARY_MATMUL = 1,
    WF_LIBRARY_CONVOLUTION = 2,
    WF_LIBRARY_ATTENTION = 4
} wf_library_work;

/* The operations that a GPU's processor does in a cycle. */
enum { WF_PROCESSOR_LANES = 128 };

typedef struct wf_target {
    wf_dialect dialect;
    int32_t processors;   /* multiprocessors; nominal on a CPU, where results ignore the thread count */
    int32_t shared_bytes; /* the most that a block may have */
    int32_t cluster;      /* the most blocks in a cluster; 1 where there are none */
    bool programmatic;    /* kernels may start before their predecessors end, and wait for them inside */
    bool group_products;  /* four warps can multiply together, straight from shared memory */
    uint32_t library;     /* the wf_library_work that the back end has libraries for */
    bool fuse, fast_math;

    /* For the cost model. */
    double launch_ns, bytes_per_ns, operations_per_ns;
} wf_target;

/* A cluster lies within one group of processors, so large ones leave some over in each. */
static inline int32_t wf_usable_processors(const wf_target *target, int32_t cluster) {
    return cluster > 2 ? target->processors - target->processors / 11 : target->processors;
}

wf_target wf_cpu_target(void);

/* `architecture` is 80 for sm_80. */
wf_target wf_cuda_target(int32_t architecture, int32_t processors, int32_t shared_bytes);

#endif
