/* Every trial's graph also tests the file format, so an op that the format cannot hold is soon noticed. */
#ifndef WF_TESTS_SAVED_CHECK_H
#define WF_TESTS_SAVED_CHECK_H

#include <weft/graph.h>

/* Writing the graph and reading it back must give the same nodes and sinks. */
void check_saved_form(const wf_graph *graph);

#endif
