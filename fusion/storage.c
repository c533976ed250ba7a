/* An assigned input is overwritten directly when nothing can still want its old value: every other
 * group that reads it comes earlier, and the writer reads only the element that it writes. */
#include "fusion/storage.h"

#include <stdlib.h>

#include "base/integer.h"

typedef struct placement {
    wf_group *group;
    bool contested;   /* it assigns an input that another group of its level reads */
    bool dropped;     /* it would have copied an input that is updated in place */
    int32_t position; /* in the order */
    int32_t delay;    /* waves after the first of its level */
    int32_t wave;
    int64_t released; /* temporary bytes that it is the last to read, less those that it writes */
    WF_ARRAY(const struct placement *) after;
} placement;

typedef struct placer {
    const wf_grouping *grouping;
    wf_arena *arena;
    wf_storage storage;
    placement *placements; /* by group serial */
} placer;

int32_t wf_add_buffer(wf_arena *arena, wf_buffers *buffers, wf_buffer_kind kind, wf_dtype dtype,
                      int64_t count) {
    (void)WF_PUSH(arena, *buffers, (wf_buffer){kind, dtype, count, .alignment = WF_VECTOR_BYTES});
    return buffers->count - 1;
}

static int32_t add_buffer(placer *placer, wf_buffer_kind kind, const wf_node *node, const char *name) {
    wf_buffers *buffers = &placer->storage.buffers;
    int32_t buffer = wf_add_buffer(placer->arena, buffers, kind, node->dtype, wf_shape_count(&node->shape));
    buffers->items[buffer].name = name;
    buffers->items[buffer].node = node;
    return buffer;
}

static void add_bound_buffers(placer *placer) {
    const wf_graph *graph = placer->grouping->graph;
    wf_storage *storage = &placer->storage;
    WF_EACH (node, graph->nodes) {
        bool is_input = (*node)->op == WF_OP_INPUT;
        storage->node_buffers[(*node)->id] =
            is_input ? add_buffer(placer, WF_BUFFER_INPUT, *node, (*node)->as.input.name) : -1;
    }
    for (int32_t i = 0; i < graph->sinks.count; i++) {
        const wf_sink *sink = &graph->sinks.items[i];
        storage->sink_buffers[i] = sink->input
                                       ? storage->node_buffers[sink->input->id]
                                       : add_buffer(placer, WF_BUFFER_OUTPUT, sink->value, sink->name);
    }
    WF_EACH (node, graph->nodes)
        if ((*node)->op == WF_OP_CONSTANT)
            storage->node_buffers[(*node)->id] = add_buffer(placer, WF_BUFFER_CONSTANT, *node, NULL);
}

static bool is_contested(const wf_grouping *grouping, const wf_group *group) {
    WF_EACH (store, group->stores) {
        WF_EACH (sink, grouping->nodes[store->owner->id].sinks) {
            const wf_node *input = grouping->graph->sinks.items[*sink].input;
            if (!input) continue;
            WF_EACH (use, grouping->nodes[input->id].uses)
                if (use->group->level == group->level && wf_group_find(use->group) != group) return true;
        }
    }
    return false;
}

static int compare_placements(const void *left, const void *right) {
    const placement *a = *(const placement *const *)left, *b = *(const placement *const *)right;
    if (a->group->level != b->group->level) return b->group->level - a->group->level;
    return a->contested != b->contested ? a->contested - b->contested : b->group->serial - a->group->serial;
}

static placement *placement_of(const placer *placer, wf_group *group) {
    return &placer->placements[wf_group_find(group)->serial];
}

static void follow(const placer *placer, wf_group *first, wf_group *second) {
    placement *before = placement_of(placer, first), *next = placement_of(placer, second);
    if (before != next) (void)WF_PUSH(placer->arena, next->after, before);
}

/* If the store may overwrite the input, delays its group until the input's other readers are done. */
static bool claim_input(placer *placer, const wf_store *store, const wf_node *input) {
    const wf_node_plan *plan = &placer->grouping->nodes[store->owner->id];
    placement *writer = placement_of(placer, store->use.group);
    int32_t delay = writer->delay;
    if (plan->filler && store->owner->operands[wf_update_base(placer->grouping, store->owner)] != input)
        return false;

    WF_EACH (use, placer->grouping->nodes[input->id].uses) {
        const placement *reader = placement_of(placer, use->group);
        if (reader == writer) {
            if (plan->filler || use->operand || use->access.flat != store->use.access.flat) return false;
        } else if (reader->position > writer->position) {
            return false;
        } else if (reader->group->level == writer->group->level) {
            delay = (int32_t)wf_most(delay, reader->delay + 1);
        }
    }
    writer->delay = delay;
    WF_EACH (use, placer->grouping->nodes[input->id].uses) follow(placer, use->group, store->use.group);
    if (plan->filler) placement_of(placer, plan->filler)->dropped = true;
    return true;
}

static void place_store(placer *placer, const wf_store *store) {
    const wf_node *node = store->owner;
    const wf_node_plan *plan = &placer->grouping->nodes[node->id];
    wf_storage *storage = &placer->storage;
    int32_t home = -1, first_copy = storage->copies.count;

    /* An update is written to one buffer only, and would rather that be its input. */
    for (int assigning = 1; assigning >= 0; assigning--) {
        WF_EACH (sink, plan->sinks) {
            const wf_node *input = placer->grouping->graph->sinks.items[*sink].input;
            if (assigning != (input != NULL)) continue;
            int32_t *buffer = &storage->sink_buffers[*sink];
            if ((plan->filler && home >= 0) || (input && !claim_input(placer, store, input))) {
                (void)WF_PUSH(placer->arena, storage->copies, (wf_copy){.to = *buffer});
                *buffer = -1;
            } else {
                home = *buffer;
            }
        }
    }
    if (home < 0) home = add_buffer(placer, WF_BUFFER_TEMPORARY, node, NULL);
    for (int32_t i = first_copy; i < storage->copies.count; i++) storage->copies.items[i].from = home;
    WF_EACH (sink, plan->sinks)
        if (storage->sink_buffers[*sink] < 0) storage->sink_buffers[*sink] = home;
    if (plan->home) storage->node_buffers[node->id] = home;
}

static void link_readers(const placer *placer, const wf_store *store) {
    const wf_node_plan *plan = &placer->grouping->nodes[store->owner->id];
    if (!plan->home) return;
    const wf_buffer *buffer = &placer->storage.buffers.items[placer->storage.node_buffers[store->owner->id]];
    int64_t bytes = buffer->kind == WF_BUFFER_TEMPORARY ? buffer->count * wf_dtype_size(buffer->dtype) : 0;
    if (plan->filler) follow(placer, plan->filler, plan->home);
    placement_of(placer, plan->filler ? plan->filler : plan->home)->released -= bytes;
    int32_t last_level = INT32_MAX;
    WF_EACH (use, plan->uses) last_level = (int32_t)wf_least(last_level, wf_group_find(use->group)->level);
    WF_EACH (use, plan->uses) {
        follow(placer, plan->home, use->group);
        if (wf_group_find(use->group)->level == last_level)
            placement_of(placer, use->group)->released += bytes;
    }
}

static int compare_waves(const void *left, const void *right) {
    const wf_ordered_group *a = left, *b = right;
    return a->wave != b->wave ? a->wave - b->wave : b->group->serial - a->group->serial;
}

/* Levels put every group as late as it can be. One that lets go of more memory than it takes, as a weight's
 * gradient does, moves up to as early as it can be. So does a scalar, which would hold those up. */
static void number_waves(placer *placer, placement *const *order, int32_t count) {
    wf_storage *storage = &placer->storage;
    int32_t first = 0;
    for (int32_t i = 0; i < count; i++) {
        placement *next = order[i];
        if (i && next->group->level != order[i - 1]->group->level) first = storage->waves;
        if (next->dropped) continue;
        int32_t latest = first + next->delay, earliest = 0;
        WF_EACH (before, next->after)
            if (!(*before)->dropped) earliest = (int32_t)wf_most(earliest, (*before)->wave + 1);
        next->wave = next->released > 0 || next->group->points == 1 ? earliest : latest;
        (void)WF_PUSH(placer->arena, storage->order,
                      (wf_ordered_group){next->group, next->wave, next->wave < latest});
        storage->waves = (int32_t)wf_most(storage->waves, latest + 1);
    }
    if (storage->order.count)
        qsort(storage->order.items, (size_t)storage->order.count, sizeof(wf_ordered_group), compare_waves);
}

wf_storage wf_assign_storage(const wf_grouping *grouping) {
    wf_arena *arena = grouping->pool->arena;
    placer placer = {grouping, arena, .placements = WF_NEW(arena, placement, grouping->groups.count)};
    placer.storage.node_buffers = WF_NEW(arena, int32_t, grouping->graph->nodes.count);
    placer.storage.sink_buffers = WF_NEW(arena, int32_t, grouping->graph->sinks.count);
    add_bound_buffers(&placer);

    placement **order = WF_NEW(arena, placement *, grouping->groups.count);
    int32_t count = 0;
    WF_EACH (group, grouping->groups) {
        if ((*group)->merged_into) continue;
        order[count] = &placer.placements[(*group)->serial];
        *order[count++] = (placement){*group, .contested = is_contested(grouping, *group)};
    }
    qsort((void *)order, (size_t)count, sizeof(placement *), compare_placements);
    for (int32_t i = 0; i < count; i++) order[i]->position = i;

    for (int32_t i = 0; i < count; i++) {
        WF_EACH (store, order[i]->group->stores) {
            if (store->value != store->owner) continue;
            place_store(&placer, store);
            link_readers(&placer, store);
        }
    }
    number_waves(&placer, order, count);
    return placer.storage;
}
