/* Images with their channels last.
 *
 * ONNX puts channels before places. With them last, a window's elements are long runs of memory, so the
 * importer computes convolutions that way round, and the pools and elementwise operators after them too. A
 * value's node still has ONNX's shape: it is a permuted view, which cancels against the next operation's own.
 */
#ifndef WF_FORMATS_ONNX_IMAGES_H
#define WF_FORMATS_ONNX_IMAGES_H

#include "formats/onnx/step.h"

enum { WF_FIRST_SPATIAL = 2, WF_MOST_SPATIAL = 3 };

/* How a window slides. The arrays are by spatial axis. */
typedef struct wf_sliding {
    int32_t spatial;
    int automatic; /* the kind of auto_pad */
    int64_t length[WF_MOST_SPATIAL], window[WF_MOST_SPATIAL], stride[WF_MOST_SPATIAL],
        dilation[WF_MOST_SPATIAL];
    int64_t padding[2 * WF_MOST_SPATIAL]; /* before and after, in turn */
} wf_sliding;

static inline wf_node *wf_channels_last(wf_node *x) { return WF_PERMUTE(x, 0, 2, 3, 1); }
static inline wf_node *wf_channels_first(wf_node *x) { return WF_PERMUTE(x, 0, 3, 1, 2); }

/* Pads x, whose spatial axes start at `first`, and looks at it through the windows, whose axes come last. */
wf_node *wf_slide(wf_node *x, int32_t first, const wf_sliding *shape, double fill);

/* wf_step_map, but an elementwise operator keeps channels last if an operand has them so. */
void wf_step_map_in_layout(wf_step *step);

/* A convolution's known weights. */
typedef struct wf_filters {
    wf_node *node;
    const void *elements;
    int64_t groups;
} wf_filters;

/* A convolution that is computed with channels last, or NULL if it is of a kind that is not. */
wf_node *wf_convolve_image(wf_step *step, wf_node *x, wf_filters filters, wf_node *bias,
                           const wf_sliding *shape);

/* For f32 and a 3 x 3 window that moves by 1, in fewer multiplications. Operand and result have channels
 * last. */
wf_node *wf_convolve_tiles(wf_step *step, wf_node *x, wf_filters weights, const wf_sliding *shape);

#endif
