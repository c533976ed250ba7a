#include "fusion/followers.h"

#include "fusion/anchor.h"
#include "fusion/legality.h"

/* More would lengthen the product by what the launch costs. */
enum { MOST_EPILOGUE_COST = 400 };

/* What the parts of one wave do with a buffer. */
typedef struct access_log {
    int32_t touched_in; /* 1 + the latest wave */
    wf_part *writer;    /* in that wave */
} access_log;

/* How a map reads a product. Point row * width + i reads column first + i of that row. */
typedef struct following {
    wf_part *product;
    wf_value load;   /* the map's */
    wf_value stored; /* the product's */
    int64_t width, first;
} following;

static void log_accesses(access_log *logs, wf_part *part) {
    WF_EACH (access, part->code) {
        if (!wf_touches_memory(access)) continue;
        access_log *log = &logs[access->buffer];
        if (log->touched_in != part->wave + 1) *log = (access_log){.touched_in = part->wave + 1};
        if (access->kind == WF_IR_STORE) log->writer = part;
    }
}

/* Finds the map's one load of what the wave before it writes. False if it depends on that wave in any other
 * way. */
static bool find_product(const access_log *logs, const wf_part *map, following *found) {
    WF_EACH (access, map->code) {
        if (!wf_touches_memory(access)) continue;
        const access_log *log = &logs[access->buffer];
        if (log->touched_in != map->wave || !log->touched_in || (access->kind == WF_IR_LOAD && !log->writer))
            continue;
        if (access->kind == WF_IR_STORE || found->product) return false;
        *found = (following){log->writer, .load = (wf_value)(access - map->code.items)};
    }
    return found->product;
}

static bool has_room(const wf_part *product, const wf_part *map, const wf_target *target) {
    const wf_node *anchor = product->anchor;
    if (!anchor || anchor->op != WF_OP_MATMUL || product->tap->count ||
        !wf_anchor_policy_of(anchor, target).epilogue)
        return false;
    int64_t cost = wf_part_cost(product) + wf_part_cost(map);
    return cost <= MOST_EPILOGUE_COST && product->code.count + map->code.count <= WF_MAX_GROUP_BUFFERS / 2 &&
           (double)wf_node_size(anchor) * (double)cost < target->launch_ns * target->operations_per_ns;
}

static wf_index row_of(wf_indices *pool, const wf_part *product) {
    return wf_index_scale_add(pool, product->result.at[0], product->result.shape.dims[1],
                              product->result.at[1]);
}

static bool find_columns(wf_indices *pool, const wf_part *map, following *found) {
    const wf_part *product = found->product;
    const wf_instruction *load = &map->code.items[found->load];
    const int64_t *dims = product->result.shape.dims, rows = dims[0] * dims[1];
    if (map->points % rows || !wf_index_is(load->guard, 1)) return false;
    found->width = map->points / rows;
    wf_index row = row_of(pool, product), i = wf_index_variable(pool, "i", found->width, 0);
    wf_index read =
        wf_index_substitute(pool, load->index, map->point, wf_index_scale_add(pool, row, found->width, i));
    wf_index first = wf_index_scale_add(pool, wf_index_scale_add(pool, row, dims[2], i), -1, read);
    found->first = first->constant;
    if (first->count || found->first < 0 || found->first + found->width > dims[2]) return false;

    WF_EACH (value, product->stores) {
        const wf_instruction *store = &product->code.items[*value];
        found->stored = store->operands[0];
        if (store->buffer == load->buffer)
            return wf_index_is(store->guard, 1) &&
                   store->index == wf_index_scale_add(pool, row, dims[2], product->result.at[2]);
    }
    return false;
}

typedef struct mover {
    wf_indices *pool;
    wf_part *product;
    wf_index point;  /* the map's, in the product's variables */
    wf_index inside; /* that the product's column is one of the map's */
    wf_value *moved; /* by the map's value */
} mover;

static wf_index moved_leaf(const wf_atom *leaf, void *context) {
    const mover *self = context;
    if (leaf->kind != WF_ATOM_VALUE) return self->point;
    wf_value value = self->moved[leaf->value];
    return wf_index_value(self->pool, value, leaf->is.low, leaf->is.high,
                          self->product->code.items[value].marks);
}

/* Other columns' threads may repeat what all the map's points share. A lone point shares nothing: what it
 * reads may come from the product, or be overwritten. */
static wf_value move_instruction(mover *self, wf_instruction instruction) {
    wf_part *product = self->product;
    bool shared = self->point->count && !instruction.marks && instruction.kind != WF_IR_STORE;
    instruction.marks = 0;
    for (int i = 0; i < instruction.operand_count; i++) {
        instruction.operands[i] = self->moved[instruction.operands[i]];
        instruction.marks |= product->code.items[instruction.operands[i]].marks;
    }
    if (instruction.index)
        instruction.index = wf_index_replace(self->pool, instruction.index, moved_leaf, self);
    if (instruction.guard)
        instruction.guard = wf_index_replace(self->pool, instruction.guard, moved_leaf, self);
    if (instruction.guard && !shared)
        instruction.guard = wf_index_and(self->pool, instruction.guard, self->inside);
    instruction.marks |= (instruction.index ? instruction.index->is.marks : 0) |
                         (instruction.guard ? instruction.guard->is.marks : 0);
    if (instruction.kind == WF_IR_STORE) {
        instruction.marks |= product->code.items[product->result.value].marks;
        (void)WF_PUSH(self->pool->arena, product->stores, product->code.count);
    }
    (void)WF_PUSH(self->pool->arena, product->code, instruction);
    return product->code.count - 1;
}

static void absorb(wf_indices *pool, const wf_part *map, const following *found) {
    wf_part *product = found->product;
    wf_index i = wf_index_affine(pool, product->result.at[2], 1, -found->first);
    mover self = {
        pool, product,
        wf_index_scale_add(pool, row_of(pool, product), found->width, wf_index_mod(pool, i, found->width)),
        wf_index_inside(pool, i, found->width), WF_NEW(pool->arena, wf_value, map->code.count)};
    for (wf_value value = 0; value < map->code.count; value++)
        self.moved[value] =
            value == found->load ? found->stored : move_instruction(&self, map->code.items[value]);
    WF_EACH (node, map->nodes) (void)WF_PUSH(pool->arena, product->nodes, *node);
    WF_EACH (stop, map->stops) (void)WF_PUSH(pool->arena, product->stops, *stop);
    product->bytes += map->bytes;
}

void wf_absorb_followers(wf_indices *pool, wf_fusion *fusion, const wf_target *target) {
    if (target->dialect != WF_DIALECT_CUDA || !target->fuse) return;
    access_log *logs = WF_NEW(pool->arena, access_log, fusion->buffers.count);
    int32_t kept = 0, logged = 0;
    WF_EACH (part, fusion->parts) {
        for (; logged < kept && fusion->parts.items[logged].wave < part->wave; logged++)
            log_accesses(logs, &fusion->parts.items[logged]);
        following found = {0};
        if (part->kind == WF_PART_MAP && find_product(logs, part, &found) &&
            has_room(found.product, part, target) && find_columns(pool, part, &found))
            absorb(pool, part, &found);
        else
            fusion->parts.items[kept++] = *part;
    }
    fusion->parts.count = kept;
}
