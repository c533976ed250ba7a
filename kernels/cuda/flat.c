#include "kernels/cuda/flat.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/footprint.h"

enum {
    BYTES_IN_FLIGHT = 32,   /* what a thread must load at once to keep memory busy */
    MAX_THREAD_BYTES = 384, /* what its registers can hold */
    MAX_THREAD_COST = 4096, /* what is worth unrolling */
    MAX_STEPS = 4,
    MAX_NARROW_LOADS = 32, /* each takes a register */
    MAX_PERIOD = 7,
    MAX_SPAN_BYTES = 24, /* with more, a warp's stores are too far apart to be merged */
    SECTOR_BYTES = 32,
};

int64_t wf_points_per_thread(const wf_codegen *codegen, const wf_part *part) {
    int64_t bytes = 0;
    WF_EACH (instruction, part->code)
        bytes += wf_touches_memory(instruction) ? wf_dtype_size(instruction->dtype) : 0;
    int64_t spare = part->points / (codegen->target->processors * INT64_C(512));
    return wf_power_below(wf_least(
        spare, wf_least(MAX_THREAD_BYTES / wf_most(bytes, 1), MAX_THREAD_COST / wf_part_cost(part))));
}

/* A part's conditions, such as a concat's, change only at multiples of `piece`, and repeat with `period`. */
typedef struct pattern {
    int64_t period, piece;
} pattern;

static void note_joint(const wf_joint *joint, void *context) {
    pattern *pattern = context;
    wf_digit digit = joint->digit;
    if (joint->first != joint->last) return;
    pattern->period = wf_most(pattern->period, digit.stride * digit.extent);
    pattern->piece = wf_gcd(pattern->piece, digit.stride * wf_gcd(imaxabs(joint->first), digit.extent));
}

static pattern find_pattern(const wf_part *part) {
    pattern pattern = {0};
    WF_EACH (instruction, part->code)
        if (instruction->kind == WF_IR_INDEX) wf_visit_joints(part, instruction->index, note_joint, &pattern);
    return pattern;
}

static bool is_aligned(wf_indices *pool, wf_index index, wf_index point, int64_t lanes) {
    wf_index run = wf_index_variable(pool, "run", wf_div_up(point->is.high + 1, lanes), 0);
    wf_index first = wf_index_substitute(pool, index, point, wf_index_affine(pool, run, lanes, 0));
    int64_t alignment = wf_gcd(lanes, first->constant);
    for (int64_t i = 0; i < first->count; i++) alignment = wf_gcd(alignment, first->terms[i].coefficient);
    return alignment == lanes;
}

/* Lanes that are not aligned load one by one, and each of those loads crosses all of the warp's cache lines.
 * Where most are so, as in a stencil, a thread takes no more neighbours than fill a word. */
static wf_deal deal_in_rows(wf_indices *pool, const wf_part *part, wf_streams streams, int64_t most) {
    int64_t lanes = wf_least(most, streams.count ? WF_VECTOR_BYTES / streams.widest : 1), ragged = 0,
            size = 1;
    WF_EACH (load, part->code) {
        if (lanes == 1 || load->kind != WF_IR_LOAD || wf_stride_along(load->index, part->point) != 1 ||
            is_aligned(pool, load->index, part->point, lanes))
            continue;
        ragged++;
        size = wf_most(size, wf_dtype_size(load->dtype));
    }
    int64_t steps =
        wf_div_up(BYTES_IN_FLIGHT, lanes * wf_most(streams.loaded_bytes, streams.widest + 1) - lanes + 1);
    if (ragged && 2 * ragged > streams.count) {
        lanes = wf_within(4 / size, 1, lanes);
        steps = MAX_NARROW_LOADS / (ragged * lanes);
    }
    return (wf_deal){(int32_t)lanes, .steps = (int32_t)wf_power_below(
                                         wf_within(wf_least(steps, MAX_STEPS), 1, most / lanes))};
}

/* Once lanes and steps are unrolled, the compiler knows which piece of a concat each point is in, and drops
 * the work for the others. Lanes cover pieces that are a channel wide, and steps cover long ones. */
wf_deal wf_deal_points(const wf_codegen *codegen, const wf_part *part) {
    wf_streams streams = wf_streams_along(part, part->point, 0);
    int64_t most = wf_points_per_thread(codegen, part), widest = wf_most(streams.widest, 1);
    wf_deal deal = deal_in_rows(codegen->pool, part, streams, most);
    pattern pattern = find_pattern(part);
    if (!pattern.piece || most < 4) return deal;

    int64_t pieces = pattern.period / pattern.piece;
    if (pattern.period <= MAX_PERIOD && pattern.period != wf_power_below(pattern.period)) {
        int64_t periods = wf_within(MAX_SPAN_BYTES / (pattern.period * widest), 1, most / 4);
        return (wf_deal){(int32_t)(pattern.period * wf_power_below(periods)), .steps = 1};
    }
    if (pieces > 1 && pieces <= wf_least(MAX_STEPS, 2 * most / deal.lanes) &&
        pattern.piece % deal.lanes == 0 && pattern.piece * widest >= SECTOR_BYTES)
        return (wf_deal){deal.lanes, (int32_t)pieces, pattern.piece};
    return deal;
}
