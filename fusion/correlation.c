#include "fusion/correlation.h"

#include <math.h>

#include "base/integer.h"
#include "fusion/anchor.h"
#include "fusion/windows.h"
#include "graph/correlation.h"
#include "graph/offer.h"
#include "graph/shape.h"

enum { MOST_CPU_FILTERS = 16 }; /* to a group */

/* A processor's four schedulers each have one warp of each of its blocks, and a lone warp stalls the most. */
static wf_correlation_tile make_tile(const int64_t *result, const wf_sliding *across, int32_t run,
                                     int32_t each, int32_t filters, const wf_target *target) {
    const int32_t taps = (int32_t)across->window;
    const double read_cost = 3.5, copy_cost = 5, stalls = 1.15, lone_stalls = 0.35;
    wf_correlation_tile tile = {run,
                                each,
                                filters,
                                WF_CORRELATION_THREADS * each / filters,
                                .span = (run - 1) * (int32_t)across->stride + taps,
                                .in_row = wf_div_up(result[3], run)};
    tile.all_runs = result[0] * result[2] * tile.in_row;
    tile.blocks = wf_div_up(result[1], filters) * wf_div_up(tile.all_runs, tile.runs);
    double reads = (double)wf_div_up(tile.span + taps * each, 4),
           copies = (double)(tile.span * tile.runs + taps * filters) / WF_CORRELATION_THREADS;
    tile.line_cycles = (run * each * taps + reads * read_cost + copies * copy_cost) *
                       ((double)wf_div_up(tile.blocks, target->processors) * stalls + lone_stalls);
    return tile;
}

wf_correlation_tile wf_tile_correlation(const wf_shape *result, const wf_sliding *across,
                                        const wf_target *target) {
    enum { MOST_SUMS = 64 };
    wf_correlation_tile best = {.line_cycles = INFINITY};
    for (int32_t run = 4; run <= 8; run++)
        for (int32_t each = 4; each * run <= MOST_SUMS; each *= 2)
            for (int32_t filters = each > 8 ? 64 : 32; filters <= 64; filters *= 2) {
                wf_correlation_tile tile = make_tile(result->dims, across, run, each, filters, target);
                if (tile.line_cycles < best.line_cycles) best = tile;
            }
    return best;
}

/* A product does about a third of the multiplications that a GPU could, but can share a sum among blocks to
 * fill it. */
static bool suits_gpu(const wf_correlation *work, const void *context) {
    enum { WIDEST_WINDOW = 7, FEWEST_LINES = 16 };
    const wf_target *target = context;
    const wf_sliding *across = &work->across;
    if (across->dilation > 1 || across->stride > 2 || across->window <= across->stride ||
        across->window > WIDEST_WINDOW || work->channels * work->down.window < FEWEST_LINES)
        return false;
    double cycles = wf_tile_correlation(&work->result, across, target).line_cycles;
    return 3.0 * (double)(wf_shape_count(&work->result) * across->window) >
           cycles * target->processors * WF_PROCESSOR_LANES;
}

static bool suits_cpu(const wf_correlation *work, const void *context) {
    enum {
        LONGEST_SUM = 1024,
        LANES = 16,             /* vectors lie along the result's rows, so narrow ones leave some idle */
        COPY_COST = 8,          /* of gathering windows, in filters */
        LONGEST_REACH = 64,     /* along a row */
        SMALLEST_PATCH = 16384, /* the most elements that one vector's windows may need */
    };
    (void)context;
    const wf_sliding *down = &work->down, *across = &work->across;
    int64_t window = down->window * across->window, filters = work->result.dims[1],
            width = work->result.dims[3];
    return filters <= MOST_CPU_FILTERS && window > 1 && work->channels * window <= LONGEST_SUM &&
           filters * (wf_round_up(width, LANES) - width) <= COPY_COST * width && across->stride <= 2 &&
           wf_reach_of(across) <= LONGEST_REACH &&
           work->channels * (wf_reach_of(down) + 1) * (2 * LANES * across->stride + wf_reach_of(across)) <=
               SMALLEST_PATCH;
}

wf_node *wf_take_correlations(const wf_node *offer, const wf_job *job, const wf_target *target) {
    bool slides = false, gpu = target->dialect == WF_DIALECT_CUDA;
    for (int axis = 2; axis < job->rank; axis++) slides |= job->dims[WF_FILTERS][axis] > 1;
    bool may_suit = gpu ? offer->dtype == WF_F32 && job->groups == 1
                        : offer->shape.dims[1] / job->groups <= MOST_CPU_FILTERS;
    if (job->kind == WF_JOB_FILTER_GRADIENT || !slides || !may_suit) return offer->operands[0];
    wf_node *image = offer->operands[1];
    if (!gpu && image->shape.dims[job->rank - 1] > 1 && !(image = wf_with_contiguous_rows(image)))
        return NULL;
    return wf_spell_with_correlations(job, image, offer->operands[2], gpu ? suits_gpu : suits_cpu, target);
}

/* Each tile fetches the filters. A CPU's has a thousand places or so. */
wf_anchor_policy wf_correlation_policy(const wf_node *anchor, const wf_target *target) {
    const int64_t *dims = anchor->shape.dims;
    if (target->dialect == WF_DIALECT_C)
        return (wf_anchor_policy){.epilogue = true, .rereads = {1 + (double)(dims[2] * dims[3]) / 1024, 1}};
    wf_correlation_tile tile = wf_tile_correlation(&anchor->shape, &anchor->as.correlate.across, target);
    int64_t image = wf_div_up(dims[1], tile.filters) * anchor->as.correlate.down.window;
    return (wf_anchor_policy){.epilogue = true,
                              .rereads = {(double)(dims[2] * tile.in_row) / tile.runs, (double)image}};
}
