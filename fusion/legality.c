#include "fusion/legality.h"

#include "fusion/anchor.h"
#include "fusion/cost.h"
#include "fusion/strided.h"
#include "graph/shape.h"

/* Views that the simplifier cannot undo may double an index's size, and each pad or concat its uses. */
enum { MAX_INDEX_SIZE = 160, MAX_USES = 64, MAX_REDUCED_PIECES = 6 };

static bool calls_agree(const wf_grouping *grouping, int32_t a, int32_t b) {
    return grouping->target->fuse || a < 0 || b < 0 || a == b;
}

/* Whether blocks that each reduce whole rows could also keep a partial total for every column. */
static bool folds_cross(const wf_target *target, const wf_fold *along, const wf_fold *down) {
    return along->shape.rank == 2 && along->axes == WF_ALONG_ROWS && !along->chunks &&
           down->rows == along->columns && down->columns == along->rows && down->chunks &&
           down->chunks == wf_row_sharing_chunks(down, target);
}

static bool accepts_fold(const wf_grouping *grouping, const wf_group *group, const wf_fold *fold) {
    if (!fold || group->anchor) return !fold;
    if (!group->fold || wf_fold_equal(group->fold, fold)) return true;
    if (group->cross) return wf_fold_equal(group->cross, fold);
    return folds_cross(grouping->target, group->fold, fold) ||
           folds_cross(grouping->target, fold, group->fold);
}

/* Whether the group's own points visit the node's elements one by one, in order. */
static bool is_in_order(const wf_grouping *grouping, const wf_use *use) {
    return !use->operand && use->covers && use->access.flat == wf_group_variable(grouping->pool, use->points);
}

/* Counts no further than it must. */
static int count_pieces(const wf_node *node, int enough) {
    if (node->op != WF_OP_CONCAT || enough <= 1) return 1;
    int pieces = 0;
    for (int i = 0; i < node->operand_count && pieces < enough; i++)
        pieces += count_pieces(node->operands[i], enough - pieces - 1);
    return pieces;
}

/* Whether it is a stack of single elements, or a view of one. */
static bool interleaves(const wf_node *node) {
    for (int views = 0; views < 4 && (node->op == WF_OP_AFFINE || node->op == WF_OP_RESHAPE); views++)
        node = node->operands[0];
    return node->op == WF_OP_CONCAT &&
           wf_shape_extent(&node->shape, ~0u << node->as.axis) == node->operand_count;
}

static const char *obstacle_to_view(const wf_grouping *grouping, const wf_node *view, const wf_use *use) {
    int branches = 0;
    for (int i = 0; i < view->operand_count; i++) branches += view->operands[i]->op != WF_OP_LITERAL;
    if (branches > 1 && grouping->nodes[view->id].uses.count > MAX_USES)
        return "it is read in too many places";
    /* A reduction would evaluate every piece at every point, where a map is cut at the joints. */
    if (wf_group_find(use->group)->fold && count_pieces(view, 2 * MAX_REDUCED_PIECES) > MAX_REDUCED_PIECES)
        return "it has too many pieces for a reduction to choose among";
    /* Each round doubles the stride of a CPU's lanes, and the code if it is read in two places. */
    if (grouping->target->dialect == WF_DIALECT_C && view->op == WF_OP_CONCAT &&
        grouping->nodes[view->id].uses.count > 1 && interleaves(view) && interleaves(view->operands[0]))
        return "it interleaves what is interleaved already";
    if (use->access.flat->is.size + use->access.guard->is.size > MAX_INDEX_SIZE)
        return "the views after it make its index too long";
    return NULL;
}

static const char *obstacle_to_reduction(const wf_grouping *grouping, const wf_node *node,
                                         const wf_use *use) {
    const wf_group *group = wf_group_find(use->group);
    wf_fold fold = wf_fold_of(node);
    if (fold.chunks) return "it holds the partial results of a split reduction";
    if (!is_in_order(grouping, use)) return "a reduction is read outside its own row";
    bool is_row = !group->fold || (use->points == group->fold->rows && wf_fold_equal(group->fold, &fold));
    return is_row && !group->anchor ? NULL : "its reader already reduces in another way";
}

static const char *obstacle_to_anchor(const wf_grouping *grouping, const wf_node *node, const wf_use *use) {
    const wf_group *group = wf_group_find(use->group);

    if (!is_in_order(grouping, use) && !wf_find_taps(grouping, node).count)
        return "it is read through a view";
    /* A lone point has no variable to carry a guard, so idle threads would report what they hold. */
    if (group->points == 1 && group->checks) return "its one element may be used as an index";
    return group->anchor || group->fold ? "its reader already has a schedule of its own" : NULL;
}

const char *wf_obstacle_to_inlining(const wf_grouping *grouping, const wf_node *node, const wf_use *use) {
    const wf_group *group = wf_group_find(use->group);
    wf_op_class op_class = wf_ops[node->op].op_class;
    if (wf_update_base(grouping, node) >= 0) return "it updates part of a tensor";
    if (wf_is_copy(node)) return "its reader needs it in this layout";
    if (node->operand_count > 1 && group->buffers + node->operand_count > WF_MAX_GROUP_BUFFERS)
        return "its reader has reached the limit on parameters";
    if (op_class == WF_CLASS_VIEW) return obstacle_to_view(grouping, node, use);
    if (!calls_agree(grouping, group->call, node->call.serial)) return "fusion is off";
    if (group->operations >= WF_MAX_GROUP_OPERATIONS) return "its reader has reached the limit on operations";
    if (op_class == WF_CLASS_INDEXED || grouping->nodes[node->id].spelt_out)
        return obstacle_to_view(grouping, node, use);
    if (op_class == WF_CLASS_REDUCTION) return obstacle_to_reduction(grouping, node, use);
    if (op_class == WF_CLASS_ANCHOR && !wf_anchor_policy_of(node, grouping->target).epilogue)
        return "a library computes it";
    /* A bias goes only where its product can follow. */
    return op_class == WF_CLASS_ANCHOR || grouping->nodes[node->id].adds_bias
               ? obstacle_to_anchor(grouping, node, use)
               : NULL;
}

bool wf_can_merge(const wf_grouping *grouping, const wf_group *a, const wf_group *b) {
    if (a->sealed || b->sealed || !calls_agree(grouping, a->call, b->call)) return false;
    /* An assignment must wait for its input's readers, and a deeper group would hold the other one up. */
    if (a->level != b->level &&
        (a->level < b->level || b->ceiling <= a->level || b->assigns || b->depth > a->depth))
        return false;
    if (a->buffers + b->buffers > WF_MAX_GROUP_BUFFERS ||
        a->operations + b->operations > WF_MAX_GROUP_OPERATIONS)
        return false;
    if (b->anchor) return !a->anchor && !a->fold;
    return accepts_fold(grouping, a, b->fold) && accepts_fold(grouping, a, b->cross);
}

bool wf_wants_own_row(const wf_grouping *grouping, const wf_node *node, const wf_use *use) {
    const wf_node_plan *plan = &grouping->nodes[node->id];
    const wf_group *group = wf_group_find(use->group);
    const wf_fold *fold = plan->fold;
    if (!fold || !accepts_fold(grouping, group, fold) ||
        !calls_agree(grouping, group->call, node->call.serial))
        return false;
    /* With an anchor in between, an earlier kernel is likely to need the reduction anyway. */
    if (plan->depth < group->depth && !group->fold) return false;
    return use->points == group->points && use->points == fold->rows * fold->columns &&
           wf_index_is(use->access.guard, 1) &&
           use->access.flat ==
               wf_fold_row(grouping->pool, fold, wf_group_variable(grouping->pool, use->points));
}
