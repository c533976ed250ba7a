/* Helpers for tests of the graph layer. */
#include "tests/support/building.h"

#include <string.h>

#include "graph/reference.h"

wf_graph *built;

void start_building(void) { cr_assert((built = wf_graph_new())); }

void stop_building(void) {
    wf_graph_free(built);
    built = NULL;
}

wf_node *unnamed_input(wf_dtype dtype, int32_t rank, const int64_t *shape) {
    return wf_input(built, wf_format(&built->arena, "input%d", built->nodes.count), dtype, rank, shape);
}

wf_node *constant_of(wf_dtype dtype, int32_t count, const double *numbers) {
    return wf_cast(wf_constant(built, WF_F64, DIMS(count), numbers, (size_t)count * sizeof *numbers), dtype);
}

wf_node *counting(wf_dtype dtype, int32_t rank, const int64_t *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) count *= shape[axis];
    return wf_reshape(wf_arange(built, dtype, 0, count, 1), rank, shape);
}

static const double *evaluate(wf_node *node, const char **fault) {
    cr_assert(node, "%s", wf_last_error());
    wf_graph *alone = wf_graph_of_node(wf_cast(wf_cast(node, wf_node_dtype(node)), WF_F64));
    cr_assert(alone, "%s", wf_last_error());
    double *numbers = WF_NEW(&built->arena, double, wf_node_size(node));
    cr_assert_eq(wf_reference_run(alone, NULL, (void *[]){numbers}, fault), WF_OK);
    wf_graph_free(alone);
    return numbers;
}

const double *values_of(wf_node *node) { return evaluate(node, &(const char *){NULL}); }

const char *fault_of(wf_node *node) {
    const char *fault = "";
    evaluate(node, &fault);
    return fault;
}

static wf_graph *needed_part(void) {
    wf_graph *copy = wf_graph_rewrite(built, NULL, NULL);
    cr_assert(copy, "%s", wf_last_error());
    return copy;
}

void run_built(void *const *inputs, void *const *outputs) {
    wf_graph *copy = needed_part();
    const char *fault = NULL;
    cr_assert_eq(wf_reference_run(copy, inputs, outputs, &fault), WF_OK);
    cr_assert_null(fault, "%s met an index out of range", fault);
    wf_graph_free(copy);
}

int count_needed(wf_op op) {
    wf_graph *copy = needed_part();
    int count = 0;
    WF_EACH (node, copy->nodes) count += (*node)->op == op;
    wf_graph_free(copy);
    return count;
}

void expect_type(const char *source, wf_node *node, const char *label) {
    cr_assert(node, "%s: %s", source, wf_last_error());
    wf_label actual = wf_node_label(node);
    cr_expect_str_eq(actual.text, label, "%s is %s, not %s", source, actual.text, label);
}

void expect_values(const char *source, wf_node *node, double error, int32_t count, const double *numbers) {
    const double *actual = values_of(node);
    cr_assert_eq(wf_node_size(node), count, "%s is %s", source, wf_node_label(node).text);
    for (int i = 0; i < count; i++) {
        bool same = isnan(numbers[i])
                        ? isnan(actual[i])
                        : actual[i] == numbers[i] && !signbit(actual[i]) == !signbit(numbers[i]);
        cr_expect(same || (error > 0 && fabs(actual[i] - numbers[i]) <= error),
                  "%s: element %d is %.17g, not %.17g", source, i, actual[i], numbers[i]);
    }
}

void expect_refused(const char *source, bool failed, const char *message) {
    cr_expect(failed, "%s succeeded", source);
    cr_expect(!failed || strstr(wf_last_error(), message), "%s said: %s", source, wf_last_error());
    wf_graph_clear_error(built);
}
