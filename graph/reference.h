/* The reference evaluator: one node at a time, with no planning. It is the tests' oracle. */
#ifndef WF_GRAPH_REFERENCE_H
#define WF_GRAPH_REFERENCE_H

#include "graph/node.h"

/* Runs a graph from wf_graph_rewrite. `inputs` has a pointer to element 0 of each INPUT node, in the order
 * of their ids, which is the order of declaration; `outputs` has row-major room for each sink that is an
 * output, in the order of the sinks. Assignments are stored once everything is computed.
 *
 * An index out of range does not stop the run: `*fault` becomes the static name of the first such call,
 * and is otherwise left alone. It fails only when out of memory, and then nothing has been written. */
wf_status wf_reference_run(const wf_graph *graph, void *const *inputs, void *const *outputs,
                           const char **fault);

#endif
