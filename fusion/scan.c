/* Scans run as they are on every target. Only the few that are cut into chunks read their operand twice. */
#include "fusion/anchor.h"

wf_anchor_policy wf_scan_policy(const wf_node *anchor, const wf_target *target) {
    (void)anchor, (void)target;
    return (wf_anchor_policy){.epilogue = true, .rereads = {1}};
}

wf_node *wf_prepare_scan(wf_graph *graph, const wf_node *model, const wf_target *target) {
    (void)target;
    return wf_node_intern(graph, model);
}
