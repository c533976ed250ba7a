#include "kernels/memory.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/footprint.h"

/* The bytes in each access, if all of a run's lanes can be moved in aligned ones; else 0. */
static int32_t access_bytes(const wf_emitter *emitter, const wf_instruction *instruction, const wf_run *run) {
    int64_t size = wf_dtype_size(instruction->dtype), elements = wf_gcd(emitter->lanes, run->base->constant);
    for (int64_t i = 0; i < run->base->count; i++)
        elements = wf_gcd(elements, run->base->terms[i].coefficient);
    int64_t bytes =
        wf_gcd(elements * size, emitter->routine->codegen->buffers->items[instruction->buffer].alignment);
    return run->stride == 1 && bytes >= 4 && bytes > size ? (int32_t)wf_least(bytes, WF_VECTOR_BYTES) : 0;
}

/* How an access is made: all lanes together where the run is whole, and lane by lane elsewhere. */
typedef struct method {
    bool together, by_lane;
    int32_t bytes;
    wf_run run;
} method;

static method choose_method(const wf_emitter *emitter, wf_value value) {
    const wf_emitted *access = &emitter->values[value];
    method method = {.by_lane = true};
    if (!(access->varies & WF_BY_LANE)) return method;
    if (!wf_find_run(emitter->routine->pool, access->index, access->guard, emitter->lane, &method.run))
        return method;
    method.bytes = access_bytes(emitter, &emitter->part->code.items[value], &method.run);
    /* Even narrow accesses gain from a run, if it saves a division in each lane. */
    method.together = method.bytes || !wf_index_is(method.run.straight, 1);
    method.by_lane =
        !method.together || (method.run.whole != access->guard && !wf_index_is(method.run.whole, 1));
    return method;
}

const char *wf_spell_element(wf_emitter *emitter, wf_value value, wf_index index) {
    const wf_instruction *instruction = &emitter->part->code.items[value];
    const char *pointer = wf_pointer(emitter->routine, instruction->buffer, instruction->kind == WF_IR_STORE);
    return wf_phrase(emitter->routine, "%s[%s]", pointer, wf_code(emitter, index));
}

static const char *element_in_run(wf_emitter *emitter, wf_value value, const wf_run *run) {
    return wf_spell_element(
        emitter, value, wf_index_scale_add(emitter->routine->pool, emitter->lane, run->stride, run->base));
}

const char *wf_spell_load(wf_emitter *emitter, wf_value load) {
    const wf_emitted *access = &emitter->values[load];
    if (wf_index_is(access->guard, 0)) return "0";
    const char *element = wf_spell_element(emitter, load, access->index);
    if (wf_index_is(access->guard, 1)) return element;
    return wf_phrase(emitter->routine, "%s ? %s : 0", wf_code(emitter, access->guard), element);
}

/* Loads a field of interleaved records by loading the records, which the compiler does once for all fields.
 * NULL unless they are aligned, and lie wholly in a packed buffer. */
static const char *print_interleaved_loads(wf_emitter *emitter, wf_value load, const method *method) {
    wf_routine *routine = emitter->routine;
    wf_indices *pool = routine->pool;
    const wf_instruction *instruction = &emitter->part->code.items[load];
    const wf_buffer *buffer = &routine->codegen->buffers->items[instruction->buffer];
    const wf_emitted *access = &emitter->values[load];
    int64_t stride = method->run.stride, span = stride * emitter->lanes;
    if (stride < 2 || stride > WF_MAX_INTERLEAVED || method->run.whole != access->guard ||
        (buffer->count - wf_origin_of(emitter->part, instruction->buffer)) % span || !wf_is_packed(buffer))
        return NULL;
    wf_index field = wf_index_mod(pool, method->run.base, span);
    int64_t size = wf_dtype_size(instruction->dtype), bytes = wf_gcd(span * size, buffer->alignment);
    if (field->is.high >= stride || field->is.marks & ~WF_BY_STEP || bytes < 4 || bytes == size) return NULL;
    for (int64_t i = 0; i < field->count; i++)
        if (field->terms[i].atom != emitter->step->terms[0].atom) return NULL;

    wf_index first = wf_index_scale_add(pool, field, -1, method->run.base);
    uint64_t varies = (first->is.marks | access->guard->is.marks) & WF_BY_STEP;
    const char *records = wf_declare(
        emitter, wf_phrase(routine, "pack<%s, %" PRId64 ">", wf_memory_type(instruction->dtype), span), "v",
        varies);
    wf_line(routine, "%s%s = {};", wf_loops(emitter, varies), records);
    wf_line(routine, "%s%sload<%" PRId64 ">(%s, &%s);", wf_loops(emitter, varies),
            wf_if(emitter, access->guard), bytes, records, wf_spell_element(emitter, load, first));
    return wf_phrase(routine, "%s[%s]", records,
                     wf_code(emitter, wf_index_scale_add(pool, emitter->lane, stride, field)));
}

void wf_finish_loads(wf_emitter *emitter) {
    wf_routine *routine = emitter->routine;
    wf_ragged_loads *ragged = &emitter->ragged;
    if (!ragged->together.count) return;
    wf_open(routine, "%sif (%s)", ragged->steps, wf_code(emitter, ragged->whole));
    WF_EACH (line, ragged->together) wf_line(routine, "%s", *line);
    wf_else(routine);
    WF_EACH (line, ragged->by_lane) wf_line(routine, "%s", *line);
    wf_close(routine);
    ragged->together.count = ragged->by_lane.count = 0;
}

/* Under one branch, a stencil's loads go out together, and those of one element become one. */
static void add_ragged_load(wf_emitter *emitter, wf_index whole, const char *steps, const char *together,
                            const char *by_lane) {
    wf_ragged_loads *ragged = &emitter->ragged;
    if (ragged->together.count && (ragged->whole != whole || *ragged->steps != *steps))
        wf_finish_loads(emitter);
    ragged->whole = whole;
    ragged->steps = steps;
    (void)WF_PUSH(emitter->routine->pool->arena, ragged->together, together);
    (void)WF_PUSH(emitter->routine->pool->arena, ragged->by_lane, by_lane);
}

static bool is_function_of_step(const wf_emitter *emitter, const wf_atom *atom) {
    while (atom->of && !atom->other && atom->of->count == 1) atom = atom->of->terms[0].atom;
    return emitter->step->count && atom == emitter->step->terms[0].atom;
}

/* Loads a byte by loading its word, which the compiler does once for all the bytes that are wanted of it.
 * NULL unless its place in the word is a constant at each step, and the word lies wholly in a packed buffer.
 */
static const char *print_word_loads(wf_emitter *emitter, wf_value load) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *instruction = &emitter->part->code.items[load];
    const wf_buffer *buffer = &routine->codegen->buffers->items[instruction->buffer];
    const wf_emitted *access = &emitter->values[load];
    int64_t bytes = wf_gcd(wf_gcd(4, buffer->alignment), buffer->count);
    for (const wf_term *term = access->index->terms; term < access->index->terms + access->index->count;
         term++)
        if (!is_function_of_step(emitter, term->atom)) bytes = wf_gcd(bytes, term->coefficient);
    if (wf_dtype_size(instruction->dtype) > 1 || bytes == 1 || !wf_is_packed(buffer) ||
        access->guard->is.marks & WF_BY_STEP || access->guard->is.has_value)
        return NULL;

    wf_index place = wf_index_mod(routine->pool, access->index, bytes);
    const char *type = bytes == 2 ? "u16" : "u32", *word = wf_declare(emitter, type, "v", access->varies);
    const char *address = wf_spell_element(emitter, load,
                                           wf_index_scale_add(routine->pool, place, -1, access->index)),
               *loops = wf_loops(emitter, access->varies);
    wf_index whole = wf_index_constant(routine->pool, 1);
    for (int32_t lane = 0; lane < emitter->lanes; lane++)
        whole = wf_index_and(routine->pool, whole,
                             wf_index_substitute(routine->pool, access->guard, emitter->lane,
                                                 wf_index_constant(routine->pool, lane)));
    add_ragged_load(emitter, whole, "",
                    wf_phrase(routine, "%s%s = *(const %s *)&%s;", loops, word, type, address),
                    wf_phrase(routine, "%s%s = %s ? *(const %s *)&%s : 0;", loops, word,
                              wf_code(emitter, access->guard), type, address));
    return wf_phrase(routine, "(%s)(%s >> 8 * (%s))", wf_memory_type(instruction->dtype), word,
                     wf_code(emitter, place));
}

const char *wf_print_loads(wf_emitter *emitter, wf_value load) {
    wf_routine *routine = emitter->routine;
    const wf_emitted *access = &emitter->values[load];
    const char *type = wf_memory_type(emitter->part->code.items[load].dtype);
    const char *steps = wf_loops(emitter, access->varies & WF_BY_STEP),
               *lanes = wf_loops(emitter, WF_BY_LANE);
    method method = choose_method(emitter, load);
    const char *field = print_interleaved_loads(emitter, load, &method);
    if (!field && !method.together) field = print_word_loads(emitter, load);
    if (field) return field;
    if (!method.bytes) {
        const char *element = wf_declare(emitter, type, "v", access->varies),
                   *each = wf_phrase(routine, "%s = %s;", element, wf_spell_load(emitter, load));
        if (method.together)
            add_ragged_load(
                emitter, method.run.whole, steps,
                wf_phrase(routine, "%s%s = %s;", lanes, element, element_in_run(emitter, load, &method.run)),
                wf_phrase(routine, "%s%s", lanes, each));
        else
            wf_line(routine, "%s%s", wf_loops(emitter, access->varies), each);
        return element;
    }

    const char *name = wf_fresh_name(routine, "v"), *pack = name;
    if (*steps) {
        pack = wf_phrase(routine, "%s[step]", name);
        name = wf_phrase(routine, "%s[%d]", name, emitter->steps);
    }
    wf_line(routine, "pack<%s, %d> %s = {};", type, emitter->lanes, name);
    const char *wide = wf_phrase(routine, "load<%d>(%s, &%s);", method.bytes, pack,
                                 wf_spell_element(emitter, load, method.run.base));
    if (method.by_lane)
        add_ragged_load(emitter, method.run.whole, steps, wide,
                        wf_phrase(routine, "%s%s.set(lane, %s);", lanes, pack, wf_spell_load(emitter, load)));
    else
        wf_line(routine, "%s%s%s", steps, wf_if(emitter, method.run.whole), wide);
    return wf_phrase(routine, "%s[lane]", pack);
}

void wf_print_prefetch(wf_emitter *emitter, wf_value load) {
    wf_indices *pool = emitter->routine->pool;
    const wf_emitted *access = &emitter->values[load];
    wf_index zero = wf_index_constant(pool, 0);
    wf_line(emitter->routine, "%s%sfetch_to_l2(&%s);", wf_loops(emitter, access->varies & WF_BY_STEP),
            wf_if(emitter, wf_index_substitute(pool, access->guard, emitter->lane, zero)),
            wf_spell_element(emitter, load, wf_index_substitute(pool, access->index, emitter->lane, zero)));
}

static const char *spell_store(wf_emitter *emitter, wf_value store) {
    const wf_emitted *access = &emitter->values[store];
    return wf_phrase(emitter->routine, "%s%s = %s;", wf_if(emitter, access->guard),
                     wf_spell_element(emitter, store, access->index),
                     wf_element_of(emitter, emitter->part->code.items[store].operands[0]));
}

void wf_print_store(wf_emitter *emitter, wf_value store) {
    wf_line(emitter->routine, "%s", spell_store(emitter, store));
}

void wf_print_stores(wf_emitter *emitter, wf_value store) {
    wf_routine *routine = emitter->routine;
    const wf_instruction *instruction = &emitter->part->code.items[store];
    uint64_t varies = emitter->values[store].varies;
    method method = choose_method(emitter, store);
    if (!method.together) {
        wf_line(routine, "%s%s", wf_loops(emitter, varies), spell_store(emitter, store));
        return;
    }
    const char *lanes = wf_loops(emitter, WF_BY_LANE),
               *element = wf_element_of(emitter, instruction->operands[0]);
    wf_open_scope(routine, wf_phrase(routine, "%s%s", wf_loops(emitter, varies & WF_BY_STEP),
                                     wf_if(emitter, method.run.whole)));
    if (method.bytes) {
        wf_line(routine, "pack<%s, %d> packed = {};", wf_memory_type(instruction->dtype), emitter->lanes);
        wf_line(routine, "%spacked.set(lane, %s);", lanes, element);
        wf_line(routine, "store<%d>(&%s, packed);", method.bytes,
                wf_spell_element(emitter, store, method.run.base));
    } else {
        wf_line(routine, "%s%s = %s;", lanes, element_in_run(emitter, store, &method.run), element);
    }
    if (method.by_lane) {
        wf_else(routine);
        wf_line(routine, "%s%s", lanes, spell_store(emitter, store));
    }
    wf_close(routine);
}
