/* Sliding windows, as the right factor of a convolution's product has them. */
#ifndef WF_FUSION_WINDOWS_H
#define WF_FUSION_WINDOWS_H

#include "graph/node.h"

/* Whether it is a convolution's operand, which would be many times larger as a buffer. */
bool wf_is_windowed(const wf_node *factor);

/* For a CPU. These give the same values, but from a copy if their own layout would need a gather for each
 * tile: for the model of an AFFINE, and for the factor that meets windows. NULL on failure. */
wf_node *wf_prepare_windows(wf_graph *graph, const wf_node *view);
wf_node *wf_prepare_filters(wf_node *filters);

/* x, or a copy of it if its last axis does not run through memory. */
wf_node *wf_with_contiguous_rows(wf_node *x);

#endif
