#include "kernels/statement.h"

#include <inttypes.h>

#include "kernels/cpu/batch.h"
#include "kernels/footprint.h"
#include "kernels/memory.h"

/* Each f64 constant takes a GPU two instructions to load, and neighbouring calls of a math function share
 * them. */
bool wf_is_batch(const wf_emitter *emitter, wf_value value) {
    const wf_instruction *instruction = &emitter->part->code.items[value];
    if (!wf_is_cuda(emitter->routine)) return wf_cpu_is_batch(emitter, value);
    return instruction->kind == WF_IR_LOAD ||
           (instruction->kind == WF_IR_COMPUTE && instruction->dtype == WF_F64 &&
            wf_ops[instruction->op].traits & WF_TRAIT_LIBM);
}

static bool rounds_to_f16(const wf_instruction *instruction) {
    return instruction->kind == WF_IR_COMPUTE && instruction->dtype == WF_F16 &&
           !(wf_ops[instruction->op].traits & WF_TRAIT_EXACT);
}

/* Whether the variable has the element's bits. A GPU rounds an f16 by way of its bits, which may then be
 * stored. A CPU leaves that to the users, since a store rounds anyway. */
static bool holds_element(const wf_emitter *emitter, const wf_instruction *instruction) {
    return instruction->kind == WF_IR_LOAD || wf_is_bitcast(instruction) ||
           (wf_is_cuda(emitter->routine) && rounds_to_f16(instruction));
}

/* Compilers do not vectorise over arrays of bool, so those are bytes, as in memory. */
static bool keeps_element(const wf_emitter *emitter, const wf_instruction *instruction, bool in_array) {
    return holds_element(emitter, instruction) || (in_array && instruction->dtype == WF_BOOL);
}

const char *wf_variable_type(const wf_emitter *emitter, const wf_instruction *instruction, bool in_array) {
    return keeps_element(emitter, instruction, in_array) ? wf_memory_type(instruction->dtype)
                                                         : wf_register_type(instruction->dtype);
}

static const char *spell_compute(wf_emitter *emitter, const wf_instruction *instruction) {
    wf_arena *arena = emitter->routine->pool->arena;
    const char *operands[3] = {0};
    for (int i = 0; i < instruction->operand_count; i++)
        operands[i] = emitter->names[instruction->operands[i]];
    wf_value last = instruction->operands[instruction->operand_count - 1];
    wf_dtype from = emitter->part->code.items[last].dtype, to = instruction->dtype;
    if (instruction->op == WF_OP_BITCAST)
        return wf_spell_bitcast(arena, from, to, wf_element_of(emitter, last));
    if (instruction->op == WF_OP_WHERE && wf_is_float(to) && !wf_is_cuda(emitter->routine))
        return wf_format(arena, "choose_%s(%s, %s, %s)", wf_register_type(to), operands[0], operands[1],
                         operands[2]);
    if (instruction->op == WF_OP_CAST && from == WF_BOOL && wf_is_float(to) && !wf_is_cuda(emitter->routine))
        return wf_format(arena, "choose_%s(%s, 1, 0)", wf_register_type(to), operands[0]);
    if (instruction->op == WF_OP_DIV && to == WF_F16 && wf_is_cuda(emitter->routine))
        return wf_format(arena, "divide_f16(%s, %s)", operands[0], operands[1]);

    const char *exact = instruction->op == WF_OP_CAST ? wf_spell_cast(arena, from, to, operands[0])
                                                      : wf_spell_op(arena, instruction->op, from, operands);
    if (wf_ops[instruction->op].traits & WF_TRAIT_EXACT) return exact;
    if (to != WF_F16) return wf_spell_round(arena, to, exact);
    return wf_is_cuda(emitter->routine) ? wf_spell_narrow(arena, to, exact) : exact;
}

const char *wf_spell_check(wf_emitter *emitter, wf_value value) {
    const wf_instruction *check = &emitter->part->code.items[value];
    const wf_emitted *emitted = &emitter->values[value];
    return wf_phrase(emitter->routine, "checked_index(%s, %" PRId64 ", %s, %s, %s)",
                     emitter->names[check->operands[0]], check->literal.integer,
                     wf_code(emitter, emitted->guard), wf_pointer(emitter->routine, check->buffer, true),
                     wf_code(emitter, emitted->index));
}

static const char *spell(wf_emitter *emitter, wf_value value) {
    const wf_instruction *instruction = &emitter->part->code.items[value];
    const wf_emitted *emitted = &emitter->values[value];
    if (instruction->kind == WF_IR_LOAD) return wf_spell_load(emitter, value);
    if (instruction->kind == WF_IR_INDEX && instruction->dtype == WF_BOOL && !wf_is_cuda(emitter->routine))
        return wf_cpu_spell_condition(emitter, emitted->index);
    if (instruction->kind == WF_IR_INDEX) return wf_code(emitter, emitted->index);
    if (instruction->kind == WF_IR_COMPUTE) return spell_compute(emitter, instruction);
    return wf_spell_check(emitter, value);
}

static void name_variable(wf_emitter *emitter, wf_value value, const char *variable, bool in_array) {
    const wf_instruction *instruction = &emitter->part->code.items[value];
    wf_emitted *emitted = &emitter->values[value];
    bool is_element = keeps_element(emitter, instruction, in_array);
    if (is_element)
        wf_supply_element(emitter, value, variable, emitted->varies);
    else if (rounds_to_f16(instruction))
        wf_supply(emitter, value, wf_spell_round(emitter->routine->pool->arena, WF_F16, variable),
                  emitted->varies);
    else
        wf_supply(emitter, value, variable, emitted->varies);
    if (in_array && !(is_element && wf_is_half(instruction->dtype))) emitted->entry = variable;
}

static const char *print_calls(wf_emitter *emitter, wf_value value) {
    wf_finish_loads(emitter);
    uint64_t varies = emitter->values[value].varies;
    const char *results = wf_declare(emitter, "f64", "v", varies);
    wf_line(emitter->routine, "%s%s = %s;", wf_loops(emitter, varies), results, spell(emitter, value));
    return results;
}

void wf_print_statement(wf_emitter *emitter, wf_value value, const char *array) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *instruction = &emitter->part->code.items[value];
    if (instruction->kind == WF_IR_LITERAL) {
        wf_supply(emitter, value,
                  wf_spell_literal(emitter->routine->pool->arena, instruction->dtype, instruction->literal),
                  0);
    } else if (!wf_is_cuda(emitter->routine) && wf_cpu_is_batch(emitter, value)) {
        wf_cpu_print_batch(emitter, value);
    } else if (instruction->kind == WF_IR_STORE) {
        wf_print_store(emitter, value);
    } else if (emitter->values[value].varies && wf_is_batch(emitter, value)) {
        name_variable(emitter, value,
                      instruction->kind == WF_IR_LOAD ? wf_print_loads(emitter, value)
                                                      : print_calls(emitter, value),
                      true);
    } else if (array) {
        wf_line(routine, "%s = %s;", array, spell(emitter, value));
        name_variable(emitter, value, array, true);
    } else {
        const char *name = wf_fresh_name(routine, "v");
        wf_line(routine, "const %s %s = %s;", wf_variable_type(emitter, instruction, false), name,
                spell(emitter, value));
        name_variable(emitter, value, name, false);
    }
    if (instruction->kind == WF_IR_STORE) emitter->values[value].state = WF_ABSENT;
}
