/* Each store asks for its node's value at an access, which asks in turn for its operands', until what is
 * asked for is in memory. Answers are remembered, so a value wanted twice is computed once. */
#include "fusion/lower.h"

#include <string.h>

#include "base/text.h"
#include "fusion/strided.h"
#include "fusion/variables.h"

enum { PENDING = -1 };

typedef struct request {
    const wf_node *node;
    wf_access access;
    wf_value value;
} request;

typedef struct lowering {
    wf_fusion *fusion;
    const wf_grouping *grouping;
    const wf_storage *storage;
    wf_indices *pool;
    wf_arena *arena;
    int32_t fault_buffer;
    const wf_part **listed_in; /* by node: the last part to report it */
    WF_ARRAY(request *) stack; /* in place of recursion, since graphs are deep */

    /* Of the part in hand. */
    const wf_group *group;
    wf_part *part;
    wf_table requests, instructions;
    wf_extents extents;
} lowering;

static wf_value append(lowering *lowering, wf_instruction instruction) {
    wf_part *part = lowering->part;
    bool is_supplied = instruction.kind == WF_IR_REDUCE || instruction.kind == WF_IR_RESULT;
    for (int i = 0; i < instruction.operand_count && !is_supplied; i++)
        instruction.marks |= part->code.items[instruction.operands[i]].marks;
    if (instruction.index) instruction.marks |= instruction.index->is.marks;
    if (instruction.guard) instruction.marks |= instruction.guard->is.marks;

    void **slot = wf_table_slot(lowering->arena, &lowering->instructions, &instruction, sizeof instruction);
    if (*slot) return *(wf_value *)*slot;
    wf_value value = part->code.count;
    *slot = wf_arena_copy(lowering->arena, &value, sizeof value);
    (void)WF_PUSH(lowering->arena, part->code, instruction);
    if (instruction.kind == WF_IR_STORE) (void)WF_PUSH(lowering->arena, part->stores, value);
    return value;
}

static wf_index always(const lowering *lowering) { return wf_index_constant(lowering->pool, 1); }

static wf_access access_in_order(const lowering *lowering, const wf_node *node, wf_index flat) {
    return wf_access_flat(lowering->pool, &node->shape, flat, always(lowering));
}

static wf_index offset_in(const lowering *lowering, int32_t buffer, const wf_node *node,
                          const wf_access *access) {
    const wf_buffer *memory = &lowering->fusion->buffers.items[buffer];
    if (wf_is_packed(memory)) return access->flat;
    const wf_node *input = memory->node;
    wf_access own = node == input ? *access : access_in_order(lowering, input, access->flat);
    wf_index offset = wf_index_constant(lowering->pool, 0);
    for (int axis = 0; axis < input->shape.rank; axis++)
        offset = wf_index_scale_add(lowering->pool, own.at[axis], input->as.input.strides[axis], offset);
    return offset;
}

static wf_value load(lowering *lowering, int32_t buffer, const wf_node *node, const wf_access *access) {
    return append(lowering, (wf_instruction){WF_IR_LOAD, .dtype = node->dtype, .buffer = buffer,
                                             .index = offset_in(lowering, buffer, node, access),
                                             .guard = access->guard});
}

static void store(lowering *lowering, int32_t buffer, const wf_node *node, const wf_access *access,
                  wf_value value, uint64_t marks) {
    append(lowering, (wf_instruction){WF_IR_STORE, .dtype = node->dtype, .buffer = buffer, .operand_count = 1,
                                      .operands = {value}, .index = offset_in(lowering, buffer, node, access),
                                      .guard = access->guard, .marks = marks});
}

/* The value, or PENDING after queueing the request. */
static wf_value ask(lowering *lowering, const wf_node *node, const wf_access *access) {
    const void *key[] = {node, access->flat, access->guard};
    void **slot = wf_table_slot(lowering->arena, &lowering->requests, (const void *)key, sizeof key);
    if (!*slot) *slot = wf_arena_copy(lowering->arena, &(request){node, *access, PENDING}, sizeof(request));
    request *asked = *slot;
    if (asked->value == PENDING) (void)WF_PUSH(lowering->arena, lowering->stack, asked);
    return asked->value;
}

/* The position that `index` stands for along an axis, as an index expression. */
static wf_index checked_position(lowering *lowering, const wf_node *node, wf_value index, int64_t extent,
                                 wf_index guard) {
    wf_fusion *fusion = lowering->fusion;
    if (!fusion->faults.count)
        lowering->fault_buffer = wf_add_buffer(lowering->arena, &fusion->buffers, WF_BUFFER_FAULT, WF_I32, 1);
    int32_t fault = 0;
    const char *text = wf_call_fault(&node->call);
    while (fault < fusion->faults.count && strcmp(fusion->faults.items[fault], text) != 0) fault++;
    if (fault == fusion->faults.count) (void)WF_PUSH(lowering->arena, fusion->faults, text);

    wf_value checked =
        append(lowering, (wf_instruction){WF_IR_CHECK, .dtype = WF_I64, .buffer = lowering->fault_buffer,
                                          .operand_count = 1, .operands = {index}, .guard = guard,
                                          .index = wf_index_constant(lowering->pool, fault + 1),
                                          .literal.integer = extent});
    return wf_index_value(lowering->pool, checked, -1, extent - 1, lowering->part->code.items[checked].marks);
}

static wf_value lower_gather(lowering *lowering, const wf_node *node, const wf_access *access) {
    const wf_node *source = node->operands[0];
    wf_value index = ask(lowering, node->operands[1], access);
    if (index == PENDING) return PENDING;
    wf_index position =
        checked_position(lowering, node, index, source->shape.dims[node->as.axis], access->guard);
    wf_access moved = wf_access_redirect(lowering->pool, &source->shape, access, node->as.axis, position);
    wf_value value = ask(lowering, source, &moved);
    if (value == PENDING) return PENDING;

    const wf_instruction *got = &lowering->part->code.items[value];
    if (got->kind == WF_IR_LOAD && got->guard == moved.guard) return value; /* already 0 when out of range */
    wf_value good =
        append(lowering, (wf_instruction){WF_IR_INDEX, .dtype = WF_BOOL,
                                          .index = wf_index_not_negative(lowering->pool, position)});
    wf_value zero = append(lowering, (wf_instruction){WF_IR_LITERAL, .dtype = node->dtype});
    return append(lowering, (wf_instruction){WF_IR_COMPUTE, WF_OP_WHERE, node->dtype, .operand_count = 3,
                                             .operands = {good, value, zero}});
}

/* Whether a choice between a load and a fill is the load itself, which gives 0 outside its guard. So does its
 * cast. */
static bool pads_itself(const lowering *lowering, wf_value chosen, wf_value other, wf_index guard,
                        wf_index condition) {
    const wf_instruction *load = &lowering->part->code.items[chosen],
                         *fill = &lowering->part->code.items[other];
    if (load->kind == WF_IR_COMPUTE && load->op == WF_OP_CAST)
        load = &lowering->part->code.items[load->operands[0]];
    return lowering->grouping->target->dialect == WF_DIALECT_C && load->kind == WF_IR_LOAD &&
           fill->kind == WF_IR_LITERAL && !fill->literal.natural &&
           load->guard == wf_index_and(lowering->pool, guard, condition);
}

/* A view is the first of its operands whose condition holds. */
static wf_value lower_view(lowering *lowering, const wf_node *node, const wf_access *access) {
    wf_value values[WF_MAX_OPERANDS];
    wf_index conditions[WF_MAX_OPERANDS];
    int count = 0;
    bool pending = false;
    for (int i = 0; i < node->operand_count && !(count && wf_index_is(conditions[count - 1], 1)); i++) {
        wf_access inner = wf_access_operand(lowering->pool, node, i, access, &conditions[count]);
        if (wf_index_is(conditions[count], 0)) continue;
        values[count] = ask(lowering, node->operands[i], &inner);
        pending |= values[count++] == PENDING;
    }
    if (pending) return PENDING;
    if (!count) return append(lowering, (wf_instruction){WF_IR_LITERAL, .dtype = node->dtype});

    wf_value result = values[--count];
    while (count--) {
        if (pads_itself(lowering, values[count], result, access->guard, conditions[count])) {
            result = values[count];
            continue;
        }
        wf_value chosen =
            append(lowering, (wf_instruction){WF_IR_INDEX, .dtype = WF_BOOL, .index = conditions[count]});
        result =
            append(lowering, (wf_instruction){WF_IR_COMPUTE, WF_OP_WHERE, node->dtype, .operand_count = 3,
                                              .operands = {chosen, values[count], result}});
    }
    return result;
}

/* The product's sum in f32, if the schedule has it, or else the value widened. */
static wf_value unrounded(lowering *lowering, wf_value value) {
    wf_instruction wide = lowering->part->code.items[value];
    if (wide.kind != WF_IR_RESULT)
        wide = (wf_instruction){WF_IR_COMPUTE, WF_OP_CAST, .operand_count = 1, .operands = {value}};
    wide.dtype = WF_F32;
    return append(lowering, wide);
}

static wf_value add_bias(lowering *lowering, wf_instruction sum) {
    wf_dtype dtype = sum.dtype;
    for (int i = 0; i < 2; i++) sum.operands[i] = unrounded(lowering, sum.operands[i]);
    sum.dtype = WF_F32;
    return append(lowering, (wf_instruction){WF_IR_COMPUTE, WF_OP_CAST, dtype, .operand_count = 1,
                                             .operands = {append(lowering, sum)}});
}

static wf_value lower_elementwise(lowering *lowering, const wf_node *node, const wf_access *access) {
    wf_instruction instruction = {WF_IR_COMPUTE, node->op, node->dtype, .operand_count = node->operand_count};
    bool pending = false;
    for (int i = node->operand_count - 1; i >= 0; i--) {
        instruction.operands[i] = ask(lowering, node->operands[i], access);
        pending |= instruction.operands[i] == PENDING;
    }
    if (pending) return PENDING;
    /* Views may part a widening from the narrowing that undoes it, and a CPU pays for both. */
    const wf_instruction *code = lowering->part->code.items, *first = &code[instruction.operands[0]];
    if (lowering->grouping->target->dialect == WF_DIALECT_C && node->op == WF_OP_CAST &&
        wf_is_half(node->dtype) && first->kind == WF_IR_COMPUTE && first->op == WF_OP_CAST &&
        first->dtype == WF_F32 && code[first->operands[0]].dtype == node->dtype)
        return first->operands[0];
    if (wf_is_copy(node)) return instruction.operands[0];
    return (lowering->grouping->nodes[node->id].adds_bias ? add_bias : append)(lowering, instruction);
}

/* Grouping has made sure that this and an anchor are wanted only at the part's own row or point. */
static wf_value lower_reduction(lowering *lowering, const wf_node *node) {
    const wf_part *part = lowering->part;
    wf_access element = access_in_order(
        lowering, node->operands[0], wf_fold_element(lowering->pool, &part->fold, part->row, part->column));
    wf_value value = ask(lowering, node->operands[0], &element);
    if (value == PENDING) return PENDING;
    uint64_t kept = part->cross_chunks && node->as.reduce.chunks ? WF_MARK_COLUMN : WF_MARK_ROW;
    return append(lowering, (wf_instruction){WF_IR_REDUCE, node->as.reduce.combine, node->dtype,
                                             .operand_count = 1, .operands = {value},
                                             .marks = kept | (node->as.reduce.chunks ? WF_MARK_CHUNK : 0)});
}

/* Adds up the terms as a tree, whose levels are independent instructions. */
static wf_value lower_terms(lowering *lowering, const wf_node *node, const wf_access *access) {
    int64_t count = wf_fold_of(node).columns;
    wf_value *values = WF_NEW(lowering->arena, wf_value, count);
    bool pending = false;
    for (int64_t term = count - 1; term >= 0; term--) {
        wf_access inner = wf_access_term(lowering->pool, node, access, term);
        values[term] = ask(lowering, node->operands[0], &inner);
        pending |= values[term] == PENDING;
    }
    if (pending) return PENDING;
    for (int64_t apart = 1; apart < count; apart *= 2)
        for (int64_t i = 0; i + apart < count; i += 2 * apart)
            values[i] = append(lowering, (wf_instruction){WF_IR_COMPUTE, node->as.reduce.combine, node->dtype,
                                                          .operand_count = 2,
                                                          .operands = {values[i], values[i + apart]}});
    return values[0];
}

static wf_access access_to_space(const lowering *lowering, const wf_space *space) {
    return wf_access_at(lowering->pool, &space->shape, space->at, always(lowering));
}

static wf_access access_to_operand(const lowering *lowering, int operand) {
    const wf_part *part = lowering->part;
    const wf_taps *taps = &lowering->group->taps;
    wf_space space = part->operands[operand];
    if (taps->count && operand == 1) {
        wf_indices *pool = lowering->pool;
        wf_index column =
            wf_index_substitute(pool, taps->column, wf_group_variable(pool, taps->units), space.at[2]);
        space.at[2] = wf_index_scale_add(pool, part->tap, taps->apart, column);
        space.shape = part->anchor->operands[1]->shape;
    }
    return access_to_space(lowering, &space);
}

static wf_value lower_anchor(lowering *lowering, const wf_node *node, const wf_access *wanted) {
    wf_part *part = lowering->part;
    const wf_taps *taps = &lowering->group->taps;
    bool pending = false;
    for (int i = node->operand_count - 1; i >= 0; i--) {
        wf_access access = access_to_operand(lowering, i);
        part->operands[i].value = ask(lowering, node->operands[i], &access);
        pending |= part->operands[i].value == PENDING;
    }
    if (pending) return PENDING;
    wf_instruction result = {WF_IR_RESULT, .dtype = node->dtype,
                             .marks = access_to_space(lowering, &part->result).flat->is.marks};
    if (taps->count) result.literal.integer = wf_tap_at(lowering->pool, taps, wanted->flat);
    return part->result.value = append(lowering, result);
}

static wf_value answer(lowering *lowering, const wf_node *node, const wf_access *access) {
    wf_group *home = lowering->grouping->nodes[node->id].home;
    int32_t buffer = lowering->storage->node_buffers[node->id];
    if (buffer >= 0 && (!home || wf_group_find(home) != lowering->group))
        return load(lowering, buffer, node, access);
    switch (wf_ops[node->op].op_class) {
    case WF_CLASS_VIEW: return lower_view(lowering, node, access);
    case WF_CLASS_ELEMENTWISE: return lower_elementwise(lowering, node, access);
    case WF_CLASS_INDEXED: return lower_gather(lowering, node, access);
    case WF_CLASS_REDUCTION:
        return lowering->grouping->nodes[node->id].spelt_out ? lower_terms(lowering, node, access)
                                                             : lower_reduction(lowering, node);
    case WF_CLASS_ANCHOR: return lower_anchor(lowering, node, access);
    default: break;
    }
    if (node->op == WF_OP_IOTA)
        return append(lowering, (wf_instruction){WF_IR_INDEX, .dtype = WF_I64, .index = access->flat});
    return append(lowering,
                  (wf_instruction){WF_IR_LITERAL, .dtype = node->dtype, .literal = node->as.literal});
}

static void report_node(lowering *lowering, const wf_node *node) {
    if (lowering->listed_in[node->id] == lowering->part) return;
    lowering->listed_in[node->id] = lowering->part;
    (void)WF_PUSH(lowering->arena, lowering->part->nodes, node);
}

static wf_value value_at(lowering *lowering, const wf_node *node, const wf_access *access) {
    ask(lowering, node, access);
    while (lowering->stack.count) {
        request *top = lowering->stack.items[lowering->stack.count - 1];
        if (top->value == PENDING) top->value = answer(lowering, top->node, &top->access);
        if (top->value == PENDING) continue;
        lowering->stack.count--;
        wf_group *home = lowering->grouping->nodes[top->node->id].home;
        if (top->node->operand_count && (!home || wf_group_find(home) == lowering->group))
            report_node(lowering, top->node);
    }
    return ask(lowering, node, access);
}

/* `from` is an access to the new elements. */
static void lower_update(lowering *lowering, const wf_node *node, const wf_access *from, uint64_t marks) {
    wf_indices *pool = lowering->pool;
    wf_access to = *from;
    wf_value value;
    if (node->op == WF_OP_SCATTER) {
        int axis = node->as.scatter.axis;
        wf_value index = value_at(lowering, node->operands[1], from);
        wf_index position = checked_position(lowering, node, index, node->shape.dims[axis], from->guard);
        to = wf_access_redirect(pool, &node->shape, from, axis, position);
        value = value_at(lowering, node->operands[2], from);
        if (node == lowering->part->anchor) {
            lowering->part->operands[1].value = position->terms[0].atom->value;
            lowering->part->operands[2].value = value;
        }
    } else {
        for (int axis = 0; axis < node->shape.rank; axis++)
            to.at[axis] =
                wf_index_affine(pool, from->at[axis], node->as.pad.step[axis], node->as.pad.before[axis]);
        to = wf_access_at(pool, &node->shape, to.at, from->guard);
        value = value_at(lowering, node->operands[0], from);
    }
    int32_t buffer = lowering->storage->node_buffers[node->id];
    if (node->op == WF_OP_SCATTER && node->as.scatter.add)
        value = append(lowering, (wf_instruction){WF_IR_COMPUTE, WF_OP_ADD, node->dtype, .operand_count = 2,
                                                  .operands = {load(lowering, buffer, node, &to), value}});
    store(lowering, buffer, node, &to, value, marks);
    report_node(lowering, node);
}

/* The variable of the store's use, in the part's terms. */
static wf_index position_in_part(const lowering *lowering, const wf_store *wanted) {
    const wf_part *part = lowering->part;
    if (part->kind == WF_PART_MAP) return part->point;
    if (part->kind == WF_PART_ANCHOR) return access_to_space(lowering, &part->result).flat;
    if (wanted->use.points == lowering->group->points)
        return wf_fold_element(lowering->pool, &part->fold, part->row, part->column);
    if (wanted->value->op != WF_OP_REDUCE || !wanted->value->as.reduce.chunks) return part->row;
    wf_index kept = part->cross_chunks ? part->column : part->row;
    return wf_index_scale_add(lowering->pool, part->chunk, kept->is.high + 1, kept);
}

static void lower_store(lowering *lowering, const wf_store *wanted) {
    wf_indices *pool = lowering->pool;
    const wf_node *node = wanted->value;
    const wf_node_plan *plan = &lowering->grouping->nodes[wanted->owner->id];
    wf_index position = position_in_part(lowering, wanted);
    wf_index flat = wf_index_substitute(pool, wanted->use.access.flat,
                                        wf_group_variable(pool, wanted->use.points), position);
    if (wanted->reason)
        (void)WF_PUSH(lowering->arena, lowering->part->stops,
                      wf_format(lowering->arena, "%s: %s", node->call.name, wanted->reason));

    if (plan->filler && node == wanted->owner) {
        wf_access from = access_in_order(lowering, node->operands[node->op == WF_OP_SCATTER ? 2 : 0], flat);
        lower_update(lowering, node, &from, position->is.marks);
        return;
    }
    wf_access access = access_in_order(lowering, node, flat);
    wf_value value = value_at(lowering, node, &access);
    /* A scalar may be computed at every point, and only the first stores it. */
    if (wf_shape_count(&node->shape) == 1) access.guard = wf_index_below(pool, position, 1);
    if (plan->home)
        store(lowering, lowering->storage->node_buffers[wanted->owner->id], node, &access, value,
              position->is.marks);
    if (plan->filler) return;
    WF_EACH (sink, plan->sinks)
        store(lowering, lowering->storage->sink_buffers[*sink], node, &access, value, position->is.marks);
}

static void start_part(lowering *lowering, wf_part *part, const wf_group *group, int32_t wave) {
    lowering->group = group;
    lowering->part = part;
    lowering->requests = lowering->instructions = (wf_table){0};
    lowering->extents = wf_declare_variables(lowering->pool, part, group);
    part->wave = wave;
}

static void lower_copy(lowering *lowering, const wf_copy *copy) {
    const wf_node *node = lowering->fusion->buffers.items[copy->to].node;
    wf_access access = access_in_order(lowering, node, lowering->part->point);
    store(lowering, copy->to, node, &access, load(lowering, copy->from, node, &access),
          lowering->part->point->is.marks);
    (void)WF_PUSH(lowering->arena, lowering->part->stops, "copy: the value could not be written in place");
}

void wf_lower(wf_fusion *fusion, const wf_grouping *grouping, const wf_storage *storage) {
    wf_arena *arena = grouping->pool->arena;
    lowering lowering = {fusion,  grouping,
                         storage, grouping->pool,
                         arena,   .listed_in = WF_NEW(arena, const wf_part *, grouping->graph->nodes.count)};
    fusion->parts.count = fusion->parts.capacity = storage->order.count + storage->copies.count;
    wf_part *part = fusion->parts.items = WF_NEW(arena, wf_part, fusion->parts.count);
    WF_EACH (next, storage->order) {
        start_part(&lowering, part, next->group, next->wave);
        WF_EACH (wanted, next->group->stores) lower_store(&lowering, wanted);
        part->has_slack = next->has_slack;
        wf_count_traffic(arena, part++, &lowering.extents, &fusion->buffers);
    }
    WF_EACH (copy, storage->copies) {
        wf_group whole = {.points = fusion->buffers.items[copy->to].count};
        start_part(&lowering, part, &whole, storage->waves);
        lower_copy(&lowering, copy);
        wf_count_traffic(arena, part++, &lowering.extents, &fusion->buffers);
    }
}
