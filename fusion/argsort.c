/* Sorts run as they are on every target. They read each key once, and keep positions in 32 bits. */
#include <inttypes.h>

#include "fusion/anchor.h"

wf_anchor_policy wf_argsort_policy(const wf_node *anchor, const wf_target *target) {
    (void)anchor, (void)target;
    return (wf_anchor_policy){.epilogue = true, .rereads = {1}};
}

wf_node *wf_prepare_argsort(wf_graph *graph, const wf_node *model, const wf_target *target) {
    (void)target;
    int64_t length = model->operands[0]->shape.dims[1];
    if (length <= INT32_MAX) return wf_node_intern(graph, model);
    wf_fail(WF_ERROR_ARGUMENT, "%s: an axis of %" PRId64 " elements is too long to sort", model->call.name,
            length);
    return NULL;
}
