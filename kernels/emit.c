/* Instructions are sorted into slots, each as early as its operands allow. A slot is plain statements, or
 * one loop over lanes or steps. A value that is used outside its loop is kept in an array. */
#include "kernels/emit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/cpu/digits.h"
#include "kernels/footprint.h"
#include "kernels/memory.h"
#include "kernels/statement.h"

/* Slots cycle through these. */
typedef enum slot_kind { UNIFORM, EACH_STEP, BATCH, EACH_LANE, EACH_POINT, SLOT_KINDS } slot_kind;

/* More would hold registers for too long. */
enum { MAX_EARLY_LOADS = 16 };

/* From so many lanes a CPU's array starts a cache line, since a compiler aligns only those that it vectorises
 * itself. */
enum { LINE_LANES = 16 };

static wf_arena *arena_of(const wf_emitter *emitter) { return emitter->routine->pool->arena; }

static void count_user(wf_value value, void *emitter) { ((wf_emitter *)emitter)->values[value].users++; }

static void note_use_by_lane(wf_value value, void *emitter) {
    ((wf_emitter *)emitter)->values[value].used_by_lane = true;
}

static void note_user(wf_emitter *emitter, const wf_instruction *user) {
    wf_instruction_needs(user, count_user, emitter);
    if (!wf_cpu_takes_arrays(user)) wf_instruction_needs(user, note_use_by_lane, emitter);
    if (user->kind == WF_IR_STORE || wf_is_bitcast(user)) emitter->values[user->operands[0]].bits_used = true;
}

wf_emitter *wf_emitter_new(wf_routine *routine, int32_t lanes, int32_t steps) {
    wf_arena *arena = routine->pool->arena;
    const wf_part *part = routine->part;
    wf_emitter *emitter = WF_NEW(arena, wf_emitter, 1);
    *emitter = (wf_emitter){routine,
                            part,
                            lanes,
                            steps,
                            .lane = wf_index_variable(routine->pool, "lane", lanes, WF_BY_LANE),
                            .step = wf_index_variable(routine->pool, "step", steps, WF_BY_STEP),
                            .lane_count = wf_format(arena, "%d", lanes),
                            .values = WF_NEW(arena, wf_emitted, part->code.count),
                            .names = WF_NEW(arena, const char *, part->code.count)};
    WF_EACH (instruction, part->code) note_user(emitter, instruction);
    return emitter;
}

void wf_bind_guarded(wf_emitter *emitter, wf_index variable, wf_index index, wf_index guard) {
    if (!variable->count) return;
    WF_EACH (binding, emitter->bindings) {
        if (binding->variable != variable) continue;
        *binding = (wf_binding){variable, index, guard};
        return;
    }
    (void)WF_PUSH(arena_of(emitter), emitter->bindings, (wf_binding){variable, index, guard});
}

void wf_bind(wf_emitter *emitter, wf_index variable, wf_index index) {
    wf_bind_guarded(emitter, variable, index,
                    wf_index_inside(emitter->routine->pool, index, variable->is.high + 1));
}

/* Drops the marks of loops that have a single trip. */
static uint64_t really_varying(const wf_emitter *emitter, uint64_t varies) {
    return varies & (emitter->lane->is.marks | emitter->step->is.marks);
}

void wf_supply(wf_emitter *emitter, wf_value value, const char *name, uint64_t varies) {
    wf_emitted *supplied = &emitter->values[value];
    *supplied = (wf_emitted){WF_PRINTED, really_varying(emitter, varies), .users = supplied->users,
                             .bits_used = supplied->bits_used, .used_by_lane = supplied->used_by_lane};
    emitter->names[value] = name;
}

void wf_supply_element(wf_emitter *emitter, wf_value value, const char *element, uint64_t varies) {
    wf_supply(emitter, value,
              wf_spell_widen(arena_of(emitter), emitter->part->code.items[value].dtype, element), varies);
    /* A bool in memory may be any byte, and is stored as 0 or 1. */
    if (emitter->part->code.items[value].dtype != WF_BOOL) emitter->values[value].element = element;
}

const char *wf_element_of(const wf_emitter *emitter, wf_value value) {
    if (emitter->values[value].element) return emitter->values[value].element;
    return wf_spell_narrow(arena_of(emitter), emitter->part->code.items[value].dtype, emitter->names[value]);
}

const char *wf_code(const wf_emitter *emitter, wf_index index) {
    return wf_spell_index(arena_of(emitter), wf_cpu_with_digits(emitter, index), emitter->names);
}

const char *wf_loops(const wf_emitter *emitter, uint64_t varies) {
    varies = really_varying(emitter, varies);
    const char *steps =
        varies & WF_BY_STEP ? wf_phrase(emitter->routine, "EACH(step, %d) ", emitter->steps) : "";
    return varies & WF_BY_LANE ? wf_phrase(emitter->routine, "%sEACH(lane, %s) ", steps, emitter->lane_count)
                               : steps;
}

const char *wf_if(const wf_emitter *emitter, wf_index guard) {
    return wf_index_is(guard, 1) ? "" : wf_phrase(emitter->routine, "if (%s) ", wf_code(emitter, guard));
}

static const char *subscripts(const wf_emitter *emitter, uint64_t varies) {
    varies = really_varying(emitter, varies);
    return varies & WF_BY_STEP ? (varies & WF_BY_LANE ? "[step][lane]" : "[step]") : varies ? "[lane]" : "";
}

static const char *declare_array(wf_emitter *emitter, const char *type, const char *stem, uint64_t varies) {
    wf_routine *routine = emitter->routine;
    const char *name = wf_fresh_name(routine, stem);
    varies = really_varying(emitter, varies);
    bool lined = !wf_is_cuda(routine) && varies & WF_BY_LANE && emitter->lanes >= LINE_LANES;
    wf_line(routine, "%s%s %s%s%s;", lined ? "LINE_ALIGNED " : "", type, name,
            varies & WF_BY_STEP ? wf_phrase(routine, "[%d]", emitter->steps) : "",
            varies & WF_BY_LANE ? wf_phrase(routine, "[%d]", emitter->lanes) : "");
    return name;
}

const char *wf_declare(wf_emitter *emitter, const char *type, const char *stem, uint64_t varies) {
    return wf_phrase(emitter->routine, "%s%s", declare_array(emitter, type, stem, varies),
                     subscripts(emitter, varies));
}

/* Planning. */

static wf_index bound_leaf(const wf_atom *leaf, void *context) {
    const wf_emitter *emitter = context;
    if (leaf->kind == WF_ATOM_VALUE)
        return wf_index_value(emitter->routine->pool, leaf->value, leaf->is.low, leaf->is.high,
                              emitter->values[leaf->value].varies);
    WF_EACH (binding, emitter->bindings)
        if (binding->variable->terms[0].atom == leaf) return binding->index;
    return NULL;
}

wf_index wf_bound_index(wf_emitter *emitter, wf_index index) {
    return wf_index_replace(emitter->routine->pool, index, bound_leaf, emitter);
}

void wf_bind_indices(wf_emitter *emitter, wf_value value, wf_index store_guard) {
    wf_indices *pool = emitter->routine->pool;
    const wf_instruction *instruction = &emitter->part->code.items[value];
    wf_emitted *emitted = &emitter->values[value];
    if (!instruction->index) return;
    emitted->index = wf_bound_index(emitter, instruction->index);
    emitted->varies |= emitted->index->is.marks;
    if (!instruction->guard) return;

    wf_index guard = instruction->kind == WF_IR_STORE ? store_guard : wf_index_constant(pool, 1);
    WF_EACH (binding, emitter->bindings)
        if (binding->variable->is.marks & instruction->marks)
            guard = wf_index_and(pool, guard, binding->guard);
    emitted->guard = wf_index_and(pool, guard, wf_bound_index(emitter, instruction->guard));
    emitted->varies |= emitted->guard->is.marks;
}

static slot_kind kind_of(const wf_emitter *emitter, wf_value value) {
    uint64_t varies = emitter->values[value].varies;
    if (!varies) return UNIFORM;
    if (wf_is_batch(emitter, value)) return BATCH;
    return varies == WF_BY_STEP ? EACH_STEP : varies == WF_BY_LANE ? EACH_LANE : EACH_POINT;
}

typedef struct visit {
    wf_emitter *emitter;
    wf_emitted *user;
} visit;

static void follow_operand(wf_value value, void *context) {
    const visit *visit = context;
    const wf_emitted *operand = &visit->emitter->values[value];
    visit->user->varies |= operand->varies;
    if (operand->state == WF_PLANNED) visit->user->slot = (int32_t)wf_most(visit->user->slot, operand->slot);
}

static void note_nearby_user(wf_value value, void *context) {
    const visit *visit = context;
    wf_emitted *operand = &visit->emitter->values[value];
    operand->users_nearby += operand->state == WF_PLANNED && operand->slot == visit->user->slot;
}

/* `earliest` keeps stores after everything else. */
static void plan(wf_emitter *emitter, wf_value value, int32_t earliest, wf_index store_guard) {
    const wf_instruction *instruction = &emitter->part->code.items[value];
    wf_emitted *emitted = &emitter->values[value];
    *emitted = (wf_emitted){WF_PLANNED, .users = emitted->users, .bits_used = emitted->bits_used,
                            .used_by_lane = emitted->used_by_lane, .slot = earliest};
    wf_instruction_needs(instruction, follow_operand, &(visit){emitter, emitted});
    wf_bind_indices(emitter, value, store_guard);
    emitted->varies = really_varying(emitter, emitted->varies);
    emitted->slot +=
        ((int32_t)kind_of(emitter, value) + SLOT_KINDS - emitted->slot % SLOT_KINDS) % SLOT_KINDS;
    wf_instruction_needs(instruction, note_nearby_user, &(visit){emitter, emitted});
}

/* Printing. */

typedef struct entry {
    int32_t slot;
    wf_value value;
    bool is_root;
    const char *array;
} entry;

static void print_slot(wf_emitter *emitter, entry *first, const entry *end) {
    slot_kind kind = (slot_kind)(first->slot % SLOT_KINDS);
    bool is_loop = kind != UNIFORM && kind != BATCH;
    uint64_t varies = emitter->values[first->value].varies;
    for (entry *next = first; is_loop && next < end; next++) {
        const wf_emitted *emitted = &emitter->values[next->value];
        if (next->is_root || emitted->users_nearby < emitted->users)
            next->array =
                wf_declare(emitter, wf_variable_type(emitter, &emitter->part->code.items[next->value], true),
                           "v", varies);
    }
    if (is_loop) wf_open_scope(emitter->routine, wf_loops(emitter, varies));
    for (const entry *next = first; next < end; next++) wf_print_statement(emitter, next->value, next->array);
    wf_finish_loads(emitter);
    if (is_loop) wf_close(emitter->routine);
}

static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->slot != b->slot ? a->slot - b->slot : a->value - b->value;
}

/* Selection. */

enum { UNWANTED, NEEDED, ROOT };

static void mark_needed(wf_value value, void *wanted) {
    char *mark = (char *)wanted + value;
    if (!*mark) *mark = NEEDED;
}

/* By value: what the roots need that is not yet printed. */
static char *find_wanted(const wf_emitter *emitter, const wf_value *roots, int32_t count) {
    char *wanted = WF_NEW(arena_of(emitter), char, emitter->part->code.count);
    for (int32_t i = 0; i < count; i++) wanted[roots[i]] = ROOT;
    for (wf_value value = emitter->part->code.count - 1; value >= 0; value--) {
        if (emitter->values[value].state == WF_PRINTED) wanted[value] = UNWANTED;
        if (wanted[value]) wf_instruction_needs(&emitter->part->code.items[value], mark_needed, wanted);
    }
    return wanted;
}

/* On a CPU the stores join the last loop. A GPU prints them afterwards, to make them wide. */
static void print_wanted(wf_emitter *emitter, const char *wanted, wf_index store_guard) {
    const wf_instruction *code = emitter->part->code.items;
    int32_t total = emitter->part->code.count, count = 0, last_slot = 0;
    for (wf_value value = 0; value < total; value++) count += wanted[value] != UNWANTED;
    entry *entries = WF_NEW(arena_of(emitter), entry, count), *end = entries;
    for (wf_value value = 0; value < total; value++) {
        if (!wanted[value] || code[value].kind == WF_IR_STORE) continue;
        plan(emitter, value, 0, NULL);
        *end++ = (entry){emitter->values[value].slot, value, .is_root = wanted[value] == ROOT};
        last_slot = (int32_t)wf_most(last_slot, emitter->values[value].slot);
    }
    qsort(entries, (size_t)(end - entries), sizeof *entries, compare_entries);

    entry *stores = end;
    for (wf_value value = 0; value < total; value++) {
        if (!wanted[value] || code[value].kind != WF_IR_STORE) continue;
        plan(emitter, value, last_slot + wf_is_cuda(emitter->routine), store_guard);
        *end++ = (entry){.slot = emitter->values[value].slot, .value = value};
    }
    qsort(stores, (size_t)(end - stores), sizeof *entries, compare_entries);

    const entry *slots_end = wf_is_cuda(emitter->routine) ? stores : end;
    for (entry *first = entries, *next = entries; first < slots_end; first = next) {
        while (next < slots_end && next->slot == first->slot) next++;
        print_slot(emitter, first, next);
    }
    for (const entry *store = slots_end; store < end; store++) {
        wf_print_stores(emitter, store->value);
        emitter->values[store->value].state = WF_ABSENT;
    }
}

void wf_emit(wf_emitter *emitter, const wf_value *values, int32_t count) {
    print_wanted(emitter, find_wanted(emitter, values, count), NULL);
}

void wf_emit_stores(wf_emitter *emitter, const wf_value *stores, int32_t count, wf_index guard) {
    print_wanted(emitter, find_wanted(emitter, stores, count), guard);
}

/* Those that differ between threads come first, since the others are likely to be cached. */
static void print_loads(wf_emitter *emitter, const wf_value *values, int32_t count, bool steady) {
    const wf_part *part = emitter->part;
    char *wanted = find_wanted(emitter, values, count),
         *chosen = WF_NEW(arena_of(emitter), char, part->code.count);
    int32_t room = MAX_EARLY_LOADS;
    for (int uniform = 0; uniform < 2; uniform++)
        for (wf_value value = 0; value < part->code.count && room; value++) {
            const wf_instruction *load = &part->code.items[value];
            if (!wanted[value] || load->kind != WF_IR_LOAD || (load->marks == 0) != uniform ||
                load->index->is.has_value || load->guard->is.has_value ||
                (steady && !wf_is_steady(emitter->routine->codegen, load->buffer)))
                continue;
            chosen[value] = ROOT;
            room--;
        }
    print_wanted(emitter, chosen, NULL);
}

void wf_emit_steady_loads(wf_emitter *emitter, const wf_value *values, int32_t count) {
    print_loads(emitter, values, count, true);
}

void wf_emit_ready_loads(wf_emitter *emitter, const wf_value *values, int32_t count) {
    print_loads(emitter, values, count, false);
}

void wf_emit_prefetches(const wf_emitter *emitter, uint64_t marks, wf_index variable, int64_t ahead) {
    wf_indices *pool = emitter->routine->pool;
    wf_emitter *later = wf_emitter_new(emitter->routine, emitter->lanes, emitter->steps);
    WF_EACH (binding, emitter->bindings)
        wf_bind(later, binding->variable,
                wf_index_affine(pool, binding->index, 1, binding->variable == variable ? ahead : 0));
    for (wf_value value = 0; value < emitter->part->code.count; value++) {
        const wf_instruction *load = &emitter->part->code.items[value];
        if (load->kind != WF_IR_LOAD || (load->marks & marks) != marks || load->index->is.has_value ||
            load->guard->is.has_value)
            continue;
        wf_bind_indices(later, value, NULL);
        wf_print_prefetch(later, value);
    }
}

typedef struct readiness {
    const wf_emitter *emitter;
    const char *wanted;
    bool ready;
} readiness;

static void check_ready(wf_value value, void *context) {
    readiness *readiness = context;
    readiness->ready &= readiness->wanted[value] || readiness->emitter->values[value].state == WF_PRINTED;
}

void wf_emit_invariants(wf_emitter *emitter, const wf_value *values, int32_t count, uint64_t marks) {
    char *wanted = find_wanted(emitter, values, count);
    for (wf_value value = 0; value < emitter->part->code.count; value++) {
        const wf_instruction *instruction = &emitter->part->code.items[value];
        if (!wanted[value]) continue;
        readiness readiness = {emitter, wanted,
                               instruction->kind < WF_IR_REDUCE && !(instruction->marks & marks)};
        wf_instruction_needs(instruction, check_ready, &readiness);
        if (!readiness.ready) wanted[value] = UNWANTED;
    }
    print_wanted(emitter, wanted, NULL);
}

void wf_limit_users(wf_emitter *emitter, uint64_t marks, const wf_value *values, int32_t count) {
    const wf_part *part = emitter->part;
    const char *wanted = find_wanted(emitter, values, count);
    for (wf_value value = 0; value < part->code.count; value++) {
        if (part->code.items[value].marks & marks && emitter->values[value].state != WF_PRINTED)
            emitter->values[value] = (wf_emitted){.state = WF_ABSENT};
        if (wanted[value]) note_user(emitter, &part->code.items[value]);
    }
}

void wf_forget(wf_emitter *emitter, uint64_t marks) {
    for (wf_value value = 0; value < emitter->part->code.count; value++)
        if (emitter->part->code.items[value].marks & marks) emitter->values[value].state = WF_ABSENT;
}
