#include "fusion/anchor.h"

wf_anchor_policy wf_anchor_policy_of(const wf_node *anchor, const wf_target *target) {
    switch (anchor->op) {
    case WF_OP_SCATTER: return wf_scatter_policy(anchor, target);
    case WF_OP_SCAN: return wf_scan_policy(anchor, target);
    case WF_OP_ARGSORT: return wf_argsort_policy(anchor, target);
    case WF_OP_MATMUL: return wf_matmul_policy(anchor, target);
    case WF_OP_CORRELATE: return wf_correlation_policy(anchor, target);
    case WF_OP_ATTENTION_GRADIENT: return wf_attention_gradient_policy(anchor, target);
    case WF_OP_LIBRARY: return wf_library_policy(anchor, target);
    default: return wf_attention_policy(anchor, target);
    }
}
