#include "fusion/target.h"

wf_target wf_cpu_target(void) {
    return (wf_target){.dialect = WF_DIALECT_C,
                       .processors = 16,
                       .cluster = 1,
                       .fuse = true,
                       .launch_ns = 30,
                       .bytes_per_ns = 40,
                       .operations_per_ns = 80};
}

wf_target wf_cuda_target(int32_t architecture, int32_t processors, int32_t shared_bytes) {
    bool hopper = architecture >= 90;
    return (wf_target){.dialect = WF_DIALECT_CUDA,
                       .processors = processors,
                       .shared_bytes = shared_bytes,
                       .group_products = architecture == 90,
                       .cluster = hopper ? 8 : 1,
                       .programmatic = hopper,
                       .fuse = true,
                       .launch_ns = 1200,
                       .bytes_per_ns = 22.0 * processors,
                       .operations_per_ns = 160.0 * processors};
}
