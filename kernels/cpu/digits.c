#include "kernels/cpu/digits.h"

#include "base/integer.h"

enum { MOST_DIGITS = 8 };

static wf_index atom_with_digits(const wf_emitter *emitter, const wf_atom *atom) {
    wf_indices *pool = emitter->routine->pool;
    WF_EACH (digit, emitter->digits)
        if (digit->index->terms[0].atom == atom) return digit->variable;
    if (!atom->of || !(atom->is.marks & WF_BY_LANE)) return wf_index_of_atom(pool, atom);
    wf_index of = wf_cpu_with_digits(emitter, atom->of);
    switch (atom->kind) {
    case WF_ATOM_DIV: return wf_index_div(pool, of, atom->by);
    case WF_ATOM_MOD: return wf_index_mod(pool, of, atom->by);
    case WF_ATOM_AND: return wf_index_and(pool, of, wf_cpu_with_digits(emitter, atom->other));
    default: return wf_index_not_negative(pool, of);
    }
}

wf_index wf_cpu_with_digits(const wf_emitter *emitter, wf_index index) {
    if (!emitter->digits.count) return index;
    wf_indices *pool = emitter->routine->pool;
    wf_index result = wf_index_constant(pool, index->constant);
    for (const wf_term *term = index->terms; term < index->terms + index->count; term++)
        result = wf_index_scale_add(pool, atom_with_digits(emitter, term->atom), term->coefficient, result);
    return result;
}

static void print_digit(const wf_atom *atom, void *context) {
    wf_emitter *emitter = context;
    wf_routine *routine = emitter->routine;
    if ((atom->kind != WF_ATOM_DIV && atom->kind != WF_ATOM_MOD) || !(atom->is.marks & WF_BY_LANE) ||
        atom->by == wf_power_below(atom->by) || atom->is.high > INT32_MAX ||
        emitter->digits.count == MOST_DIGITS)
        return;
    wf_index index = wf_index_of_atom(routine->pool, atom);
    WF_EACH (digit, emitter->digits)
        if (digit->index == index) return;
    const char *entry = wf_declare(emitter, "i32", "digit", WF_BY_LANE);
    wf_line(routine, "%s%s = %s;", wf_loops(emitter, WF_BY_LANE), entry, wf_code(emitter, index));
    wf_binding digit = {.variable = wf_index_variable(routine->pool, entry, atom->is.high + 1, WF_BY_LANE),
                        .index = index};
    (void)WF_PUSH(routine->pool->arena, emitter->digits, digit);
}

typedef struct search {
    wf_emitter *emitter;
    uint64_t marks;
} search;

static void visit_division(const wf_atom *atom, void *context) {
    const search *search = context;
    if ((atom->kind != WF_ATOM_DIV && atom->kind != WF_ATOM_MOD) || atom->is.has_value ||
        atom->is.marks & ~search->marks)
        return;
    wf_emitter *emitter = search->emitter;
    wf_index_visit(wf_bound_index(emitter, wf_index_of_atom(emitter->routine->pool, atom)), print_digit,
                   emitter);
}

void wf_cpu_print_digits(wf_emitter *emitter, uint64_t marks) {
    WF_EACH (instruction, emitter->part->code) {
        if (instruction->index) wf_index_visit(instruction->index, visit_division, &(search){emitter, marks});
        if (instruction->guard) wf_index_visit(instruction->guard, visit_division, &(search){emitter, marks});
    }
}
