/* What the examples share: stopping at the first error, options, a clock and test data. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <weft/weft.h>

__attribute__((format(printf, 1, 2), noreturn)) static inline void stop(const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "error: %s\n", message);
    exit(EXIT_FAILURE);
}

static inline void fail(void) { stop("%s", wf_last_error()); }

static inline void check(wf_status status) {
    if (status != WF_OK) fail();
}

/* For the calls that fail by returning NULL. */
static inline void *checked(void *result) {
    if (!result) fail();
    return result;
}

static inline void *allocate(size_t bytes) {
    void *memory = malloc(bytes);
    if (memory) return memory;
    perror("error");
    exit(EXIT_FAILURE);
}

/* The device that the first argument names; by default a GPU if there is one. */
static inline wf_device *open_device(int argc, char **argv) {
    wf_device *device = checked(wf_device_open(argc > 1 ? argv[1] : "auto"));
    printf("%s: %s\n", wf_device_name(device), wf_device_description(device));
    return device;
}

/* The value of a command-line option. */
static inline double number_between(const char *option, const char *text, double least, double most) {
    char *end;
    double value = strtod(text, &end);
    if (end > text && !*end && value >= least && value <= most) return value;
    stop("%s takes a number from %.17g to %.17g, not \"%s\"", option, least, most, text);
}

static inline int64_t integer_between(const char *option, const char *text, int64_t least, int64_t most) {
    double value = number_between(option, text, (double)least, (double)most);
    if (value != (double)(int64_t)value) stop("%s takes a whole number, not \"%s\"", option, text);
    return (int64_t)value;
}

/* Compiles the graph and frees it. */
static inline wf_plan *compile_graph(wf_graph *graph, wf_device *device) {
    wf_plan *plan = checked(wf_compile(graph, device, NULL));
    wf_graph_free(graph);
    return plan;
}

static inline void explain(wf_plan *plan) {
    char *report = checked(wf_plan_explain(plan, WF_EXPLAIN_TIMES));
    fputs(report, stderr);
    wf_free(report);
}

/* Binds to `plan` each tensor of `owner` that it has a name for, so that both use the same memory. */
static inline void share_tensors(wf_plan *plan, wf_plan *owner) {
    for (int32_t i = 0; i < wf_plan_tensor_count(owner); i++) {
        int32_t index = wf_plan_tensor_index(plan, wf_plan_tensor_name(owner, i));
        if (index >= 0) check(wf_plan_bind_at(plan, index, checked(wf_plan_tensor_at(owner, i))));
    }
}

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* In [-1, 1), from a linear congruential generator, so that every run sees the same data. */
static inline float next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (float)(*state >> 40) * 0x1p-23f - 1;
}

/* A new f32 tensor of values in [-scale, scale). */
static inline wf_tensor *random_tensor(wf_device *device, int32_t rank, const int64_t *shape, float scale,
                                       uint64_t *state) {
    wf_tensor *tensor = checked(wf_tensor_new(device, WF_F32, rank, shape));
    size_t bytes = (size_t)wf_tensor_bytes(tensor);
    float *values = allocate(bytes);
    for (size_t i = 0; i < bytes / sizeof *values; i++) values[i] = scale * next_random(state);
    check(wf_tensor_write(tensor, values, bytes));
    free(values);
    return tensor;
}

#endif
