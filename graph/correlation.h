/* Correlations: what the planner makes, for a CPU, of a convolution with few filters to a group. As a product
 * it would spend its time on gathering windows, so it reads them in place from a patch of the image. */
#ifndef WF_GRAPH_CORRELATION_H
#define WF_GRAPH_CORRELATION_H

#include "graph/node.h"

enum { WF_MOST_CORRELATED = 16 }; /* filters to a group */

/* The image is padded already, and both are [any, channels, spatial...]. The arrays are by spatial axis. */
typedef struct wf_correlation {
    wf_node *image, *filters;
    int64_t groups;
    const int64_t *stride, *dilation;
} wf_correlation;

bool wf_suits_correlation(const wf_correlation *work);

/* The convolution's result, as a view of a CORRELATE. */
wf_node *wf_make_correlation(const wf_correlation *work);

/* A measured job for a result or an image's gradient, spelt again with correlations where they suit. */
wf_node *wf_spell_with_correlations(const wf_job *job, wf_node *x, wf_node *weight);

/* From a window's first element to its last, along an axis of a CORRELATE's image. */
static inline int64_t wf_reach_of(const wf_sliding *axis) { return (axis->window - 1) * axis->dilation; }

#endif
