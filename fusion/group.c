/* One pass from the last node to the first. By the time that a node is reached all its uses are known,
 * and it is computed where it is used, or stored. Either way it passes uses on to its operands.
 *
 * A stored value's readers always have lower levels than its writer, so groups can form no cycle. */
#include "fusion/group.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/text.h"
#include "fusion/ancestry.h"
#include "fusion/anchor.h"
#include "fusion/cost.h"
#include "fusion/legality.h"

/* Comparing a use with only so many others catches most repeats, and keeps the pass linear. */
enum { LOOK_BACK = 6 };

wf_group *wf_group_find(wf_group *group) {
    while (group->merged_into) {
        if (group->merged_into->merged_into) group->merged_into = group->merged_into->merged_into;
        group = group->merged_into;
    }
    return group;
}

wf_index wf_group_variable(wf_indices *pool, int64_t points) {
    return wf_index_variable(pool, "point", points, 0);
}

int wf_update_base(const wf_grouping *grouping, const wf_node *node) {
    if (node->op == WF_OP_SCATTER) return 0;
    if (node->op != WF_OP_PAD) return -1;
    WF_EACH (sink, grouping->nodes[node->id].sinks)
        if (grouping->graph->sinks.items[*sink].input == node->operands[1]) return 1;
    return -1;
}

/* A use of each of the node's elements, in order. */
static wf_use whole_use(wf_grouping *grouping, wf_group *group, const wf_node *node) {
    wf_indices *pool = grouping->pool;
    int64_t points = wf_shape_count(&node->shape);
    wf_access access =
        wf_access_flat(pool, &node->shape, wf_group_variable(pool, points), wf_index_constant(pool, 1));
    return (wf_use){group, access, .points = points, .covers = true, .evaluations = (double)points};
}

/* A new group that runs over the node's elements. */
static wf_use start_group(wf_grouping *grouping, const wf_node *node, int32_t level) {
    wf_group *group = WF_NEW(grouping->pool->arena, wf_group, 1);
    *group = (wf_group){.serial = grouping->groups.count,
                        .level = level,
                        .ceiling = INT32_MAX,
                        .points = wf_shape_count(&node->shape),
                        .buffers = 1,
                        .call = -1,
                        .depth = grouping->nodes[node->id].depth};
    (void)WF_PUSH(grouping->pool->arena, grouping->groups, group);
    return whole_use(grouping, group, node);
}

static bool same_elements(const wf_use *a, const wf_use *b) {
    return a->operand == b->operand && a->access.flat == b->access.flat && a->access.guard == b->access.guard;
}

/* Folds `other` into `use`, if one evaluation serves both. */
static bool absorb_use(wf_use *use, const wf_use *other) {
    if (wf_group_find(use->group) != wf_group_find(other->group) || !same_elements(use, other)) return false;
    double evaluations = use->evaluations > other->evaluations ? use->evaluations : other->evaluations;
    bool counted = use->counted || other->counted;
    wf_group_find(use->group)->buffers -= use->counted && other->counted;
    if (other->covers) *use = *other;
    use->evaluations = evaluations;
    use->counted = counted;
    return true;
}

static void add_use(wf_grouping *grouping, const wf_node *node, wf_use use) {
    if (node->op == WF_OP_LITERAL || node->op == WF_OP_IOTA) return;
    wf_node_plan *plan = &grouping->nodes[node->id];
    use.group = wf_group_find(use.group);
    use.counted = false;

    bool counted = false;
    for (int i = plan->uses.count - 1; i >= 0 && i >= plan->uses.count - LOOK_BACK; i--) {
        if (absorb_use(&plan->uses.items[i], &use)) return;
        counted |= wf_group_find(plan->uses.items[i].group) == use.group;
    }
    use.counted = !counted;
    use.group->buffers += use.counted;
    (void)WF_PUSH(grouping->pool->arena, plan->uses, use);
}

/* The group accepts it: see fusion/legality.c. */
static void take_fold(wf_group *group, const wf_fold *fold) {
    if (!fold || (group->fold && wf_fold_equal(group->fold, fold))) return;
    if (group->fold) group->cross = fold->chunks ? fold : group->fold;
    if (!group->fold || !fold->chunks) group->fold = fold;
    group->points = fold->rows * fold->columns;
}

static void merge_groups(wf_grouping *grouping, wf_group *into, wf_group *from) {
    if (from->stores.count > into->stores.count) {
        wf_group *larger = from;
        from = into;
        into = larger;
    }
    from->merged_into = into;
    WF_EACH (store, from->stores) (void)WF_PUSH(grouping->pool->arena, into->stores, *store);
    into->level = (int32_t)wf_most(into->level, from->level);
    into->ceiling = (int32_t)wf_least(into->ceiling, from->ceiling);
    take_fold(into, from->fold);
    take_fold(into, from->cross);
    into->assigns |= from->assigns;
    into->reduces |= from->reduces;
    into->checks |= from->checks;
    if (from->anchor) {
        into->anchor = from->anchor;
        into->taps = from->taps;
    }
    into->operations += from->operations;
    into->buffers += from->buffers;
    into->call = (int32_t)wf_most(into->call, from->call);
    into->depth = (int32_t)wf_most(into->depth, from->depth);
}

static int compare_uses(const void *left, const void *right) {
    const wf_use *a = left, *b = right;
    int64_t order[] = {b->group->level - a->group->level, a->operand - b->operand,
                       a->access.flat->serial - b->access.flat->serial,
                       a->access.guard->serial - b->access.guard->serial,
                       a->group->serial - b->group->serial};
    for (int i = 0; i < WF_COUNT(order); i++)
        if (order[i]) return order[i] < 0 ? -1 : 1;
    return 0;
}

static bool merge_readers(wf_grouping *grouping, const wf_node *node, const wf_use *first,
                          const wf_use *second) {
    wf_group *a = wf_group_find(first->group), *b = wf_group_find(second->group);
    bool merges = a != b && !first->operand && same_elements(first, second) &&
                  first->points == second->points && first->points <= wf_shape_count(&node->shape) &&
                  !wf_is_broadcast(node) && wf_can_merge(grouping, a, b);
    if (merges) merge_groups(grouping, a, b);
    return merges;
}

/* Orders a node's uses, earliest first, and drops repeats. Groups that want the same elements merge, so
 * that those are read or computed once. */
static void gather_uses(wf_grouping *grouping, const wf_node *node) {
    wf_node_plan *plan = &grouping->nodes[node->id];
    wf_use *uses = plan->uses.items;
    for (bool merged = true; merged && plan->uses.count > 1;) {
        WF_EACH (use, plan->uses) use->group = wf_group_find(use->group);
        qsort(uses, (size_t)plan->uses.count, sizeof *uses, compare_uses);
        int32_t kept = 0;
        merged = false;
        WF_EACH (use, plan->uses) {
            bool absorbed = false;
            for (int32_t i = kept - 1; i >= 0 && i >= kept - LOOK_BACK && !absorbed; i--) {
                merged |= merge_readers(grouping, node, &uses[i], use);
                absorbed = absorb_use(&uses[i], use);
            }
            if (!absorbed) uses[kept++] = *use;
        }
        plan->uses.count = kept;
    }
    WF_EACH (use, plan->uses) use->group = wf_group_find(use->group);
}

/* Lets the earliest readers of a reduced value compute it themselves, once a row. */
static void adopt_rows(wf_grouping *grouping, const wf_node *node) {
    wf_node_plan *plan = &grouping->nodes[node->id];
    WF_EACH (use, plan->uses) {
        if (use->group->level < plan->uses.items[0].group->level) break;
        if (!wf_wants_own_row(grouping, node, use)) continue;
        take_fold(use->group, plan->fold);
        wf_use row = whole_use(grouping, use->group, node);
        row.counted = use->counted;
        *use = row;
    }
    gather_uses(grouping, node);
}

static void pass_to_anchor_operands(wf_grouping *grouping, const wf_node *node, wf_group *group, int first) {
    wf_anchor_policy policy = wf_anchor_policy_of(node, grouping->target);
    group->anchor = node;
    group->sealed = !policy.epilogue;
    for (int i = first; i < node->operand_count; i++) {
        wf_use use = whole_use(grouping, group, node->operands[i]);
        use.operand = i + 1;
        use.covers = false; /* nothing can be stored from there */
        use.evaluations *= policy.rereads[i];
        add_use(grouping, node->operands[i], use);
    }
}

/* Has the use's group compute the node. */
static void inline_at(wf_grouping *grouping, const wf_node *node, const wf_use *use) {
    wf_indices *pool = grouping->pool;
    wf_group *group = wf_group_find(use->group);
    wf_op_class op_class = wf_ops[node->op].op_class;
    group->buffers -= use->counted;
    group->checks |= op_class == WF_CLASS_INDEXED;
    if (op_class != WF_CLASS_VIEW) group->call = node->call.serial;
    group->operations += op_class != WF_CLASS_VIEW || node->operand_count > 1;

    if (op_class == WF_CLASS_ANCHOR) {
        pass_to_anchor_operands(grouping, node, group, 0);
    } else if (grouping->nodes[node->id].spelt_out) {
        group->operations += (int32_t)wf_terms_if_short(node);
        for (int64_t term = 0; term < wf_terms_if_short(node); term++) {
            wf_use next = *use;
            next.covers = false;
            next.access = wf_access_term(pool, node, &use->access, term);
            add_use(grouping, node->operands[0], next);
        }
    } else if (op_class == WF_CLASS_REDUCTION) {
        wf_fold fold = wf_fold_of(node);
        take_fold(group, wf_arena_copy(pool->arena, &fold, sizeof fold));
        group->reduces = true;
        add_use(grouping, node->operands[0], whole_use(grouping, group, node->operands[0]));
    } else {
        for (int i = 0; i < node->operand_count; i++) {
            const wf_node *operand = node->operands[i];
            wf_use next = *use;
            next.covers &= wf_covers_operand(node, i);
            next.access = wf_access_operand(pool, node, i, &use->access, NULL);
            if (node->op == WF_OP_GATHER && i == 0) {
                /* Stands for the loaded index, and equals no other. */
                wf_index position =
                    wf_index_value(pool, grouping->gathers++, -1, operand->shape.dims[node->as.axis] - 1, 0);
                next.access =
                    wf_access_redirect(pool, &operand->shape, &use->access, node->as.axis, position);
            }
            add_use(grouping, operand, next);
        }
    }
}

static void add_store(wf_grouping *grouping, const wf_node *node, const wf_use *use, const char *reason) {
    wf_group *group = wf_group_find(use->group);
    wf_node_plan *plan = &grouping->nodes[node->id];
    (void)WF_PUSH(grouping->pool->arena, group->stores, (wf_store){node, node, *use, reason});
    group->buffers += 1 + plan->sinks.count;
    WF_EACH (sink, plan->sinks) group->assigns |= grouping->graph->sinks.items[*sink].input != NULL;
    if (!reason) return;
    plan->home = group;
    WF_EACH (read, plan->uses) {
        wf_group *reader = wf_group_find(read->group);
        if (reader != group) reader->ceiling = (int32_t)wf_least(reader->ceiling, group->level);
    }
}

/* The group runs over the new elements alone. Another, before it, writes the starting content. */
static void start_update(wf_grouping *grouping, const wf_node *node, int32_t level, const char *reason) {
    int base = wf_update_base(grouping, node);
    wf_use update = start_group(grouping, node->operands[node->op == WF_OP_SCATTER ? 2 : 0], level);
    update.group->call = node->call.serial;
    update.group->ceiling = level + 1;
    update.group->checks = node->op == WF_OP_SCATTER;
    add_store(grouping, node, &update, reason);
    if (node->op == WF_OP_SCATTER && !node->as.scatter.distinct)
        pass_to_anchor_operands(grouping, node, update.group, 1);
    else
        for (int i = 0; i < node->operand_count; i++)
            if (i != base) add_use(grouping, node->operands[i], update);

    const wf_node *content = node->operands[base];
    wf_use fill = start_group(grouping, content, level + 1);
    fill.group->sealed = content->op == WF_OP_INPUT; /* so that an update in place can drop it */
    (void)WF_PUSH(grouping->pool->arena, fill.group->stores, (wf_store){content, node, fill, NULL});
    add_use(grouping, content, fill);
    grouping->nodes[node->id].home = update.group;
    grouping->nodes[node->id].filler = fill.group;
}

static void give_own_group(wf_grouping *grouping, const wf_node *node, const char *reason) {
    const wf_node_plan *plan = &grouping->nodes[node->id];
    int32_t level = plan->uses.count ? plan->uses.items[0].group->level + 1 : 0;
    if (wf_update_base(grouping, node) >= 0) {
        start_update(grouping, node, level, reason);
        return;
    }
    wf_use use = start_group(grouping, node, level);
    add_store(grouping, node, &use, reason);
    inline_at(grouping, node, &use);
}

/* Computes the node once for each use, and once more for its sinks. */
static void inline_everywhere(wf_grouping *grouping, const wf_node *node) {
    wf_node_plan *plan = &grouping->nodes[node->id];
    WF_EACH (use, plan->uses) inline_at(grouping, node, use);
    if (!plan->sinks.count) return;
    wf_use use = start_group(grouping, node, 0);
    add_store(grouping, node, &use, NULL);
    inline_at(grouping, node, &use);
}

static void place_source(wf_grouping *grouping, const wf_node *node) {
    if (grouping->nodes[node->id].sinks.count) {
        wf_use use = start_group(grouping, node, 0);
        add_store(grouping, node, &use, NULL);
        add_use(grouping, node, use);
    }
    gather_uses(grouping, node);
}

/* Why the node's earliest reader cannot be the only one to compute it, or NULL. */
static const char *obstacle_to_sharing(const wf_grouping *grouping, const wf_node *node) {
    const wf_node_plan *plan = &grouping->nodes[node->id];
    const wf_use *first = plan->uses.items;
    bool wanted_elsewhere = plan->uses.count > 1 || plan->sinks.count;
    const char *obstacle = wf_obstacle_to_inlining(grouping, node, first);
    if (obstacle) return obstacle;
    if (plan->uses.count > 1 && first[1].group->level == first->group->level)
        return "its readers want different elements, and it costs too much to compute for each";
    if (first->evaluations > (double)wf_shape_count(&node->shape))
        return "each element is read many times, and costs too much to compute for each";
    return wanted_elsewhere && !first->covers ? "its first reader does not visit each element once" : NULL;
}

/* If the earliest reader should compute the node at several uses, as a stencil does, or a scalar at all its
 * points, and also store it for later kernels: the number of its uses. The one to store from is put first. */
static int32_t uses_of_storing_reader(wf_grouping *grouping, const wf_node *node) {
    wf_node_plan *plan = &grouping->nodes[node->id];
    wf_use *uses = plan->uses.items, *storing = NULL;
    /* A sink may be an input, which the other points have yet to read. */
    bool scalar = wf_shape_count(&node->shape) == 1 && !plan->sinks.count;
    int32_t count = 0;
    for (; count < plan->uses.count && uses[count].group->level == uses->group->level; count++) {
        wf_use *use = &uses[count];
        if (use->group != uses->group || wf_obstacle_to_inlining(grouping, node, use)) return 0;
        if (use->covers || (scalar && !use->operand && wf_index_is(use->access.guard, 1))) storing = use;
    }
    if (!storing || count == plan->uses.count || !wf_is_worth_recomputing(grouping, node, count, false))
        return 0;
    wf_use displaced = *uses;
    *uses = *storing;
    *storing = displaced;
    return count;
}

/* Who computes a node that has readers. */
typedef struct decision {
    enum { EVERY_READER, FIRST_READER, OWN_GROUP } who;
    int32_t uses;       /* of the first reader, which also stores it for the rest */
    const char *reason; /* for storing it */
} decision;

static const char *obstacle_to_copying(const wf_grouping *grouping, const wf_node *node) {
    WF_EACH (use, grouping->nodes[node->id].uses) {
        const char *obstacle = wf_obstacle_to_inlining(grouping, node, use);
        if (obstacle) return obstacle;
    }
    return NULL;
}

static decision decide(wf_grouping *grouping, const wf_node *node) {
    const wf_node_plan *plan = &grouping->nodes[node->id];
    const char *why_not_first = obstacle_to_sharing(grouping, node);
    if (!why_not_first && plan->uses.count == 1 && !plan->sinks.count) return (decision){.who = EVERY_READER};
    int32_t first_uses = why_not_first ? uses_of_storing_reader(grouping, node) : 1;

    /* Views cost nothing to repeat, and the taps of a product share its work. */
    const char *why_not_every = obstacle_to_copying(grouping, node);
    bool is_free = wf_ops[node->op].op_class == WF_CLASS_VIEW || wf_find_taps(grouping, node).count;
    bool stored_anyway = first_uses && plan->sinks.count;
    if (!why_not_every && (is_free || (!stored_anyway && wf_is_worth_recomputing(
                                                             grouping, node, plan->uses.count, first_uses))))
        return (decision){.who = EVERY_READER};
    if (first_uses)
        return (decision){FIRST_READER, first_uses,
                          plan->uses.count > 1 ? "a later kernel reads it too" : NULL};
    return (decision){OWN_GROUP, .reason = is_free && why_not_every ? why_not_every : why_not_first};
}

static void place(wf_grouping *grouping, const wf_node *node) {
    wf_node_plan *plan = &grouping->nodes[node->id];
    gather_uses(grouping, node);
    if (!plan->uses.count) {
        if (plan->sinks.count) give_own_group(grouping, node, NULL);
        return;
    }
    if (plan->fold) adopt_rows(grouping, node);
    plan->spelt_out =
        grouping->target->fuse && wf_terms_if_short(node) && obstacle_to_sharing(grouping, node);

    decision decision = decide(grouping, node);
    const wf_use *first = plan->uses.items;
    switch (decision.who) {
    case EVERY_READER:
        if (node == plan->product && plan->uses.count > 1) first->group->taps = wf_find_taps(grouping, node);
        inline_everywhere(grouping, node);
        break;
    case FIRST_READER:
        add_store(grouping, node, first, decision.reason);
        for (int32_t i = 0; i < decision.uses; i++) inline_at(grouping, node, first + i);
        break;
    case OWN_GROUP:
        plan->spelt_out = false;
        give_own_group(grouping, node, decision.reason);
        break;
    }
}

static void attach_sinks(wf_grouping *grouping) {
    for (int32_t i = 0; i < grouping->graph->sinks.count; i++) {
        const wf_sink *sink = &grouping->graph->sinks.items[i];
        /* Stores go by row-major position, which a reshape keeps. */
        const wf_node *value = sink->value;
        while (value->op == WF_OP_RESHAPE) value = value->operands[0];
        if (value != sink->input && wf_shape_count(&value->shape))
            (void)WF_PUSH(grouping->pool->arena, grouping->nodes[value->id].sinks, i);
    }
}

wf_grouping wf_group_nodes(wf_indices *pool, const wf_graph *graph, const wf_target *target) {
    wf_grouping grouping = {pool, graph, target,
                            .nodes = WF_NEW(pool->arena, wf_node_plan, graph->nodes.count)};
    attach_sinks(&grouping);
    wf_trace_ancestry(&grouping);
    for (int32_t id = graph->nodes.count - 1; id >= 0; id--) {
        const wf_node *node = graph->nodes.items[id];
        if (wf_ops[node->op].op_class == WF_CLASS_SOURCE)
            place_source(&grouping, node);
        else
            place(&grouping, node);
    }
    return grouping;
}
