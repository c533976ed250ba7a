#include "fusion/anchor.h"

wf_anchor_policy wf_scatter_policy(const wf_node *anchor, const wf_target *target) {
    (void)anchor, (void)target;
    return (wf_anchor_policy){.epilogue = false, .rereads = {1, 1, 1, 1, 1, 1}};
}

wf_node *wf_prepare_scatter(wf_graph *graph, const wf_node *model, const wf_target *target) {
    (void)target;
    return wf_node_intern(graph, model);
}
