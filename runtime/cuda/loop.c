#include "runtime/cuda/loop.h"

/* In PTX, which the driver itself compiles, so that a loaded plan can loop where there is no NVRTC:
 *
 *     cudaGraphSetConditional(handle, ++*runs < most && (!flag || *flag)); */
static const char judge_ptx[] =
    ".version 8.3\n"
    ".target sm_80\n"
    ".address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"
    ".visible .entry weft_loop_judge(.param .u64 handle, .param .u64 most, .param .u64 runs, .param .u64 "
    "flag) {\n"
    "    .reg .b64 %handle, %most, %runs, %flag, %count;\n"
    "    .reg .b32 %again;\n"
    "    .reg .pred %has_flag, %true, %going;\n"
    "    ld.param.u64 %handle, [handle];\n"
    "    ld.param.u64 %most, [most];\n"
    "    ld.param.u64 %runs, [runs];\n"
    "    ld.param.u64 %flag, [flag];\n"
    "    mov.u32 %again, 1;\n"
    "    setp.ne.u64 %has_flag, %flag, 0;\n"
    "    @%has_flag ld.u8 %again, [%flag];\n"
    "    ld.u64 %count, [%runs];\n"
    "    add.s64 %count, %count, 1;\n"
    "    st.u64 [%runs], %count;\n"
    "    setp.ne.u32 %true, %again, 0;\n"
    "    setp.lt.and.s64 %going, %count, %most, %true;\n"
    "    selp.u32 %again, 1, 0, %going;\n"
    "    {\n"
    "        .param .b64 first;\n"
    "        .param .b32 second;\n"
    "        st.param.b64 [first], %handle;\n"
    "        st.param.b32 [second], %again;\n"
    "        call.uni cudaGraphSetConditional, (first, second);\n"
    "    }\n"
    "    ret;\n"
    "}\n";

enum { JUDGE_ARGUMENTS = 4 };

/* Loading is slow, so no lock is held meanwhile, and the loser of a race drops its own. */
static wf_status find_judge(wf_gpu *gpu, CUfunction *function) {
    CUmodule module = gpu->loop_module, winner = NULL;
    if (!module) {
        wf_status status = WF_CU(ModuleLoadData, &module, judge_ptx);
        if (status) return status;
        if (!atomic_compare_exchange_strong(&gpu->loop_module, &winner, module)) wf_cu.ModuleUnload(module);
    }
    return WF_CU(ModuleGetFunction, function, gpu->loop_module, "weft_loop_judge");
}

void wf_loop_close(wf_device *device) {
    CUmodule module = wf_gpu_of(device)->loop_module;
    if (!module) return;
    WF_IN_CONTEXT(device);
    wf_cu.ModuleUnload(module);
}

static CUDA_KERNEL_NODE_PARAMS judge_parameters(wf_loop_nodes *nodes, void *arguments[JUDGE_ARGUMENTS]) {
    arguments[0] = &nodes->handle;
    arguments[1] = &nodes->loop.most;
    arguments[2] = &nodes->loop.runs;
    arguments[3] = &nodes->loop.flag;
    return (CUDA_KERNEL_NODE_PARAMS){nodes->function, 1, 1, 1, 1, 1, 1, .kernelParams = arguments};
}

wf_status wf_loop_add(wf_device *device, CUgraph graph, const wf_loop *loop, wf_loop_nodes *nodes) {
    wf_gpu *gpu = wf_gpu_of(device);
    nodes->loop = *loop;
    wf_status status = find_judge(gpu, &nodes->function);
    if (!status)
        status = WF_CU(GraphConditionalHandleCreate, &nodes->handle, graph, gpu->context, true,
                       CU_GRAPH_COND_ASSIGN_DEFAULT);
    if (status) return status;

    /* The driver wants the rest of the union to be zero, and its first member spans it all. */
    CUgraphNodeParams whole = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    whole.conditional.handle = nodes->handle;
    whole.conditional.type = CU_GRAPH_COND_TYPE_WHILE;
    whole.conditional.size = 1;
    whole.conditional.ctx = gpu->context;
    if ((status = WF_CU(GraphAddNode, &nodes->whole, graph, NULL, NULL, 0, &whole))) return status;
    nodes->body = whole.conditional.phGraph_out[0];

    void *arguments[JUDGE_ARGUMENTS];
    CUDA_KERNEL_NODE_PARAMS judge = judge_parameters(nodes, arguments);
    return WF_CU(GraphAddKernelNode, &nodes->judge, nodes->body, NULL, 0, &judge);
}

CUresult wf_loop_patch(CUgraphExec instance, const wf_loop *loop, wf_loop_nodes *nodes) {
    nodes->loop = *loop;
    void *arguments[JUDGE_ARGUMENTS];
    CUDA_KERNEL_NODE_PARAMS judge = judge_parameters(nodes, arguments);
    return wf_cu.GraphExecKernelNodeSetParams(instance, nodes->judge, &judge);
}
