/* What the planner needs to know of an anchor's schedule before there is one. */
#ifndef WF_FUSION_ANCHOR_H
#define WF_FUSION_ANCHOR_H

#include "fusion/target.h"
#include "graph/node.h"

typedef struct wf_anchor_policy {
    bool epilogue; /* other work may fuse into its stores */
    bool taps;     /* and may read it as fusion/taps.h says */

    /* How often the schedule evaluates each element of an operand. Infinity keeps all but views out. */
    double rereads[WF_MAX_OPERANDS];
} wf_anchor_policy;

wf_anchor_policy wf_anchor_policy_of(const wf_node *anchor, const wf_target *target);

/* Each kind of anchor has a file with its policy and, where a target runs it as other ops, its rewriting:
 * given a model as a wf_rewriter is, that gives the node to stand for it. */
typedef wf_anchor_policy wf_policy_rule(const wf_node *anchor, const wf_target *target);
typedef wf_node *wf_anchor_rewriter(wf_graph *graph, const wf_node *model, const wf_target *target);

wf_policy_rule wf_scatter_policy, wf_scan_policy, wf_argsort_policy, wf_matmul_policy, wf_correlation_policy,
    wf_attention_policy, wf_attention_gradient_policy, wf_library_policy;
wf_anchor_rewriter wf_prepare_scatter, wf_prepare_scan, wf_prepare_argsort, wf_prepare_matmul,
    wf_prepare_attention;

/* A view of one place in a scan that has been spelt out reads that place's total alone. */
wf_anchor_rewriter wf_prepare_view;

/* Adds a node to a graph that is being prepared, rewriting it in turn. NULL on failure. */
wf_node *wf_prepare_node(wf_graph *graph, const wf_node *model, const wf_target *target);

#endif
