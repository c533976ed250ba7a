/* The graph is instantiated at compile time, before tensors are bound, and a run first patches the nodes
 * whose pointers have changed. The driver copies a kernel's parameters, so runs in flight keep theirs. */
#include "runtime/cuda/replay.h"

#include <stdlib.h>

#include "runtime/cuda/cublas.h"

enum { PORTABLE_CLUSTER = 8 };

typedef struct step_state {
    CUgraphNode node;
    wf_cublas_call *call; /* of a library launch */
} step_state;

typedef struct replay {
    CUgraphExec instance; /* NULL with replay off, with no steps, or after a failed rebuild */
    CUgraph graph;        /* kept, since patches name its nodes */
    step_state steps[];
} replay;

/* A kernel's one parameter is a struct of pointers, which is what `pointers` points to. */
static CUDA_KERNEL_NODE_PARAMS node_parameters(const wf_step *step, void **parameter) {
    *parameter = step->pointers;
    return (CUDA_KERNEL_NODE_PARAMS){.func = step->function,
                                     .gridDimX = (unsigned)step->launch->blocks,
                                     .gridDimY = 1,
                                     .gridDimZ = 1,
                                     .blockDimX = (unsigned)step->launch->threads,
                                     .blockDimY = 1,
                                     .blockDimZ = 1,
                                     .sharedMemBytes = (unsigned)step->launch->shared_bytes,
                                     .kernelParams = parameter};
}

static CUlaunchAttribute cluster_attribute(const wf_launch *launch) {
    return (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {(unsigned)launch->cluster, 1, 1}};
}

static wf_status launch_kernel(const wf_step *step, CUstream stream) {
    const wf_launch *launch = step->launch;
    void *parameter = step->pointers;
    CUlaunchAttribute cluster = cluster_attribute(launch);
    CUlaunchConfig config = {.gridDimX = (unsigned)launch->blocks,
                             .gridDimY = 1,
                             .gridDimZ = 1,
                             .blockDimX = (unsigned)launch->threads,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = (unsigned)launch->shared_bytes,
                             .hStream = stream,
                             .attrs = &cluster,
                             .numAttrs = launch->cluster > 1};
    return WF_CU(LaunchKernelEx, &config, step->function, &parameter, NULL);
}

static wf_status blame(wf_status status, const wf_executable *executable, const wf_step *step) {
    const wf_launch *launch = step->launch;
    if (launch->library) return status;
    return wf_fail(status, "%s, as %lld blocks of %d threads with %d shared bytes: %s",
                   executable->program->kernels.items[launch->kernel].name, (long long)launch->blocks,
                   launch->threads, launch->shared_bytes, wf_last_error());
}

static wf_status add_kernel_node(CUgraph graph, const wf_step *step, CUgraphNode *node) {
    void *parameter;
    CUDA_KERNEL_NODE_PARAMS parameters = node_parameters(step, &parameter);
    wf_status status = WF_CU(GraphAddKernelNode, node, graph, NULL, 0, &parameters);
    if (status || step->launch->cluster <= 1) return status;
    CUlaunchAttribute cluster = cluster_attribute(step->launch);
    return WF_CU(GraphKernelNodeSetAttribute, *node, cluster.id, &cluster.value);
}

static wf_status add_library_node(CUgraph graph, const wf_step *step, step_state *state) {
    CUgraph child;
    wf_status status = wf_cublas_capture(state->call, step->pointers, &child);
    if (status) return status;
    status = WF_CU(GraphAddChildGraphNode, &state->node, graph, NULL, 0, child);
    wf_cu.GraphDestroy(child);
    return status;
}

/* Adds the steps and their edges to a graph. */
static wf_status add_nodes(const wf_executable *executable, CUgraph graph, step_state *states) {
    static const CUgraphEdgeData ordinary,
        programmatic = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    for (int32_t i = 0; i < executable->steps.count; i++) {
        const wf_step *step = &executable->steps.items[i];
        step_state *state = &states[i];
        wf_status status =
            state->call ? add_library_node(graph, step, state) : add_kernel_node(graph, step, &state->node);
        for (int32_t edge = 0; edge < step->after.count && !status; edge++) {
            const step_state *earlier = &states[step->after.items[edge]];
            bool early = executable->program->target.programmatic && !state->call && !earlier->call;
            status = WF_CU(GraphAddDependencies, graph, &earlier->node, &state->node,
                           early ? &programmatic : &ordinary, 1);
        }
        if (status) return blame(status, executable, step);
    }
    return WF_OK;
}

/* The driver defers the end of an instance until its runs have finished. */
static void drop_graph(replay *self) {
    if (self->instance) wf_cu.GraphExecDestroy(self->instance);
    if (self->graph) wf_cu.GraphDestroy(self->graph);
    self->instance = NULL;
    self->graph = NULL;
}

static wf_status build_graph(const wf_executable *executable) {
    replay *self = executable->state;
    drop_graph(self);
    wf_status status = WF_CU(GraphCreate, &self->graph, 0);
    if (!status) status = add_nodes(executable, self->graph, self->steps);
    if (!status) status = WF_CU(GraphInstantiateWithFlags, &self->instance, self->graph, 0);
    if (status) self->instance = NULL;
    return status;
}

/* Beyond modest amounts, shared memory and clusters must be asked for. */
static wf_status allow_resources(const wf_step *step) {
    const wf_launch *launch = step->launch;
    wf_status status = WF_OK;
    if (launch->shared_bytes)
        status = WF_CU(FuncSetAttribute, step->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       launch->shared_bytes);
    if (!status && launch->cluster > PORTABLE_CLUSTER)
        status =
            WF_CU(FuncSetAttribute, step->function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    return status;
}

wf_status wf_replay_prepare(wf_executable *executable) {
    WF_IN_CONTEXT(executable->device);
    replay *self = calloc(1, sizeof *self + (size_t)executable->steps.count * sizeof(step_state));
    if (!(executable->state = self)) return wf_fail_out_of_memory();
    for (int32_t i = 0; i < executable->steps.count; i++) {
        const wf_step *step = &executable->steps.items[i];
        wf_status status = step->launch->library ? wf_cublas_plan(executable->device, executable->program,
                                                                  step->launch, &self->steps[i].call)
                                                 : allow_resources(step);
        if (status) return blame(status, executable, step);
    }
    return executable->options.replay && executable->steps.count ? build_graph(executable) : WF_OK;
}

void wf_replay_discard(wf_executable *executable) {
    WF_IN_CONTEXT(executable->device);
    replay *self = executable->state;
    drop_graph(self);
    for (int32_t i = 0; i < executable->steps.count; i++) wf_cublas_free(self->steps[i].call);
    free(self);
}

static wf_status patch(const wf_executable *executable) {
    const replay *self = executable->state;
    WF_EACH (index, executable->stale) {
        const wf_step *step = &executable->steps.items[*index];
        const step_state *state = &self->steps[*index];
        if (!state->call) {
            void *parameter;
            CUDA_KERNEL_NODE_PARAMS parameters = node_parameters(step, &parameter);
            wf_status status = WF_CU(GraphExecKernelNodeSetParams, self->instance, state->node, &parameters);
            if (status) return blame(status, executable, step);
            continue;
        }
        CUgraph child;
        wf_status status = wf_cublas_capture(state->call, step->pointers, &child);
        if (status) return status;
        CUresult refused = wf_cu.GraphExecChildGraphNodeSetParams(self->instance, state->node, child);
        wf_cu.GraphDestroy(child);
        /* For other addresses the library may record other nodes, which only a new instance can hold. */
        if (refused) return build_graph(executable);
    }
    return WF_OK;
}

static wf_status launch_one_by_one(const wf_executable *executable, CUstream stream) {
    const replay *self = executable->state;
    for (int32_t i = 0; i < executable->steps.count; i++) {
        const wf_step *step = &executable->steps.items[i];
        const wf_cublas_call *call = self->steps[i].call;
        wf_status status =
            call ? wf_cublas_launch(call, step->pointers, stream) : launch_kernel(step, stream);
        if (status) return blame(status, executable, step);
    }
    return WF_OK;
}

wf_status wf_replay_run(wf_executable *executable, void *stream) {
    WF_IN_CONTEXT(executable->device);
    if (!executable->options.replay || !executable->steps.count) return launch_one_by_one(executable, stream);
    const replay *self = executable->state;
    wf_status status = self->instance ? patch(executable) : build_graph(executable);
    return status ? status : WF_CU(GraphLaunch, self->instance, stream);
}
