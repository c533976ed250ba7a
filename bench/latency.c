/* From the host to a result and back, for a small policy network whose input and output are in host memory:
 * first tick after tick, then at 1 kHz beside a thread that trains another network on the same device.
 *
 * usage: latency [DEVICE [SECONDS]] */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "../examples/example.h"

enum {
    SENSORS = 64,
    ACTIONS = 16,
    BATCH = 128,
    PIXELS = 784,
    CLASSES = 10,
    WARM_UP = 200,
    TICKS = 20000,
    HERTZ = 1000
};

/* Declares a layer's weights and bias as the next two parameters. */
static wf_node *dense(wf_node *x, int64_t width, wf_node **parameters, int *count) {
    const int64_t shape[] = {wf_node_dim(x, -1), width};
    for (int i = 0; i < 2; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%d", *count);
        parameters[(*count)++] = wf_input(wf_node_graph(x), name, WF_F32, 2 - i, shape + i);
    }
    return wf_add(wf_matmul(x, parameters[*count - 2]), parameters[*count - 1]);
}

/* Parameters and data get random values, and the other inputs zeros. */
static wf_plan *compile_and_fill(wf_graph *g, wf_queue *queue) {
    wf_plan *plan = checked(wf_compile_on(g, queue, NULL));
    wf_graph_free(g);
    uint64_t seed = 1;
    for (int32_t i = 0; i < wf_plan_tensor_count(plan); i++) {
        checked(wf_plan_tensor_at(plan, i));
        const char *name = wf_plan_tensor_name(plan, i);
        if (name[0] != 'p' || strchr(name, '.')) continue;
        const int64_t *shape = wf_plan_tensor_shape(plan, i);
        wf_tensor *values = random_tensor(wf_queue_device(queue), wf_plan_tensor_rank(plan, i), shape,
                                          sqrtf(3.0f / (float)shape[0]), &seed);
        check(wf_plan_bind_at(plan, i, values));
        wf_tensor_free(values);
    }
    return plan;
}

static wf_plan *compile_policy(wf_queue *queue) {
    wf_graph *g = wf_graph_new();
    wf_node *parameters[8], *x = wf_input(g, "observation", WF_F32, 2, (int64_t[]){1, SENSORS});
    int count = 0;
    x = wf_clip(wf_div(wf_sub(x, wf_scalar(g, 0.1)), wf_scalar(g, 1.3)), wf_scalar(g, -5), wf_scalar(g, 5));
    for (int layer = 0; layer < 3; layer++) x = wf_tanh(dense(x, 256, parameters, &count));
    wf_output(g, "action", wf_softmax(dense(x, ACTIONS, parameters, &count), -1));
    return compile_and_fill(g, queue);
}

static wf_plan *compile_training(wf_queue *queue) {
    wf_graph *g = wf_graph_new();
    wf_node *parameters[6], *gradients[6], *x = wf_input(g, "pixels", WF_F32, 2, (int64_t[]){BATCH, PIXELS});
    int count = 0;
    x = wf_relu(dense(wf_relu(dense(x, 256, parameters, &count)), 128, parameters, &count));
    wf_node *labels = wf_mod(wf_arange(g, WF_I64, 0, BATCH, 1), wf_scalar_int(g, CLASSES));
    wf_node *loss =
        wf_cross_entropy(dense(x, CLASSES, parameters, &count), labels, WF_IGNORE_NONE, WF_REDUCTION_MEAN);
    wf_grad(loss, count, parameters, gradients);
    wf_adam(count, parameters, gradients, wf_scalar(g, 1e-3), 0.9, 0.999, 1e-8);
    return compile_and_fill(g, queue);
}

typedef struct controller {
    wf_plan *plan;
    float *observation, *action; /* pinned */
    wf_tensor *written;          /* if set, the observation is written to this, on the device */
    uint64_t random;
} controller;

static float *bind_pinned(wf_plan *plan, const char *name, int64_t count) {
    wf_tensor *tensor = checked(
        wf_tensor_empty(wf_plan_queue(plan), WF_F32, 2, (int64_t[]){1, count}, NULL, WF_TENSOR_PINNED));
    check(wf_plan_bind(plan, name, tensor));
    wf_tensor_free(tensor);
    return wf_tensor_data(wf_plan_tensor(plan, name));
}

/* Microseconds from holding an observation to holding the action, both in the caller's own arrays. */
static double tick(controller *self) {
    float observation[SENSORS], action[ACTIONS], total = 0;
    for (int i = 0; i < SENSORS; i++) observation[i] = next_random(&self->random);
    memset(self->action, 0, sizeof action);

    double start = seconds_now();
    if (self->written)
        check(wf_tensor_write(self->written, observation, sizeof observation));
    else
        memcpy(self->observation, observation, sizeof observation);
    check(wf_plan_run(self->plan));
    check(wf_plan_wait(self->plan));
    memcpy(action, self->action, sizeof action);
    double end = seconds_now();

    for (int i = 0; i < ACTIONS; i++) total += action[i];
    if (!(fabsf(total - 1) < 1e-4f))
        check(wf_set_error(WF_ERROR_DEVICE, "the probabilities do not sum to 1"));
    return 1e6 * (end - start);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Between ticks it spins, as a control loop would: waking from sleep is the scheduler's delay, and not
 * weft's. */
static void measure(const char *title, controller *self, int count, double period) {
    double *samples = allocate((size_t)count * sizeof *samples);
    for (int i = 0; i < WARM_UP; i++) tick(self);
    double start = seconds_now();
    for (int i = 0; i < count; i++) {
        while (seconds_now() < start + i * period) continue;
        samples[i] = tick(self);
    }
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    printf("%-24s %7d %8.1f %8.1f %8.1f %8.1f\n", title, count, samples[count / 2],
           samples[(int)(0.99 * count)], samples[(int)(0.999 * count)], samples[count - 1]);
    free(samples);
}

typedef struct trainer {
    wf_plan *plan;
    atomic_bool stop;
    int64_t steps;
} trainer;

static void *train(void *context) {
    enum { STEPS_IN_FLIGHT = 16 };
    trainer *self = context;
    for (; !self->stop; self->steps += STEPS_IN_FLIGHT) {
        for (int i = 0; i < STEPS_IN_FLIGHT; i++) check(wf_plan_run(self->plan));
        check(wf_plan_wait(self->plan));
    }
    return NULL;
}

static void measure_all(controller *control, trainer *training, double seconds) {
    measure("tick after tick", control, TICKS, 0);
    measure("at 1 kHz", control, (int)(seconds * HERTZ), 1.0 / HERTZ);

    training->stop = false;
    training->steps = 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, train, training))
        check(wf_set_error(WF_ERROR_MEMORY, "cannot start a thread"));
    double start = seconds_now();
    measure("at 1 kHz beside training", control, (int)(seconds * HERTZ), 1.0 / HERTZ);
    training->stop = true;
    pthread_join(thread, NULL);
    printf("Meanwhile a training step took %.1f us\n",
           1e6 * (seconds_now() - start) / (double)training->steps);
}

int main(int argc, char **argv) {
    wf_device *device = open_device(argc, argv);
    double seconds = argc > 2 ? strtod(argv[2], NULL) : 5;
    if (!(seconds >= 0.1 && seconds <= 1e5))
        check(wf_set_error(WF_ERROR_ARGUMENT, "give from 0.1 to 100000 seconds"));
    wf_queue *urgent = checked(wf_queue_new(device, INT32_MAX));
    controller control = {.plan = compile_policy(urgent)};
    control.action = bind_pinned(control.plan, "action", ACTIONS);
    trainer training = {.plan = compile_training(wf_device_queue(device))};

    printf("The policy is %d kernels. Microseconds from observation to action:\n",
           wf_plan_kernel_count(control.plan));
    printf("%-24s %7s %8s %8s %8s %8s\n", "", "ticks", "median", "p99", "p99.9", "maximum");
    puts("The observation is written to the device:");
    control.written = checked(wf_plan_tensor(control.plan, "observation"));
    measure_all(&control, &training, seconds);
    puts("Kernels read it from pinned memory:");
    control.written = NULL;
    control.observation = bind_pinned(control.plan, "observation", SENSORS);
    measure_all(&control, &training, seconds);

    wf_plan_free(training.plan);
    wf_plan_free(control.plan);
    wf_queue_free(urgent);
    wf_device_close(device);
    return EXIT_SUCCESS;
}
