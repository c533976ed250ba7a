/* A scan is a kernel of its own, unless its rows are so short and few that the launch would be most of its
 * cost. Then it is spelt as reductions along the row, which fuse with each other and with the work between
 * them. */
#include "fusion/anchor.h"
#include "graph/reduction.h"

enum { ALONG = 1, LONGEST_SPELT = 16, OPERATIONS_PER_PAIR = 8 };

/* Only the few scans that are cut into chunks read their operand twice. */
wf_anchor_policy wf_scan_policy(const wf_node *anchor, const wf_target *target) {
    (void)anchor, (void)target;
    return (wf_anchor_policy){.epilogue = true, .rereads = {1}};
}

/* Spelt out, each element does some work for every other in its row. */
static bool is_better_spelt(const wf_node *scan, const wf_target *target) {
    const int64_t *dims = scan->shape.dims;
    double operations = (double)wf_node_size(scan) * (double)dims[ALONG] * OPERATIONS_PER_PAIR;
    return target->dialect == WF_DIALECT_CUDA && target->fuse && dims[ALONG] <= LONGEST_SPELT &&
           dims[2] == 1 && operations < target->launch_ns * target->operations_per_ns / 2;
}

/* Each row's one element where `chosen` holds. Adding bits to zeros leaves even -0 as it is. */
static wf_node *pick(wf_node *x, wf_node *chosen) {
    wf_node *bits = wf_bitcast(x, wf_unsigned_like(x->dtype));
    return wf_bitcast(wf_total(wf_where(chosen, bits, wf_whole(x, 0)), 1u << ALONG), x->dtype);
}

static wf_node *spell_out(wf_graph *graph, const wf_node *scan) {
    int64_t length = scan->shape.dims[ALONG];
    wf_node **totals = WF_NEW(&graph->arena, wf_node *, length), *result = NULL;
    if (!totals) return NULL;
    for (int64_t i = 0; i < length; i++) {
        wf_node *here = wf_eq(wf_positions(graph, &scan->shape, ALONG), wf_whole(scan, i));
        wf_node *element = pick(scan->operands[0], here);
        totals[i] =
            i ? wf_make_elementwise(scan->as.scan.combine, WF_NODES(totals[i - 1], element)) : element;
        wf_node *spread = wf_spread(totals[i], &scan->shape, 1u << ALONG);
        result = i ? wf_where(here, spread, result) : spread;
    }
    void **note = result ? wf_note(result, "totals") : NULL;
    if (note) *note = (void *)totals;
    return note ? result : NULL;
}

wf_node *wf_prepare_scan(wf_graph *graph, const wf_node *model, const wf_target *target) {
    return is_better_spelt(model, target) ? spell_out(graph, model) : wf_node_intern(graph, model);
}

wf_node *wf_prepare_view(wf_graph *graph, const wf_node *model, const wf_target *target) {
    (void)target;
    bool one_place = model->operands[0]->op == WF_OP_WHERE;
    for (int axis = 0; axis < model->shape.rank; axis++)
        one_place &= !model->as.affine.step[axis] || model->as.affine.axis[axis] != ALONG;
    void **note = one_place ? wf_note(model->operands[0], "totals") : NULL;
    if (one_place && !note) return NULL;
    if (!note || !*note) return wf_node_intern(graph, model);

    wf_node view = *model, *total = ((wf_node **)*note)[model->as.affine.start[ALONG]];
    view.operands[0] = wf_spread(total, &model->operands[0]->shape, 1u << ALONG);
    return view.operands[0] ? wf_make_view(&view) : NULL;
}
