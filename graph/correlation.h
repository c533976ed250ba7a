/* Correlations: convolutions of signals or images, in a form whose kernels read the windows in place. The
 * planner alone makes them. */
#ifndef WF_GRAPH_CORRELATION_H
#define WF_GRAPH_CORRELATION_H

#include "graph/node.h"

/* The sizes of a CORRELATE. A signal is an image of one row, and each group of each sample is one of the
 * batch. */
typedef struct wf_correlation {
    wf_shape result;
    int64_t channels;
    wf_sliding down, across;
} wf_correlation;

/* The image is padded already, and both are [any, channels, one or two spatial axes]. The arrays are by
 * spatial axis. */
wf_correlation wf_measure_correlation(const wf_node *image, const wf_node *filters, int64_t groups,
                                      const int64_t *stride, const int64_t *dilation);

/* The convolution's result, as a view of a CORRELATE. */
wf_node *wf_make_correlation(const wf_correlation *work, wf_node *image, wf_node *filters);

typedef bool wf_correlation_test(const wf_correlation *work, const void *context);

/* A measured job for a result or an image's gradient, spelt again with correlations where they suit. */
wf_node *wf_spell_with_correlations(const wf_job *job, wf_node *x, wf_node *weight,
                                    wf_correlation_test *suits, const void *context);

/* From a window's first element to its last, along an axis of a CORRELATE's image. */
static inline int64_t wf_reach_of(const wf_sliding *axis) { return (axis->window - 1) * axis->dilation; }

#endif
