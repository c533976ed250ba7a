#include "fusion/ir.h"

typedef struct visitor {
    void (*visit)(wf_value value, void *context);
    void *context;
} visitor;

static void visit_atom(const wf_atom *atom, void *context) {
    const visitor *values = context;
    if (atom->kind == WF_ATOM_VALUE) values->visit(atom->value, values->context);
}

void wf_instruction_needs(const wf_instruction *instruction, void (*visit)(wf_value value, void *context),
                          void *context) {
    for (int i = 0; i < instruction->operand_count; i++) visit(instruction->operands[i], context);
    wf_index indices[] = {instruction->index, instruction->guard};
    for (int i = 0; i < WF_COUNT(indices); i++)
        if (indices[i] && indices[i]->is.has_value)
            wf_index_visit(indices[i], visit_atom, &(visitor){visit, context});
}

void wf_part_substitute(wf_indices *pool, wf_part *part, wf_index variable, wf_index by) {
    WF_EACH (instruction, part->code) {
        if (instruction->index)
            instruction->index = wf_index_substitute(pool, instruction->index, variable, by);
        if (instruction->guard)
            instruction->guard = wf_index_substitute(pool, instruction->guard, variable, by);
    }
}

int64_t wf_part_cost(const wf_part *part) {
    int64_t cost = 0;
    WF_EACH (instruction, part->code) {
        if (instruction->kind == WF_IR_COMPUTE) cost += wf_ops[instruction->op].cost;
        if (instruction->index) cost += 1 + instruction->index->is.size;
    }
    return cost;
}
