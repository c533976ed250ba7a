/* A CUDA program with a weft plan among its own kernels. Its kernel moves some particles, and the plan gives
 * each a pull towards their centre. Both use the program's memory and stream, first directly and then in one
 * CUDA Graph.
 *
 * usage: particles */
#include <cmath>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <vector>

#include <weft/weft.h>

constexpr int64_t COUNT = 1 << 16;
constexpr int STEPS = 50;
constexpr float INTERVAL = 0.01f;

struct weft_error : std::runtime_error {
    wf_status status = wf_last_status();
    weft_error() : std::runtime_error(wf_last_error()) {}
};

static void check(wf_status status) {
    if (status != WF_OK) throw weft_error();
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T> static auto own(T *handle, void (*release)(T *)) {
    if (!handle) throw weft_error();
    return std::unique_ptr<T, void (*)(T *)>(handle, release);
}

/* The program's own. They outlive everything of weft's that uses them. */
struct resources {
    cudaStream_t stream;
    float *position, *speed, *pull;

    resources() {
        check(cudaStreamCreate(&stream));
        check(cudaMalloc(&position, 3 * COUNT * sizeof(float)));
        speed = position + COUNT;
        pull = speed + COUNT;
    }
    ~resources() {
        cudaFree(position);
        cudaStreamDestroy(stream);
    }
};

__global__ void scatter(float *position, float *speed) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    position[i] = i % 2 ? 6 : 4;
    speed[i] = 0;
}

__global__ void move(float *position, float *speed, const float *pull) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    speed[i] += INTERVAL * pull[i];
    position[i] += INTERVAL * speed[i];
}

static void bind(wf_plan *plan, const char *name, float *memory) {
    auto tensor =
        own(wf_tensor_wrap(wf_plan_queue(plan), memory, WF_F32, 1, &COUNT, nullptr, 0, nullptr, nullptr),
            wf_tensor_free);
    check(wf_plan_bind(plan, name, tensor.get()));
}

static bool simulate() {
    auto device = own(wf_device_open("cuda"), wf_device_close);
    resources mine;
    auto queue = own(wf_queue_wrap(device.get(), mine.stream), wf_queue_free);
    auto graph = own(wf_graph_new(), wf_graph_free);
    wf_node *x = wf_input(graph.get(), "position", WF_F32, 1, &COUNT);
    wf_output(graph.get(), "pull", wf_sub(wf_mean(x, 0, nullptr, false), x));
    auto plan = own(wf_compile_on(graph.get(), queue.get(), nullptr), wf_plan_free);
    bind(plan.get(), "position", mine.position);
    bind(plan.get(), "pull", mine.pull);

    auto step = [&] {
        check(wf_plan_run(plan.get()));
        move<<<COUNT / 256, 256, 0, mine.stream>>>(mine.position, mine.speed, mine.pull);
    };
    scatter<<<COUNT / 256, 256, 0, mine.stream>>>(mine.position, mine.speed);
    for (int i = 0; i < STEPS; i++) step();

    cudaGraph_t captured;
    cudaGraphExec_t instance;
    check(cudaStreamBeginCapture(mine.stream, cudaStreamCaptureModeGlobal));
    step();
    check(cudaStreamEndCapture(mine.stream, &captured));
    check(cudaGraphInstantiate(&instance, captured));
    for (int i = 0; i < STEPS; i++) check(cudaGraphLaunch(instance, mine.stream));

    std::vector<float> positions(COUNT);
    check(wf_tensor_read(wf_plan_tensor(plan.get(), "position"), positions.data(), COUNT * sizeof(float)));
    check(cudaGraphExecDestroy(instance));
    check(cudaGraphDestroy(captured));

    /* Each particle swings about the centre, which stays at 5. */
    double offset = 1, speed = 0;
    for (int i = 0; i < 2 * STEPS; i++) speed -= INTERVAL * offset, offset += INTERVAL * speed;
    std::printf("After %d steps a particle is at %.4f, and should be at %.4f\n", 2 * STEPS, positions[1],
                5 + offset);
    for (int64_t i = 0; i < COUNT; i++)
        if (!(std::fabs(positions[i] - (i % 2 ? 5 + offset : 5 - offset)) < 1e-3)) return false;
    return true;
}

int main() try { return simulate() ? 0 : 1; } catch (const weft_error &failure) {
    std::fprintf(stderr, "weft failed with status %d: %s\n", failure.status, failure.what());
    return 2;
} catch (const std::exception &failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 2;
}
