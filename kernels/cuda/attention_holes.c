#include "kernels/cuda/attention_holes.h"

#include <inttypes.h>
#include <math.h>

#include "base/integer.h"

extern const char wf_source_mma_cuh[], wf_source_attention_tile_cuh[], wf_source_attention_merge_cuh[],
    wf_source_attention_cuh[];

/* Neighbouring blocks should read the same keys. But causal tiles differ in length, and a long one that
 * starts late ends last, so as many problems as stay in the cache go through their tiles together. */
static int64_t problems_together(const wf_attention_printer *printer) {
    enum { CACHED_BYTES = 16 << 20, MOST = 256 };
    const wf_attention_form *form = printer->form;
    if (!printer->routine->part->anchor->as.attention.causal) return 1;
    int64_t bytes = form->keys *
                    (form->depth.parts * form->depth.part + form->width.parts * form->width.part) *
                    wf_dtype_size(printer->dtype),
            together = wf_within(CACHED_BYTES / bytes, 1, wf_least(form->problems, MOST));
    while (form->problems % together) together--;
    return together;
}

wf_index wf_take_tile(wf_attention_printer *printer, wf_index number, int64_t tiles) {
    wf_indices *pool = printer->routine->pool;
    int64_t together = problems_together(printer),
            key_heads = printer->routine->part->operands[WF_KEYS].shape.dims[1];
    wf_index problem = wf_index_scale_add(pool, wf_index_div(pool, number, together * tiles), together,
                                          wf_index_mod(pool, number, together));
    printer->key_head = wf_index_mod(pool, problem, key_heads);
    printer->batch = wf_index_div(pool, problem, key_heads);
    return wf_index_mod(pool, wf_index_div(pool, number, together), tiles);
}

void wf_open_form(const wf_attention_printer *printer) {
    wf_routine *routine = printer->routine;
    const wf_attention_form *form = printer->form;
    wf_require_header(routine, wf_source_mma_cuh);
    wf_require_header(routine, wf_source_attention_tile_cuh);
    wf_require_header(routine, wf_source_attention_merge_cuh);
    wf_require_header(routine, wf_source_attention_cuh);
    const wf_node *anchor = routine->part->anchor;
    wf_dtype real = wf_compute_dtype(printer->dtype);
    double scale = anchor->as.attention.scale * (wf_adds_mask(printer) ? 1 : M_LOG2E);
    wf_open(routine, "struct form");
    wf_line(routine, "typedef %s element;", wf_memory_type(printer->dtype));
    wf_line(routine, "typedef %s real;", wf_dtype_name(real));
    wf_line(routine, "typedef %s mask_element;", wf_adds_mask(printer) ? "real" : "bool");
    wf_line(routine, "static __device__ real scale() { return %s; }",
            wf_spell_literal(routine->pool->arena, real,
                             (wf_element){.real = real == WF_F32 ? (float)scale : scale}));
    wf_open(routine, "enum");
    wf_line(routine,
            "ROWS = %" PRId64 ", GROUP = %" PRId64 ", KEYS = %" PRId64
            ", CAUSAL = %d, ADDS_MASK = %d, BF16 = %d,",
            form->rows, form->group, form->keys, anchor->as.attention.causal, wf_adds_mask(printer),
            printer->dtype == WF_BF16);
}

static const char *index_name(int operand) {
    return operand == WF_KEYS || operand == WF_VALUES ? "key" : "row";
}

wf_hole wf_bind_hole(const wf_attention_printer *printer, int operand, int32_t lanes) {
    wf_indices *pool = printer->routine->pool;
    const wf_attention_form *form = printer->form;
    const wf_part *part = printer->routine->part;
    wf_hole hole = {wf_emitter_new(printer->routine, lanes, 1), {printer->batch, printer->key_head}};
    if (operand == WF_KEYS || operand == WF_VALUES) {
        hole.at[2] = wf_index_variable(pool, "key", form->keys, 0);
    } else {
        int64_t rows = wf_round_up(form->rows, operand < 0 ? wf_attention_block_rows(form) : 1);
        wf_index row = wf_index_variable(pool, "row", rows, 0);
        hole.at[1] =
            wf_index_scale_add(pool, printer->key_head, form->group, wf_index_mod(pool, row, form->group));
        hole.at[2] = wf_index_div(pool, row, form->group);
    }
    bool in_width = operand < 0 || operand == WF_VALUES;
    int64_t columns = in_width             ? form->width.part
                      : operand == WF_MASK ? wf_round_up(form->keys, wf_attention_tile_keys(form))
                                           : form->depth.parts * form->depth.part;
    hole.at[3] = wf_index_scale_add(pool, wf_index_variable(pool, "piece", columns / lanes, 0), lanes,
                                    hole.emitter->lane);
    if (in_width) hole.at[3] = wf_index_add(pool, printer->first_column, hole.at[3]);
    for (int axis = 0; axis < 4; axis++)
        wf_bind(hole.emitter, (operand < 0 ? &part->result : &part->operands[operand])->at[axis],
                hole.at[axis]);
    return hole;
}

void wf_close_hole(wf_routine *routine) {
    routine->indent--;
    wf_line(routine, "};");
}

/* The address of the first lane of a plain load. */
static const char *spell_address(const wf_attention_printer *printer, int operand, const wf_instruction *load,
                                 wf_hole hole) {
    wf_routine *routine = printer->routine;
    hole.at[3] = wf_index_scale_add(routine->pool, hole.emitter->lane, -1, hole.at[3]);
    wf_index index = load->index;
    for (int axis = 0; axis < 4; axis++)
        index = wf_index_substitute(routine->pool, index, routine->part->operands[operand].at[axis],
                                    hole.at[axis]);
    return wf_phrase(routine, "&%s[%s]", wf_pointer(routine, load->buffer, false),
                     wf_printer_code(printer, index));
}

void wf_print_operand(const wf_attention_printer *printer, int operand, const char *name, int32_t lanes) {
    wf_routine *routine = printer->routine;
    const wf_space *space = &routine->part->operands[operand];
    wf_hole hole = wf_bind_hole(printer, operand, lanes);
    wf_open(routine, "const auto %s = [&](int %s, int piece)", name, index_name(operand));
    const wf_instruction *load = wf_plain_load(printer, operand);
    wf_index inside = wf_index_below(routine->pool, hole.at[3], space->shape.dims[3]);
    if (load && wf_index_is(inside, 1)) {
        /* The compiler is slow to see through lanes that are unpacked and packed again. */
        wf_line(routine, "return piece_at<%d>(%s);", lanes, spell_address(printer, operand, load, hole));
    } else {
        wf_emit(hole.emitter, &space->value, 1);
        wf_line(routine, "pack<form::element, %d> packed = {};", lanes);
        wf_line(routine, "EACH(lane, %d) %spacked.set(lane, %s);", lanes, wf_if(hole.emitter, inside),
                wf_element_of(hole.emitter, space->value));
        wf_line(routine, "return packed;");
    }
    wf_close_hole(routine);
}

const wf_instruction *wf_plain_load(const wf_attention_printer *printer, int operand) {
    const wf_routine *routine = printer->routine;
    const wf_space *space = &routine->part->operands[operand];
    const wf_instruction *load = &routine->part->code.items[space->value];
    int64_t lanes = WF_VECTOR_BYTES / wf_dtype_size(printer->dtype);
    if (load->kind != WF_IR_LOAD || !wf_index_is(load->guard, 1) || load->index->is.has_value) return NULL;
    wf_index rest = wf_index_scale_add(routine->pool, space->at[3], -1, load->index);
    bool plain = !(rest->is.marks & space->at[3]->is.marks) && space->shape.dims[3] % lanes == 0 &&
                 wf_index_is(wf_index_mod(routine->pool, rest, lanes), 0) &&
                 routine->codegen->buffers->items[load->buffer].alignment >= WF_VECTOR_BYTES;
    return plain ? load : NULL;
}

const char *wf_print_address(const wf_attention_printer *printer, int operand, const char *name) {
    wf_routine *routine = printer->routine;
    const wf_instruction *load = wf_plain_load(printer, operand);
    if (!load) return "absent{}";
    wf_hole hole = wf_bind_hole(printer, operand, WF_VECTOR_BYTES / wf_dtype_size(printer->dtype));
    wf_line(routine, "const auto %s = [&](int %s, int piece) { return %s; };", name, index_name(operand),
            spell_address(printer, operand, load, hole));
    return name;
}

const char *wf_print_numbers(const wf_attention_printer *printer, int operand, const char *name,
                             int32_t lanes) {
    wf_routine *routine = printer->routine;
    wf_value value = routine->part->operands[operand].value;
    const wf_instruction *mask = &routine->part->code.items[value];
    if (mask->kind == WF_IR_LITERAL && mask->dtype == WF_BOOL && mask->literal.natural) return "absent{}";
    wf_hole hole = wf_bind_hole(printer, operand, lanes);
    wf_open(routine, "const auto %s = [&](int row, int piece)", name);
    wf_emit(hole.emitter, &value, 1);
    wf_line(routine, "several<form::%s, %d> run;", operand == WF_MASK ? "mask_element" : "real", lanes);
    wf_line(routine, "EACH(lane, %d) run.at[lane] = %s;", lanes, hole.emitter->names[value]);
    wf_line(routine, "return run;");
    wf_close_hole(routine);
    return name;
}

void wf_print_finish(const wf_attention_printer *printer, wf_hole hole) {
    wf_routine *routine = printer->routine;
    const wf_part *part = routine->part;
    wf_open(routine, "const auto finish = [&](int row, int piece, const form::real *results)");
    const char *result = hole.emitter->lanes > 1 ? "results[lane]" : "results[0]";
    wf_arena *arena = routine->pool->arena;
    if (part->anchor->dtype == WF_F16)
        wf_supply_element(hole.emitter, part->result.value, wf_spell_narrow(arena, WF_F16, result),
                          WF_BY_LANE);
    else
        wf_supply(hole.emitter, part->result.value, wf_spell_round(arena, part->anchor->dtype, result),
                  WF_BY_LANE);
    wf_emit_stores(hole.emitter, part->stores.items, part->stores.count,
                   wf_index_and(routine->pool,
                                wf_index_below(routine->pool, hole.at[2], part->result.shape.dims[2]),
                                wf_index_below(routine->pool, hole.at[3], part->result.shape.dims[3])));
    wf_close_hole(routine);
}
