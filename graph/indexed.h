/* GATHER and SCATTER as the other composites use them. The rules of graph/build.h apply. */
#ifndef WF_GRAPH_INDEXED_H
#define WF_GRAPH_INDEXED_H

#include <weft/indexing.h>

#include "graph/build.h"

/* Integers of any type as i64. A u64 too large for that saturates, and so stays out of range. */
wf_node *wf_as_indices(wf_node *indices);

wf_node *wf_make_gather(wf_node *x, wf_node *indices, int32_t axis);
wf_node *wf_make_scatter(wf_node *x, wf_node *indices, wf_node *updates, int32_t axis, bool add);

#endif
