/* For tests of the graph layer alone, which need no device: values come from the reference evaluator. */
#ifndef WF_TESTS_BUILDING_H
#define WF_TESTS_BUILDING_H

#include "graph/call.h"
#include "tests/support/trial.h"

/* The graph that the helpers below build in. A suite declared with BUILDING_SUITE has a new one for each
 * test. */
extern wf_graph *built;
void start_building(void);
void stop_building(void);
#define BUILDING_SUITE(suite) TestSuite(suite, .init = start_building, .fini = stop_building)

wf_node *unnamed_input(wf_dtype dtype, int32_t rank, const int64_t *shape);
wf_node *constant_of(wf_dtype dtype, int32_t count, const double *numbers);

/* 0, 1, 2 and so on, in row-major order. */
wf_node *counting(wf_dtype dtype, int32_t rank, const int64_t *shape);

#define INPUT(dtype, ...) unnamed_input(dtype, DIMS(__VA_ARGS__))
#define VECTOR(dtype, ...) constant_of(dtype, NUMBERS(__VA_ARGS__))
#define COUNTING(dtype, ...) counting(dtype, DIMS(__VA_ARGS__))
#define REAL(number) wf_scalar(built, number)
#define INTEGER(number) wf_scalar_int(built, number)
#define SIZES(...) ((int64_t[]){__VA_ARGS__})
#define ALL_AXES 0, NULL, false

/* The elements of a node that needs no input. They last as long as the graph. */
const double *values_of(wf_node *node);

/* The call that meets an index out of range in computing the node, or "". */
const char *fault_of(wf_node *node);

/* Runs the graph on the reference evaluator, which must meet no fault. */
void run_built(void *const *inputs, void *const *outputs);

/* How many nodes with this op the graph's results need. */
int count_needed(wf_op op);

void expect_type(const char *source, wf_node *node, const char *label);
void expect_values(const char *source, wf_node *node, double error, int32_t count, const double *numbers);
void expect_refused(const char *source, bool failed, const char *message);

/* A label is such as "f32[2, 3]". Exact values include NaNs and the signs of zeros. */
#define EXPECT_TYPE(node, label) expect_type(#node, node, label)
#define EXPECT_VALUES(node, ...) expect_values(#node, node, 0, NUMBERS(__VA_ARGS__))
#define EXPECT_NEAR(node, error, ...) expect_values(#node, node, error, NUMBERS(__VA_ARGS__))

/* The call must fail with an error that contains the message. The graph then forgets it. */
#define EXPECT_REFUSED(node, message) expect_refused(#node, !(node), message)
#define EXPECT_FAILED(status, message) expect_refused(#status, (status) != WF_OK, message)

#endif
