#include "fusion/taps.h"

#include "base/integer.h"
#include "fusion/anchor.h"
#include "fusion/group.h"

/* The lowest of the uses' positions, if they are evenly spaced at every point of one group; else NULL. */
static wf_index first_of_even_reads(wf_indices *pool, const wf_node_plan *plan, int64_t *apart) {
    const wf_use *uses = plan->uses.items;
    int64_t offsets[WF_MAX_TAPS], lowest = 0, highest = 0;
    for (int32_t i = 0; i < plan->uses.count; i++) {
        const wf_use *use = &uses[i];
        wf_index offset = wf_index_scale_add(pool, uses->access.flat, -1, use->access.flat);
        if (use->group != uses->group || use->points != use->group->points || offset->count ||
            use->access.flat->is.has_value || !wf_index_is(use->access.guard, 1))
            return NULL;
        offsets[i] = offset->constant;
        lowest = wf_least(lowest, offsets[i]);
        highest = wf_most(highest, offsets[i]);
    }
    *apart = (highest - lowest) / wf_most(plan->uses.count - 1, 1);
    unsigned seen = 0;
    for (int32_t i = 0; *apart && i < plan->uses.count; i++)
        if ((offsets[i] - lowest) % *apart == 0) seen |= 1U << (offsets[i] - lowest) / *apart;
    return seen == (1U << plan->uses.count) - 1 ? wf_index_affine(pool, uses->access.flat, 1, lowest) : NULL;
}

wf_taps wf_find_taps(const wf_grouping *grouping, const wf_node *node) {
    wf_indices *pool = grouping->pool;
    const wf_node_plan *plan = &grouping->nodes[node->id];
    const wf_group *group = plan->uses.items[0].group;
    const wf_taps none = {0};
    if (!plan->product || plan->uses.count < 2 || plan->uses.count > WF_MAX_TAPS || plan->sinks.count ||
        group->anchor || group->fold || !wf_anchor_policy_of(plan->product, grouping->target).taps)
        return none;
    const int64_t *dims = plan->product->shape.dims, rows = dims[0] * dims[1];
    wf_taps taps = {plan->uses.count, .units = group->points / rows};
    wf_index first = first_of_even_reads(pool, plan, &taps.apart);
    if (!first || group->points % rows || taps.units * taps.count > dims[2]) return none;

    /* Every row must read the same columns of its own row of the product. */
    wf_index point = wf_group_variable(pool, group->points), unit = wf_group_variable(pool, taps.units),
             row = wf_index_variable(pool, "row", rows, 0);
    taps.column = wf_index_substitute(pool, first, point, unit);
    bool alike = wf_index_substitute(pool, first, point, wf_index_scale_add(pool, row, taps.units, unit)) ==
                 wf_index_scale_add(pool, row, dims[2], taps.column);
    bool inside = taps.column->is.low >= 0 && taps.column->is.high + (taps.count - 1) * taps.apart < dims[2];
    return alike && inside ? taps : none;
}

static wf_index zero(const wf_atom *leaf, void *pool) {
    (void)leaf;
    return wf_index_constant(pool, 0);
}

int32_t wf_tap_at(wf_indices *pool, const wf_taps *taps, wf_index position) {
    int64_t at_first_point = wf_index_replace(pool, position, zero, pool)->constant;
    return (int32_t)((at_first_point - wf_index_replace(pool, taps->column, zero, pool)->constant) /
                     taps->apart);
}
