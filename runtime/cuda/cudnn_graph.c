/* The engine is the first that cuDNN's heuristic offers and the numeric contract allows, so it depends on no
 * timing. */
#include "runtime/cuda/cudnn_graph.h"

#include <pthread.h>

#include "base/integer.h"
#include "runtime/cuda/toolkit.h"

#define FUNCTIONS(X)                                                                                         \
    X(cudnnBackendCreateDescriptor)                                                                          \
    X(cudnnBackendDestroyDescriptor)                                                                         \
    X(cudnnBackendExecute)                                                                                   \
    X(cudnnBackendFinalize)                                                                                  \
    X(cudnnBackendGetAttribute)                                                                              \
    X(cudnnBackendSetAttribute)                                                                              \
    X(cudnnCreate)                                                                                           \
    X(cudnnDestroy)                                                                                          \
    X(cudnnGetErrorString)                                                                                   \
    X(cudnnGetLastErrorString)                                                                               \
    X(cudnnGetVersion)                                                                                       \
    X(cudnnSetStream)

static struct dnn {
    FUNCTIONS(WF_TOOLKIT_FIELD)
    bool loaded;
} dnn;

enum {
    OLDEST_VERSION = 91400, /* that has been tested */
    MOST_ENGINES = 64,
    MOST_NOTES = 32,
};

/* Its parts find each other by name, so a copy that the process already has, such as PyTorch's, comes first.
 */
static void load(void) {
    struct dnn *table = &dnn;
    void *library = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) library = wf_toolkit_open(WF_CUDA_LIBRARY_DIR "/libcudnn.so.9", "libcudnn.so.9");
    dnn.loaded = library FUNCTIONS(WF_TOOLKIT_FIND) && dnn.cudnnGetVersion() >= OLDEST_VERSION;
}

wf_status wf_cudnn_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return dnn.loaded ? WF_OK : wf_fail(WF_ERROR_DEVICE, "cuDNN 9.14 or later is not installed");
}

static wf_status check(cudnnStatus_t result, const char *function) {
    if (!result) return WF_OK;
    char detail[512] = "";
    dnn.cudnnGetLastErrorString(detail, sizeof detail);
    bool lacks_memory = result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                        result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return wf_fail(lacks_memory ? WF_ERROR_MEMORY : WF_ERROR_DEVICE, "%s: %s %s", function,
                   dnn.cudnnGetErrorString(result), detail);
}

#define DNN(name, ...) check(dnn.cudnn##name(__VA_ARGS__), "cudnn" #name)

wf_status wf_cudnn_new_handle(cudnnHandle_t *handle) { return DNN(Create, handle); }
void wf_cudnn_free_handle(cudnnHandle_t handle) { dnn.cudnnDestroy(handle); }

static wf_status fill(wf_descriptor descriptor, const wf_cudnn_attribute *attributes) {
    wf_status status = WF_OK;
    for (const wf_cudnn_attribute *each = attributes; each->values && !status; each++)
        if (each->count)
            status = DNN(BackendSetAttribute, descriptor, each->name, each->type, each->count, each->values);
    return status ? status : DNN(BackendFinalize, descriptor);
}

static void require(wf_cudnn_graph *graph, wf_status status) {
    if (status) wf_arena_throw(&graph->arena, status);
}

static wf_descriptor blank(wf_cudnn_graph *graph, cudnnBackendDescriptorType_t type) {
    (void)WF_PUSH(&graph->arena, graph->descriptors, NULL);
    wf_descriptor *made = &graph->descriptors.items[graph->descriptors.count - 1];
    require(graph, DNN(BackendCreateDescriptor, type, made));
    return *made;
}

wf_descriptor wf_cudnn_describe(wf_cudnn_graph *graph, cudnnBackendDescriptorType_t type,
                                const wf_cudnn_attribute *attributes) {
    wf_descriptor descriptor = blank(graph, type);
    require(graph, fill(descriptor, attributes));
    return descriptor;
}

void wf_cudnn_operate(wf_cudnn_graph *graph, cudnnBackendDescriptorType_t type,
                      const wf_cudnn_attribute *attributes) {
    (void)WF_PUSH(&graph->arena, graph->operations, wf_cudnn_describe(graph, type, attributes));
}

static cudnnDataType_t data_type(wf_dtype dtype) {
    switch (dtype) {
    case WF_BOOL: return CUDNN_DATA_BOOLEAN;
    case WF_I32: return CUDNN_DATA_INT32;
    case WF_F16: return CUDNN_DATA_HALF;
    case WF_BF16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
    }
}

wf_descriptor wf_cudnn_tensor(wf_cudnn_graph *graph, const wf_library_tensor *tensor, int32_t id) {
    int64_t unique = id == WF_VIRTUAL ? graph->tensors + WF_MOST_SCALARS + graph->descriptors.count : id;
    return WF_DESCRIBE(graph, TENSOR, WF_ONE(TENSOR_UNIQUE_ID, INT64, int64_t, unique + 1),
                       WF_ONE(TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, data_type(tensor->dtype)),
                       WF_SEVERAL(TENSOR_DIMENSIONS, INT64, tensor->rank, tensor->dims),
                       WF_SEVERAL(TENSOR_STRIDES, INT64, tensor->rank, tensor->strides),
                       WF_ONE(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, WF_CUDNN_ALIGNMENT),
                       WF_ONE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, id == WF_VIRTUAL),
                       WF_ONE(TENSOR_IS_BY_VALUE, BOOLEAN, bool, id >= graph->tensors));
}

wf_descriptor wf_cudnn_scalar(wf_cudnn_graph *graph, float value) {
    static const wf_library_tensor one = {WF_F32, 4, {1, 1, 1, 1}, {1, 1, 1, 1}};
    graph->scalars[graph->scalar_count] = value;
    return wf_cudnn_tensor(graph, &one, graph->tensors + graph->scalar_count++);
}

typedef struct builder {
    wf_cudnn_graph *graph;
    cudnnHandle_t handle;
    const wf_library_call *call;
} builder;

/* Gives the count. */
static int64_t get(wf_cudnn_graph *graph, wf_descriptor descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t most, void *values) {
    int64_t count = 0;
    require(graph, DNN(BackendGetAttribute, descriptor, name, type, most, &count, values));
    return wf_least(count, most);
}

static bool keeps_contract(const builder *self, wf_descriptor configuration) {
    wf_descriptor engine = blank(self->graph, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(self->graph, configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
        (void *)&engine);
    cudnnBackendNumericalNote_t notes[MOST_NOTES];
    int64_t count = get(self->graph, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                        CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);

    /* The planner hands over f32 only where TF32 is allowed. */
    const uint32_t allowed =
        1u << CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP | 1u << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    for (int i = 0; i < count; i++)
        if (!(allowed >> notes[i] & 1)) return false;
    return true;
}

static bool try_engine(const builder *self, wf_descriptor configuration) {
    wf_cudnn_graph *graph = self->graph;
    if (!keeps_contract(self, configuration)) return false;
    graph->plan = blank(graph, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    wf_status status =
        fill(graph->plan, WF_ATTRIBUTES(WF_ONE(EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, self->handle),
                                        WF_LINK(EXECUTION_PLAN_ENGINE_CONFIG, configuration)));
    /* The choice must not depend on how much memory happens to be free. */
    if (status == WF_ERROR_MEMORY) require(graph, status);
    if (status) return false;
    get(graph, graph->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
        &graph->workspace_bytes);
    return true;
}

static void build(void *context) {
    const builder *self = context;
    wf_cudnn_graph *graph = self->graph;
    (self->call->work == WF_LIBRARY_ATTENTION ? wf_cudnn_attention : wf_cudnn_convolution)(graph, self->call);
    wf_descriptor whole =
        WF_DESCRIBE(graph, OPERATIONGRAPH, WF_ONE(OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, self->handle),
                    WF_SEVERAL(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->operations.count,
                               (void *)graph->operations.items));
    wf_descriptor heuristic =
        WF_DESCRIBE(graph, ENGINEHEUR, WF_LINK(ENGINEHEUR_OPERATION_GRAPH, whole),
                    WF_ONE(ENGINEHEUR_MODE, HEUR_MODE, cudnnBackendHeurMode_t, CUDNN_HEUR_MODE_A));
    wf_descriptor configurations[MOST_ENGINES];
    for (int i = 0; i < MOST_ENGINES; i++)
        configurations[i] = blank(graph, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = get(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                        MOST_ENGINES, (void *)configurations);
    for (int i = 0; i < count; i++)
        if (try_engine(self, configurations[i])) return;
    require(graph, wf_fail(WF_ERROR_DEVICE, "cuDNN has no engine for this"));
}

wf_status wf_cudnn_build(wf_cudnn_graph *graph, cudnnHandle_t handle, const wf_library_call *call) {
    graph->tensors = call->tensor_count;
    return wf_arena_try(&graph->arena, build, &(builder){graph, handle, call});
}

void wf_cudnn_free(wf_cudnn_graph *graph) {
    for (int32_t i = graph->descriptors.count - 1; i >= 0; i--)
        if (graph->descriptors.items[i]) dnn.cudnnBackendDestroyDescriptor(graph->descriptors.items[i]);
    wf_arena_free(&graph->arena);
}

wf_status wf_cudnn_execute(const wf_cudnn_graph *graph, cudnnHandle_t handle, void *const *pointers,
                           void *stream) {
    const void *data[WF_MOST_LIBRARY_TENSORS + WF_MOST_SCALARS];
    int64_t ids[WF_COUNT(data)], count = graph->tensors + graph->scalar_count;
    for (int i = 0; i < count; i++) {
        ids[i] = i + 1;
        data[i] = i < graph->tensors ? pointers[i] : &graph->scalars[i - graph->tensors];
    }
    wf_descriptor pack;
    wf_status status = DNN(BackendCreateDescriptor, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    if (status) return status;
    status =
        fill(pack, WF_ATTRIBUTES(WF_SEVERAL(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
                                 WF_SEVERAL(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, (void *)data),
                                 WF_ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, void *, pointers[graph->tensors])));
    if (!status) status = DNN(SetStream, handle, stream);
    if (!status) status = DNN(BackendExecute, handle, graph->plan, pack);
    dnn.cudnnBackendDestroyDescriptor(pack);
    return status;
}
