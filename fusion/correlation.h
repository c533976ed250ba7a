/* Which convolutions run as correlations (graph/correlation.h) rather than as products, and how a GPU tiles
 * them.
 *
 * A CPU takes those with few filters to a group, whose product would spend its time on gathering windows. A
 * GPU takes large ones in f32 with a single group, where neighbouring windows can share registers. A line is
 * one row of one channel of a window. */
#ifndef WF_FUSION_CORRELATION_H
#define WF_FUSION_CORRELATION_H

#include "fusion/target.h"
#include "graph/node.h"

/* What stands for the offer of a convolution that no library takes, given its measured job. */
wf_node *wf_take_correlations(const wf_node *offer, const wf_job *job, const wf_target *target);

enum { WF_CORRELATION_THREADS = 128, WF_LINES_PER_TRIP = 8 };

/* A thread sums a run of neighbouring places in a row of the result, for `each` filters. */
typedef struct wf_correlation_tile {
    int32_t run, each;
    int32_t filters, runs;    /* in a block */
    int32_t span;             /* of a line of the image, that a run's windows lie in */
    int64_t in_row, all_runs; /* runs in a row of the result, and in all its rows of all samples */
    int64_t blocks;
    double line_cycles; /* roughly what the whole kernel takes for each line */
} wf_correlation_tile;

wf_correlation_tile wf_tile_correlation(const wf_shape *result, const wf_sliding *across,
                                        const wf_target *target);

#endif
