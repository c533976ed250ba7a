/* What the examples share: stopping at the first error, and a clock. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <weft/weft.h>

static inline void fail(void) {
    fprintf(stderr, "error: %s\n", wf_last_error());
    exit(EXIT_FAILURE);
}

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
