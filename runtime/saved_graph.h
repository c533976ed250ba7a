/* A user's graph in a saved plan. Every later release must read it, so ops, types and attributes go by name.
 */
#ifndef WF_RUNTIME_SAVED_GRAPH_H
#define WF_RUNTIME_SAVED_GRAPH_H

#include "graph/node.h"
#include "runtime/record.h"

/* The graph is from wf_graph_rewrite. */
wf_status wf_write_graph(FILE *file, const wf_graph *graph);

/* Builds in an empty graph, checking every node. */
void wf_read_graph(wf_reader *reader, wf_graph *graph);

#endif
