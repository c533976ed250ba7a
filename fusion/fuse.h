/* The planner: from a graph to parts, in kernel IR, and the buffers between them. */
#ifndef WF_FUSION_FUSE_H
#define WF_FUSION_FUSE_H

#include "fusion/ir.h"
#include "fusion/target.h"

typedef struct wf_fusion {
    wf_buffers buffers;
    WF_ARRAY(wf_part) parts; /* by wave */
    WF_ARRAY(const char *) faults;
} wf_fusion;

/* A copy of the graph, with the ops that the target runs in several steps spelt out. */
wf_graph *wf_prepare(const wf_graph *graph, const wf_target *target);

/* `graph` has been prepared. The result lives in the pool's arena. */
wf_fusion wf_fuse(wf_indices *pool, const wf_graph *graph, const wf_target *target);

#endif
