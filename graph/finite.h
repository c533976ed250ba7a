/* The search for the first op that makes a NaN or an infinity. */
#ifndef WF_GRAPH_FINITE_H
#define WF_GRAPH_FINITE_H

#include "graph/node.h"

/* Starts the text of each fault that the search reports. */
#define WF_NOT_FINITE "check_finite: "

/* Marks a value as one that passes between calls, and so is searched. NULL does nothing. */
void wf_expose(wf_node *node);

/* Adds the search to a copy from wf_graph_rewrite. It takes the copy, and fails with NULL if that is NULL. */
wf_graph *wf_graph_check_finite(wf_graph *copy);

#endif
