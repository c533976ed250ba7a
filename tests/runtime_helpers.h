/* What the tests of the runtime share. */
#ifndef WF_TESTS_RUNTIME_HELPERS_H
#define WF_TESTS_RUNTIME_HELPERS_H

#include <string.h>

#include "tests/support/devices.h"

#define SUCCEEDS(call) cr_assert_eq((call), WF_OK, "%s", wf_last_error())

/* `failed` is true, and the message holds `words`. */
#define REFUSED(failed, words)                                                                               \
    do {                                                                                                     \
        cr_assert(failed, "%s did not fail", #failed);                                                       \
        cr_assert(strstr(wf_last_error(), words), "the error was: %s", wf_last_error());                     \
    } while (0)

#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})

static inline void expect_bytes(const wf_tensor *tensor, const void *right, size_t bytes) {
    char actual[256];
    cr_assert_leq(bytes, sizeof actual);
    SUCCEEDS(wf_tensor_read(tensor, actual, bytes));
    cr_assert_arr_eq(actual, right, bytes);
}

#define EXPECT_INTS(tensor, ...) expect_bytes(tensor, LIST(int32_t, __VA_ARGS__))
#define WRITE_INTS(tensor, ...) SUCCEEDS(wf_tensor_write(tensor, LIST(int32_t, __VA_ARGS__)))

/* An i32 vector of first, first + 1... */
static inline wf_tensor *counting(wf_device *device, int32_t first, int64_t count) {
    int32_t numbers[64];
    cr_assert_leq(count, 64);
    for (int32_t i = 0; i < count; i++) numbers[i] = first + i;
    wf_tensor *tensor = wf_tensor_new(device, WF_I32, 1, &count);
    SUCCEEDS(wf_tensor_write(tensor, numbers, (size_t)count * sizeof *numbers));
    return tensor;
}

static inline wf_node *int_input(wf_graph *graph, const char *name, int64_t count) {
    return wf_input(graph, name, WF_I32, 1, &count);
}

/* Frees the graph. */
static inline wf_plan *compiled_on(wf_graph *graph, wf_queue *queue, const wf_options *options) {
    wf_plan *plan = wf_compile_on(graph, queue, options);
    cr_assert_not_null(plan, "%s", wf_last_error());
    wf_graph_free(graph);
    return plan;
}

static inline wf_plan *compiled(wf_graph *graph, wf_device *device) {
    return compiled_on(graph, wf_device_queue(device), NULL);
}

/* y = x * factor */
static inline wf_graph *scaling(int64_t count, int64_t factor) {
    wf_graph *graph = wf_graph_new();
    wf_output(graph, "y", wf_mul(int_input(graph, "x", count), wf_scalar_int(graph, factor)));
    return graph;
}

/* s = s + 1 */
static inline wf_graph *incrementing(int64_t count) {
    wf_graph *graph = wf_graph_new();
    wf_node *s = int_input(graph, "s", count);
    wf_assign(s, wf_add(s, wf_scalar_int(graph, 1)));
    return graph;
}

/* Frees the caller's handle. */
static inline void give(wf_plan *plan, const char *name, wf_tensor *tensor) {
    SUCCEEDS(wf_plan_bind(plan, name, tensor));
    wf_tensor_free(tensor);
}

/* A wf_release. */
static inline void count_release(void *counter) { ++*(int *)counter; }

#endif
