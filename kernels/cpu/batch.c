#include "kernels/cpu/batch.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/cpu/strips.h"
#include "kernels/footprint.h"
#include "kernels/memory.h"
#include "kernels/statement.h"

extern const char wf_source_cpu_random_h[];

enum { FEWEST_LANES = 8, FEWEST_RANDOM_LANES = 32 };

static const wf_instruction *instruction_of(const wf_emitter *emitter, wf_value value) {
    return &emitter->part->code.items[value];
}

/* "v3[lane]" gives "v3", and a single value its address. */
static const char *start_of(wf_emitter *emitter, const char *entry) {
    const char *subscript = strchr(entry, '[');
    return subscript ? wf_phrase(emitter->routine, "%.*s", (int)(subscript - entry), entry)
                     : wf_phrase(emitter->routine, "&%s", entry);
}

/* Declares an array that holds the expression, and gives its entry. */
static const char *keep(wf_emitter *emitter, const char *type, const char *expression, uint64_t varies) {
    const char *entry = wf_declare(emitter, type, "v", varies);
    wf_line(emitter->routine, "%s%s = %s;", wf_loops(emitter, varies), entry, expression);
    return entry;
}

/* An array that is yet to be rounded serves only for `narrowing`. */
static const char *array_of(wf_emitter *emitter, wf_value value, uint64_t varies, bool narrowing) {
    const wf_instruction *instruction = instruction_of(emitter, value);
    const char *entry = emitter->values[value].entry;
    if (!entry || (wf_is_half(instruction->dtype) && instruction->kind != WF_IR_LOAD && !narrowing))
        entry = keep(emitter, wf_register_type(instruction->dtype), emitter->names[value], varies);
    return start_of(emitter, entry);
}

const char *wf_cpu_array_of(wf_emitter *emitter, wf_value value) {
    return array_of(emitter, value, WF_BY_LANE, false);
}

bool wf_cpu_calls_library(const wf_instruction *instruction) {
    wf_op op = instruction->op;
    if (instruction->kind != WF_IR_COMPUTE || !wf_is_float(instruction->dtype)) return false;
    return wf_ops[op].traits & WF_TRAIT_LIBM || op == WF_OP_FMOD || op == WF_OP_MOD || op == WF_OP_FLOOR_DIV;
}

bool wf_cpu_has_calls(const wf_part *part) {
    WF_EACH (instruction, part->code)
        if (wf_cpu_calls_library(instruction)) return true;
    return false;
}

bool wf_cpu_takes_arrays(const wf_instruction *instruction) {
    return instruction->kind == WF_IR_REDUCE || instruction->kind == WF_IR_CHECK ||
           wf_cpu_calls_library(instruction);
}

/* Only a strip that has a bad index goes through it one by one, to report the fault. */
static void print_check(wf_emitter *emitter, wf_value value) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *check = instruction_of(emitter, value);
    const char *index = emitter->names[check->operands[0]],
               *type = check->literal.integer > INT32_MAX ? "i64" : "i32";
    const char *position =
        keep(emitter, type,
             wf_phrase(routine, "wrapped_index(%s, %" PRId64 ")", index, check->literal.integer), WF_BY_LANE);
    wf_line(routine, "if (any_negative_%s(%s, %s))", type, start_of(emitter, position), emitter->lane_count);
    wf_line(routine, "    for (int lane = 0; lane < %s; lane++) %s;", emitter->lane_count,
            wf_spell_check(emitter, value));
    wf_supply(emitter, value, position, WF_BY_LANE);
}

static bool draws_from_one_stream(const wf_emitter *emitter, wf_value value) {
    const wf_instruction *draw = instruction_of(emitter, value);
    return draw->kind == WF_IR_COMPUTE && draw->op == WF_OP_PHILOX && emitter->values[value].varies &&
           !emitter->values[draw->operands[0]].varies && !emitter->values[draw->operands[1]].varies &&
           emitter->lanes >= FEWEST_RANDOM_LANES;
}

static void print_draw(wf_emitter *emitter, wf_value value) {
    const wf_value *operands = instruction_of(emitter, value)->operands;
    const char *indices = wf_cpu_array_of(emitter, operands[2]),
               *words = wf_declare(emitter, "u32", "v", WF_BY_LANE);
    wf_require_header(emitter->routine, wf_source_cpu_random_h);
    wf_line(emitter->routine, "each_philox(%s, %s, %s, %s, %s);", start_of(emitter, words),
            emitter->names[operands[0]], emitter->names[operands[1]], indices, emitter->lane_count);
    wf_supply(emitter, value, words, WF_BY_LANE);
}

/* A single value goes the same way as many, to get the same bits. */
static void print_library_call(wf_emitter *emitter, wf_value value) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *instruction = instruction_of(emitter, value);
    uint64_t varies = emitter->values[value].varies;
    const char *type = wf_register_type(instruction->dtype), *operands = "";
    for (int i = 0; i < instruction->operand_count; i++)
        operands = wf_phrase(routine, "%s%s, ", operands,
                             array_of(emitter, instruction->operands[i], varies, false));
    const char *result = wf_declare(emitter, type, "v", varies);
    wf_line(routine, "each_%s_%s(%s, %s%s);", wf_ops[instruction->op].name, type, start_of(emitter, result),
            operands, varies ? emitter->lane_count : "1");
    wf_supply(emitter, value, wf_spell_round(routine->pool->arena, instruction->dtype, result), varies);
    if (varies) emitter->values[value].entry = result;
}

/* An integer that is negative where the condition is false. */
static const char *spell_margin(const wf_emitter *emitter, wf_index condition) {
    const wf_atom *atom =
        condition->count == 1 && !condition->constant && condition->terms[0].coefficient == 1
            ? condition->terms[0].atom
            : NULL;
    if (atom && atom->kind == WF_ATOM_AND)
        return wf_phrase(emitter->routine, "%s | %s", spell_margin(emitter, atom->of),
                         spell_margin(emitter, atom->other));
    bool compares = atom && atom->kind == WF_ATOM_NOT_NEGATIVE;
    return wf_phrase(emitter->routine, compares ? "(%s)" : "(%s - 1)",
                     wf_code(emitter, compares ? atom->of : condition));
}

const char *wf_cpu_spell_condition(const wf_emitter *emitter, wf_index condition) {
    if (!(condition->is.marks & WF_BY_LANE) || condition->terms[0].atom->kind != WF_ATOM_AND)
        return wf_code(emitter, condition);
    return wf_phrase(emitter->routine, "((%s) >= 0)", spell_margin(emitter, condition));
}

/* Whether the index moves evenly from lane to lane. */
static bool is_straight(const wf_emitter *emitter, wf_index index, wf_run *run) {
    wf_indices *pool = emitter->routine->pool;
    return wf_find_run(pool, index, wf_index_constant(pool, 1), emitter->lane, run) &&
           wf_index_is(run->straight, 1) && run->stride;
}

/* Whether the lanes are neighbours in memory, and all are wanted. */
static bool is_contiguous(const wf_emitter *emitter, wf_value access, wf_run *run) {
    return wf_index_is(emitter->values[access].guard, 1) &&
           is_straight(emitter, emitter->values[access].index, run) && run->stride == 1;
}

/* A pointer to such lanes, or NULL. */
static const char *in_memory(wf_emitter *emitter, wf_value access) {
    wf_run run;
    if (!is_contiguous(emitter, access, &run)) return NULL;
    return wf_phrase(emitter->routine, "&%s", wf_spell_element(emitter, access, run.base));
}

const char *wf_cpu_lanes_in_memory(wf_emitter *emitter, wf_value value) {
    const wf_instruction *load = instruction_of(emitter, value);
    if (load->kind != WF_IR_LOAD || emitter->values[value].state != WF_ABSENT || load->index->is.has_value ||
        load->guard->is.has_value)
        return NULL;
    wf_bind_indices(emitter, value, NULL);
    return in_memory(emitter, value);
}

void wf_cpu_prefetch(wf_emitter *emitter, wf_value access, wf_index index) {
    wf_run run;
    if (!index->is.has_value && is_straight(emitter, wf_bound_index(emitter, index), &run) && run.stride == 1)
        wf_line(emitter->routine, "PREFETCH(&%s, %s);", wf_spell_element(emitter, access, run.base),
                emitter->lane_count);
}

/* The lanes in which a guard holds, as code. */
typedef struct stretch {
    const char *first, *end;
    wf_index wanted; /* false if it holds in none */
} stretch;

/* Narrows it to where `guard` holds. False if those lanes need not be neighbours. */
static bool narrow_stretch(const wf_emitter *emitter, wf_index guard, stretch *lanes) {
    wf_routine *routine = emitter->routine;
    if (!(guard->is.marks & WF_BY_LANE)) {
        lanes->wanted = wf_index_and(routine->pool, lanes->wanted, guard);
        return true;
    }
    const wf_atom *atom = guard->terms[0].atom;
    if (atom->kind == WF_ATOM_AND)
        return narrow_stretch(emitter, atom->of, lanes) && narrow_stretch(emitter, atom->other, lanes);
    wf_run run;
    if (atom->kind != WF_ATOM_NOT_NEGATIVE || !is_straight(emitter, atom->of, &run)) return false;
    const char *base = wf_code(emitter, run.base);
    if (run.stride > 0)
        lanes->first =
            wf_phrase(routine, "most(%s, lanes_below(%s, %" PRId64 "))", lanes->first, base, run.stride);
    else
        lanes->end =
            wf_phrase(routine, "least(%s, lanes_above(%s, %" PRId64 "))", lanes->end, base, -run.stride);
    return true;
}

/* Whether it is a guarded load of evenly spaced elements, into one stretch of lanes. Every other element of a
 * half type is loaded so with no guard too, since compilers pick those out one by one. */
static bool loads_stretch(const wf_emitter *emitter, wf_value load, wf_run *run, stretch *lanes) {
    const wf_emitted *access = &emitter->values[load];
    *lanes = (stretch){"0", emitter->lane_count, wf_index_constant(emitter->routine->pool, 1)};
    if (access->guard->is.has_value || access->index->is.has_value ||
        !is_straight(emitter, access->index, run))
        return false;
    if (access->guard->count) return narrow_stretch(emitter, access->guard, lanes);
    return access->guard->constant && run->stride == 2 && wf_is_half(instruction_of(emitter, load)->dtype);
}

/* An array for the lanes, with room for whole registers. */
static const char *declare_lines(wf_emitter *emitter, wf_dtype dtype) {
    const char *name = wf_fresh_name(emitter->routine, "v");
    wf_line(emitter->routine, "LINE_ALIGNED %s %s[%" PRId64 "];", wf_memory_type(dtype), name,
            wf_round_up(emitter->lanes, WF_LINE_BYTES / wf_dtype_size(dtype)));
    return name;
}

/* Gives `to` or, if that is NULL, a new array. */
static const char *print_stretch(wf_emitter *emitter, wf_value load, const char *to, const wf_run *run,
                                 stretch lanes) {
    if (!to) to = declare_lines(emitter, instruction_of(emitter, load)->dtype);
    wf_line(emitter->routine, "LOAD_STRETCH(%s, %s, &%s, %" PRId64 ", %s, %s, %s);", to, emitter->lane_count,
            wf_spell_element(emitter, load, run->base), run->stride, lanes.first, lanes.end,
            wf_code(emitter, lanes.wanted));
    return to;
}

/* Whether the load's lanes lie unevenly, which would keep the rest of a loop from vectorising. */
static bool is_scattered(const wf_emitter *emitter, wf_value load) {
    wf_index index = emitter->values[load].index;
    if (index->is.has_value && wf_dtype_size(instruction_of(emitter, load)->dtype) >= 4)
        return false; /* a gather instruction */
    return index->is.marks & WF_BY_LANE && !is_straight(emitter, index, &(wf_run){0});
}

static bool has_wide_offsets(const wf_emitted *access) {
    return wf_most(access->index->is.high, -access->index->is.low) > INT32_MAX;
}

/* The element at that offset, where `wanted` holds or is NULL. */
static const char *spell_gather(wf_emitter *emitter, wf_value load, const char *offset, const char *wanted) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *instruction = instruction_of(emitter, load);
    bool in_words = wf_dtype_size(instruction->dtype) < 4 && !has_wide_offsets(&emitter->values[load]);
    const char *element = wf_phrase(routine, in_words ? "GATHER(%s, %s)" : "%s[%s]",
                                    wf_pointer(routine, instruction->buffer, false), offset);
    if (wanted) element = wf_phrase(routine, "%s ? %s : 0", wanted, element);
    return in_words ? wf_phrase(routine, "(%s)(%s)", wf_memory_type(instruction->dtype), element)
                    : wf_phrase(routine, "(%s)", element);
}

/* Their offsets at least are found in vectors. */
static const char *print_scattered(wf_emitter *emitter, wf_value load) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *instruction = instruction_of(emitter, load);
    const wf_emitted *access = &emitter->values[load];
    const char *offset = wf_declare(emitter, has_wide_offsets(access) ? "i64" : "i32", "v", WF_BY_LANE);
    const char *wanted = wf_index_is(access->guard, 1) ? NULL : wf_declare(emitter, "i32", "v", WF_BY_LANE);
    wf_open_scope(routine,
                  wf_loops(emitter, WF_BY_LANE)); /* one loop, in which the two share their divisions */
    wf_line(routine, "%s = %s;", offset, wf_code(emitter, access->index));
    if (wanted) wf_line(routine, "%s = %s;", wanted, wf_cpu_spell_condition(emitter, access->guard));
    wf_close(routine);
    return keep(emitter, wf_memory_type(instruction->dtype), spell_gather(emitter, load, offset, wanted),
                WF_BY_LANE);
}

/* Gives the entry of an array of the load's elements. */
static const char *print_elements(wf_emitter *emitter, wf_value load) {
    wf_routine *routine = emitter->routine;
    wf_dtype dtype = instruction_of(emitter, load)->dtype;
    wf_run run;
    stretch lanes;
    if (is_scattered(emitter, load)) return print_scattered(emitter, load);
    if (!loads_stretch(emitter, load, &run, &lanes))
        return keep(emitter, wf_memory_type(dtype), wf_spell_load(emitter, load), WF_BY_LANE);
    return wf_phrase(routine, "%s[lane]", print_stretch(emitter, load, NULL, &run, lanes));
}

/* Likewise, of a half type into f32. */
static void print_widened_stretch(wf_emitter *emitter, wf_value load, const char *to, const wf_run *run,
                                  stretch lanes) {
    const char *type = wf_dtype_name(instruction_of(emitter, load)->dtype);
    if (run->stride == 2)
        wf_line(emitter->routine, "widen_alternate_%s(%s, %s, &%s, %s, %s, %s);", type, to,
                emitter->lane_count, wf_spell_element(emitter, load, run->base), lanes.first, lanes.end,
                wf_code(emitter, lanes.wanted));
    else
        wf_line(emitter->routine, "widen_registers_%s(%s, %s, %s);", type, to,
                print_stretch(emitter, load, NULL, run, lanes), emitter->lane_count);
}

bool wf_cpu_load_into(wf_emitter *emitter, wf_value value, wf_dtype dtype, const char *to) {
    const wf_instruction *load = instruction_of(emitter, value);
    wf_run run;
    stretch lanes;
    if (load->kind != WF_IR_LOAD || (load->dtype != dtype && wf_compute_dtype(load->dtype) != dtype) ||
        load->index->is.has_value || load->guard->is.has_value)
        return false;
    wf_bind_indices(emitter, value, NULL);
    if (!loads_stretch(emitter, value, &run, &lanes)) {
        /* Even with no guard, whole registers beat a loop with a tail. */
        if (!in_memory(emitter, value) || !is_straight(emitter, emitter->values[value].index, &run))
            return false;
    }
    if (load->dtype != dtype && run.stride == 1) {
        wf_line(emitter->routine, "widen_stretch_%s(%s, %s, &%s, %s, %s, %s);", wf_dtype_name(load->dtype),
                to, emitter->lane_count, wf_spell_element(emitter, value, run.base), lanes.first, lanes.end,
                wf_code(emitter, lanes.wanted));
        return true;
    }
    if (load->dtype == dtype)
        print_stretch(emitter, value, to, &run, lanes);
    else
        print_widened_stretch(emitter, value, to, &run, lanes);
    return true;
}

/* A compiler converts bf16 well only in whole registers of it. A batch is better unless the loops round it
 * have scalar tails too. */
static bool is_converted_in_batches(const wf_emitter *emitter, wf_dtype dtype) {
    int32_t width = WF_LINE_BYTES / 2, lanes = emitter->lanes;
    bool awkward = lanes < width || (lanes < 4 * width && lanes % width && lanes % FEWEST_LANES == 0);
    return dtype == WF_F16 || (dtype == WF_BF16 && awkward);
}

/* The processor's conversion quietens a NaN, so it is not for a value that is copied bit for bit. */
static bool widens(const wf_emitter *emitter, wf_value load) {
    return is_converted_in_batches(emitter, instruction_of(emitter, load)->dtype) &&
           !emitter->values[load].bits_used;
}

static bool is_read_in_place(const wf_emitter *emitter, wf_value load) {
    wf_dtype dtype = instruction_of(emitter, load)->dtype;
    return !emitter->values[load].used_by_lane && !wf_is_half(dtype) && dtype != WF_BOOL &&
           is_contiguous(emitter, load, &(wf_run){0});
}

/* A map gathers from nothing that it writes, so what it only copies can wait for the loop that stores it. */
static bool gathers_as_it_stores(const wf_emitter *emitter, wf_value load) {
    const wf_emitted *access = &emitter->values[load];
    return emitter->part->kind == WF_PART_MAP && access->index->is.has_value && is_scattered(emitter, load) &&
           access->bits_used && access->users == 1;
}

static void supply_array(wf_emitter *emitter, wf_value value, const char *entry) {
    wf_supply(emitter, value, entry, WF_BY_LANE);
    emitter->values[value].entry = entry;
}

static void print_load(wf_emitter *emitter, wf_value load) {
    wf_routine *routine = emitter->routine;
    wf_run run;
    stretch lanes;
    if (is_read_in_place(emitter, load)) {
        const char *name = wf_fresh_name(routine, "v");
        wf_line(routine, "const %s *%s = %s;", wf_memory_type(instruction_of(emitter, load)->dtype), name,
                in_memory(emitter, load));
        supply_array(emitter, load, wf_phrase(routine, "%s[lane]", name));
        return;
    }
    if (wf_is_half(instruction_of(emitter, load)->dtype) && !emitter->values[load].bits_used &&
        loads_stretch(emitter, load, &run, &lanes)) {
        const char *wide = declare_lines(emitter, WF_F32);
        print_widened_stretch(emitter, load, wide, &run, lanes);
        supply_array(emitter, load, wf_phrase(routine, "%s[lane]", wide));
        return;
    }
    if (gathers_as_it_stores(emitter, load)) {
        const wf_emitted *access = &emitter->values[load];
        wf_supply_element(emitter, load,
                          spell_gather(emitter, load, wf_code(emitter, access->index),
                                       wf_cpu_spell_condition(emitter, access->guard)),
                          WF_BY_LANE);
        return;
    }
    if (!widens(emitter, load)) {
        wf_supply_element(emitter, load, print_elements(emitter, load), WF_BY_LANE);
        return;
    }
    const char *elements = in_memory(emitter, load);
    if (!elements) elements = start_of(emitter, print_elements(emitter, load));
    const char *entry = wf_declare(emitter, "f32", "v", WF_BY_LANE);
    wf_line(emitter->routine, "each_widen_%s(%s, %s, %s);",
            wf_dtype_name(instruction_of(emitter, load)->dtype), start_of(emitter, entry), elements,
            emitter->lane_count);
    supply_array(emitter, load, entry);
}

/* Whether it is a cast to f32 of a load that a batch has widened, and so can share that one's array. */
static bool is_widened_already(const wf_emitter *emitter, wf_value value) {
    const wf_instruction *cast = instruction_of(emitter, value);
    if (cast->kind != WF_IR_COMPUTE || cast->op != WF_OP_CAST || cast->dtype != WF_F32) return false;
    const wf_emitted *load = &emitter->values[cast->operands[0]];
    return instruction_of(emitter, cast->operands[0])->kind == WF_IR_LOAD &&
           widens(emitter, cast->operands[0]) && (load->state == WF_PLANNED || load->entry);
}

/* Whether it stores, side by side, the bf16 results of a math function, whose array is yet to be rounded. */
static bool rounds_results(const wf_emitter *emitter, wf_value store) {
    wf_value stored = instruction_of(emitter, store)->operands[0];
    return instruction_of(emitter, store)->dtype == WF_BF16 &&
           wf_cpu_calls_library(instruction_of(emitter, stored)) && emitter->values[stored].varies &&
           emitter->lanes >= WF_LINE_BYTES && is_contiguous(emitter, store, &(wf_run){0});
}

static void print_store(wf_emitter *emitter, wf_value store) {
    if (rounds_results(emitter, store)) {
        wf_line(emitter->routine, "each_round_bf16(%s, %s, %s);", in_memory(emitter, store),
                array_of(emitter, instruction_of(emitter, store)->operands[0], WF_BY_LANE, true),
                emitter->lane_count);
        return;
    }
    const char *values = array_of(emitter, instruction_of(emitter, store)->operands[0], WF_BY_LANE,
                                  instruction_of(emitter, store)->dtype == WF_F16);
    const char *memory = in_memory(emitter, store),
               *type = wf_dtype_name(instruction_of(emitter, store)->dtype);
    const char *entry = memory ? NULL : wf_declare(emitter, type, "v", WF_BY_LANE);
    wf_line(emitter->routine, "each_narrow_%s(%s, %s, %s);", type, memory ? memory : start_of(emitter, entry),
            values, emitter->lane_count);
    if (entry)
        wf_line(emitter->routine, "%s%s%s = %s;", wf_loops(emitter, WF_BY_LANE),
                wf_if(emitter, emitter->values[store].guard),
                wf_spell_element(emitter, store, emitter->values[store].index), entry);
}

bool wf_cpu_is_batch(const wf_emitter *emitter, wf_value value) {
    const wf_instruction *instruction = instruction_of(emitter, value);
    if (wf_cpu_calls_library(instruction) || draws_from_one_stream(emitter, value)) return true;
    if (!emitter->values[value].varies || emitter->lanes < FEWEST_LANES) return false;
    if (!wf_touches_memory(instruction))
        return instruction->kind == WF_IR_CHECK || is_widened_already(emitter, value);
    if (instruction->kind == WF_IR_LOAD)
        return is_read_in_place(emitter, value) || widens(emitter, value) || is_scattered(emitter, value) ||
               loads_stretch(emitter, value, &(wf_run){0}, &(stretch){0});
    if (rounds_results(emitter, value)) return true;
    const wf_instruction *stored = instruction_of(emitter, instruction->operands[0]);
    return is_converted_in_batches(emitter, instruction->dtype) &&
           emitter->values[instruction->operands[0]].varies && stored->kind != WF_IR_LOAD &&
           !wf_is_bitcast(stored);
}

void wf_cpu_print_batch(wf_emitter *emitter, wf_value value) {
    switch (instruction_of(emitter, value)->kind) {
    case WF_IR_LOAD: print_load(emitter, value); break;
    case WF_IR_STORE: print_store(emitter, value); break;
    case WF_IR_CHECK: print_check(emitter, value); break;
    default:
        if (is_widened_already(emitter, value))
            supply_array(emitter, value, emitter->names[instruction_of(emitter, value)->operands[0]]);
        else
            (draws_from_one_stream(emitter, value) ? print_draw : print_library_call)(emitter, value);
    }
}
