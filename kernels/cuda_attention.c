/* Prints an attention for a GPU: its form, the holes that kernels/device/attention.cuh asks for, and the
 * calls that run it. A unit is some rows of one problem, and one part of the width. */
#include <inttypes.h>
#include <math.h>

#include "base/integer.h"
#include "fusion/attention.h"
#include "kernels/layout.h"
#include "kernels/schedule.h"

extern const char wf_source_mma_cuh[], wf_source_attention_tile_cuh[], wf_source_attention_cuh[];

/* Kernels count rows, keys and columns in ints, with room to spare. */
enum { LONGEST_AXIS = 1 << 29 };

typedef struct printer {
    wf_routine *routine;
    const wf_attention_form *form;
    wf_dtype dtype;
    wf_index unit, share, batch, key_head, first_row, first_column;
} printer;

static int32_t threads_of(const wf_attention_form *form) { return form->slices * form->lines * form->splits; }

static int64_t live_rows(const wf_attention_form *form) {
    return wf_least(form->rows, wf_attention_block_rows(form));
}

/* The numbers in the partial results of so many rows. */
static int64_t record_count(const wf_attention_form *form, int64_t rows) {
    return rows * (form->width.part + 4);
}

static bool merges(const wf_attention_form *form) { return form->splits > 1 || form->shares > 1; }

/* As few as keep the merge to one round. */
static int32_t merge_lanes(const printer *printer) {
    int64_t each = wf_div_up(live_rows(printer->form) * printer->form->width.part, threads_of(printer->form));
    return (int32_t)wf_least(wf_power_above(each), printer->dtype == WF_F64 ? 2 : 4);
}

/* Elements between staged keys, or values. The padding spreads a warp's loads over all the banks. */
static int32_t pitch_of(const wf_attention_form *form, int operand) {
    if (operand == WF_VALUES) return form->width.part + (form->tensor_cores ? 8 : 0);
    int32_t across = form->slices * form->depth.lanes;
    return form->depth.part + (form->tensor_cores && form->depth.part / across % 2 == 0 ? across : 0);
}

static int64_t extent_of(const printer *printer, int operand, int axis) {
    return printer->routine->part->operands[operand].shape.dims[axis];
}

static bool adds_mask(const printer *printer) {
    return printer->routine->part->anchor->operands[WF_MASK]->dtype != WF_BOOL;
}

static void print_form(const printer *printer) {
    wf_routine *routine = printer->routine;
    const wf_attention_form *form = printer->form;
    const wf_node *anchor = routine->part->anchor;
    wf_dtype real = wf_compute_dtype(printer->dtype);
    double scale = anchor->as.attention.scale * (adds_mask(printer) ? 1 : M_LOG2E);
    wf_open(routine, "struct form");
    wf_line(routine, "typedef %s element;", wf_memory_type(printer->dtype));
    wf_line(routine, "typedef %s real;", wf_dtype_name(real));
    wf_line(routine, "typedef %s mask_element;", adds_mask(printer) ? "real" : "bool");
    wf_line(routine, "static __device__ real scale() { return %s; }",
            wf_spell_literal(routine->pool->arena, real,
                             (wf_element){.real = real == WF_F32 ? (float)scale : scale}));
    wf_open(routine, "enum");
    wf_line(routine,
            "ROWS = %" PRId64 ", GROUP = %" PRId64 ", KEYS = %" PRId64 ", CAUSAL = %d, ADDS_MASK = %d,",
            form->rows, form->group, form->keys, anchor->as.attention.causal, adds_mask(printer));
    wf_line(routine, "DEPTH = %" PRId64 ", DEPTH_PARTS = %" PRId64 ", DEPTH_PART = %d, DEPTH_LANES = %d,",
            extent_of(printer, WF_KEYS, 3), form->depth.parts, form->depth.part, form->depth.lanes);
    wf_line(routine, "WIDTH = %" PRId64 ", WIDTH_PART = %d, WIDTH_LANES = %d, MERGE_LANES = %d,",
            extent_of(printer, WF_VALUES, 3), form->width.part, form->width.lanes, merge_lanes(printer));
    wf_line(routine, "TENSOR_CORES = %d, BF16 = %d, STAGED = %d, KEY_PITCH = %d, VALUE_PITCH = %d,",
            form->tensor_cores, printer->dtype == WF_BF16, form->staged, pitch_of(form, WF_KEYS),
            pitch_of(form, WF_VALUES));
    wf_line(routine, "THREADS = %d, SLICES = %d, LINES = %d, SPLITS = %d, SHARES = %d,", threads_of(form),
            form->slices, form->lines, form->splits, form->shares);
    wf_line(routine, "OWN_ROWS = %d, TURN_KEYS = %d, TURNS = %d,", form->own_rows, form->turn_keys,
            form->turns);
    for (int i = 0; i < 2; i++) {
        routine->indent--;
        wf_line(routine, "};");
    }
}

/* `shares` is how many blocks each unit has. */
static printer start_printer(wf_codegen *codegen, const wf_part *part, const wf_attention_form *form,
                             const char *name, int32_t shares) {
    wf_indices *pool = codegen->pool;
    wf_grid grid = {wf_attention_units(form) * shares, threads_of(form), form->clustered ? shares : 1};
    printer printer = {wf_routine_start(codegen, part, name, grid), form, .dtype = part->anchor->dtype};
    printer.share = wf_index_mod(pool, printer.routine->block, shares);
    printer.unit = wf_index_div(pool, printer.routine->block, shares);
    printer.first_column =
        wf_index_affine(pool, wf_index_mod(pool, printer.unit, form->width.parts), form->width.part, 0);

    /* Neighbouring blocks read the same keys. Later rows come first, since they may see more of them. */
    int64_t rows = wf_attention_block_rows(form), blocks = wf_div_up(form->rows, rows),
            key_heads = extent_of(&printer, WF_KEYS, 1);
    wf_index rest = wf_index_div(pool, printer.unit, form->width.parts),
             problem = wf_index_div(pool, rest, blocks);
    printer.first_row = wf_index_affine(pool, wf_index_mod(pool, rest, blocks), -rows, (blocks - 1) * rows);
    printer.key_head = wf_index_mod(pool, problem, key_heads);
    printer.batch = wf_index_div(pool, problem, key_heads);

    wf_require_header(printer.routine, wf_source_mma_cuh);
    wf_require_header(printer.routine, wf_source_attention_tile_cuh);
    wf_require_header(printer.routine, wf_source_attention_cuh);
    print_form(&printer);
    return printer;
}

static const char *code_of(const printer *printer, wf_index index) {
    return wf_spell_index(printer->routine->pool->arena, index, NULL);
}

/* A lambda that takes a row or a key, and a piece of its last axis. */
typedef struct hole {
    wf_emitter *emitter;
    wf_index at[4];
} hole;

/* `operand` is -1 for the result, whose rows may be out of range. */
static hole bind_hole(const printer *printer, int operand, int32_t lanes) {
    wf_indices *pool = printer->routine->pool;
    const wf_attention_form *form = printer->form;
    const wf_part *part = printer->routine->part;
    hole hole = {wf_emitter_new(printer->routine, lanes, 1), {printer->batch, printer->key_head}};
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
    if (in_width) hole.at[3] = wf_index_scale_add(pool, printer->first_column, 1, hole.at[3]);
    for (int axis = 0; axis < 4; axis++)
        wf_bind(hole.emitter, (operand < 0 ? &part->result : &part->operands[operand])->at[axis],
                hole.at[axis]);
    return hole;
}

static void close_hole(wf_routine *routine) {
    routine->indent--;
    wf_line(routine, "};");
}

static void print_operand(const printer *printer, int operand, const char *name, int32_t lanes) {
    wf_routine *routine = printer->routine;
    const wf_space *space = &routine->part->operands[operand];
    hole hole = bind_hole(printer, operand, lanes);
    wf_open(routine, "const auto %s = [&](int %s, int piece)", name, operand == WF_QUERIES ? "row" : "key");
    wf_emit(hole.emitter, &space->value, 1);
    wf_line(routine, "pack<form::element, %d> packed = {};", lanes);
    wf_line(routine, "EACH(lane, %d) %spacked.set(lane, %s);", lanes,
            wf_if(hole.emitter, wf_index_below(routine->pool, hole.at[3], space->shape.dims[3])),
            wf_element_of(hole.emitter, space->value));
    wf_line(routine, "return packed;");
    close_hole(routine);
}

/* The load that an operand is, if it is nothing more and its rows are whole aligned vectors; else NULL. */
static const wf_instruction *plain_load(const printer *printer, int operand) {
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

/* Gives the hole's name, or that of an absent one. */
static const char *print_address(const printer *printer, int operand, const char *name) {
    wf_routine *routine = printer->routine;
    const wf_instruction *load = plain_load(printer, operand);
    if (!load) return "absent{}";
    hole hole = bind_hole(printer, operand, WF_VECTOR_BYTES / wf_dtype_size(printer->dtype));
    hole.at[3] = wf_index_scale_add(routine->pool, hole.emitter->lane, -1, hole.at[3]);
    wf_index index = load->index;
    for (int axis = 0; axis < 4; axis++)
        index = wf_index_substitute(routine->pool, index, routine->part->operands[operand].at[axis],
                                    hole.at[axis]);
    wf_line(routine, "const auto %s = [&](int key, int piece) { return &%s[%s]; };", name,
            wf_pointer(routine, load->buffer, false), code_of(printer, index));
    return name;
}

/* Likewise. */
static const char *print_mask(const printer *printer, const char *name, int32_t lanes) {
    wf_routine *routine = printer->routine;
    wf_value value = routine->part->operands[WF_MASK].value;
    const wf_instruction *mask = &routine->part->code.items[value];
    if (mask->kind == WF_IR_LITERAL && mask->dtype == WF_BOOL && mask->literal.natural) return "absent{}";
    hole hole = bind_hole(printer, WF_MASK, lanes);
    wf_open(routine, "const auto %s = [&](int row, int piece)", name);
    wf_emit(hole.emitter, &value, 1);
    wf_line(routine, "several<form::mask_element, %d> run;", lanes);
    wf_line(routine, "EACH(lane, %d) run.at[lane] = %s;", lanes, hole.emitter->names[value]);
    wf_line(routine, "return run;");
    close_hole(routine);
    return name;
}

static void print_epilogue(const printer *printer) {
    wf_routine *routine = printer->routine;
    const wf_part *part = routine->part;
    const wf_attention_form *form = printer->form;
    int32_t lanes = merges(form) ? merge_lanes(printer) : form->width.lanes * (form->tensor_cores ? 2 : 1);
    hole hole = bind_hole(printer, -1, lanes);
    wf_open(routine, "const auto finish = [&](int row, int piece, const form::real *results)");
    const char *result = lanes > 1 ? "results[lane]" : "results[0]";
    wf_arena *arena = routine->pool->arena;
    if (printer->dtype == WF_F16)
        wf_supply_element(hole.emitter, part->result.value, wf_spell_narrow(arena, WF_F16, result),
                          WF_BY_LANE);
    else
        wf_supply(hole.emitter, part->result.value, wf_spell_round(arena, printer->dtype, result),
                  WF_BY_LANE);
    wf_emit_stores(hole.emitter, part->stores.items, part->stores.count,
                   wf_index_and(routine->pool,
                                wf_index_below(routine->pool, hole.at[2], part->result.shape.dims[2]),
                                wf_index_below(routine->pool, hole.at[3], part->result.shape.dims[3])));
    close_hole(routine);
}

/* A cache has usually left L2 since it was last read, whereas a temporary is fresh. */
static void print_prefetches(const printer *printer, const char *const *addresses) {
    wf_routine *routine = printer->routine;
    if (!routine->codegen->overlapped || printer->form->staged) return;
    for (int operand = WF_KEYS; operand <= WF_VALUES; operand++) {
        const wf_instruction *load = plain_load(printer, operand);
        if (!load || routine->codegen->buffers->items[load->buffer].kind == WF_BUFFER_TEMPORARY) continue;
        const char *axis = operand == WF_KEYS ? "DEPTH" : "WIDTH";
        wf_line(routine, "state.prefetch<form::%s_PART>(%s, %s, form::%s);", axis, addresses[operand],
                operand == WF_KEYS ? "0" : "state.first_column", axis);
    }
}

static void print_sweep(const printer *printer) {
    wf_routine *routine = printer->routine;
    const wf_attention_form *form = printer->form;
    const wf_space *operands = routine->part->operands;
    print_operand(printer, WF_QUERIES, "queries", form->depth.lanes);
    print_operand(printer, WF_KEYS, "keys", form->depth.lanes);
    print_operand(printer, WF_VALUES, "values", form->width.lanes);
    const char *addresses[3];
    addresses[WF_KEYS] = print_address(printer, WF_KEYS, "key_at");
    addresses[WF_VALUES] = print_address(printer, WF_VALUES, "value_at");
    const char *mask = print_mask(printer, "mask", form->turn_keys / (form->tensor_cores ? 4 : 1));
    const char *one_mask = print_mask(printer, "one_mask", 1), *stages = "nullptr";
    if (form->staged) {
        int64_t tile = wf_attention_tile_keys(form), count = form->keys > tile * form->shares ? 2 : 1;
        stages = wf_shared_array(routine, "stages", "form::element", wf_dtype_size(printer->dtype),
                                 count * tile * (pitch_of(form, WF_KEYS) + pitch_of(form, WF_VALUES)));
    }
    wf_line(routine, "attention<form> state = {(int)(%s), (int)(%s), (int)(%s)};",
            code_of(printer, printer->first_row), code_of(printer, printer->share),
            code_of(printer, printer->first_column));
    if (form->clustered) wf_line(routine, "cluster_announce();");

    wf_emitter *emitter = wf_emitter_new(routine, 1, 1);
    wf_value limits[] = {operands[WF_OFFSETS].value, operands[WF_LENGTHS].value};
    wf_bind(emitter, operands[WF_OFFSETS].at[0], printer->batch);
    wf_bind(emitter, operands[WF_LENGTHS].at[0], printer->batch);
    routine->leads =
        printer->form->rows <= 8; /* as in decoding, whose next products want their weights early */
    routine->operations = (double)(printer->form->problems * printer->form->rows * printer->form->keys) *
                          (printer->form->depth.part + printer->form->width.part) *
                          (printer->form->tensor_cores ? 0.25 : 2);
    wf_emit_steady_loads(emitter, limits, 2);
    print_prefetches(printer, addresses);
    wf_wait_for_predecessors(routine);
    wf_emit(emitter, limits, 2);
    wf_line(routine, "state.sweep(%s, %s, %s, queries, keys, values, %s, %s, %s, %s);",
            emitter->names[limits[0]], emitter->names[limits[1]], stages, addresses[WF_KEYS],
            addresses[WF_VALUES], mask, one_mask);
}

static const char *shared_records(const printer *printer, const char *name, int64_t rows) {
    return wf_shared_array(printer->routine, name, "form::real",
                           wf_dtype_size(wf_compute_dtype(printer->dtype)),
                           record_count(printer->form, rows));
}

/* Ends the first routine by leaving each share in memory, and prints a second that merges them. */
static void print_second_pass(const printer *first, const char *records) {
    const wf_attention_form *form = first->form;
    wf_codegen *codegen = first->routine->codegen;
    int64_t count = record_count(form, live_rows(form) * form->shares);
    int32_t shares =
        wf_scratch_buffer(codegen, wf_compute_dtype(first->dtype), wf_attention_units(form) * count);
    wf_line(first->routine, "state.leave_share(%s, &%s[%s]);", records,
            wf_pointer(first->routine, shares, true),
            code_of(first, wf_index_affine(codegen->pool, first->unit, count, 0)));

    printer second = start_printer(codegen, first->routine->part, form, "merge", 1);
    print_epilogue(&second);
    wf_wait_for_predecessors(second.routine);
    wf_line(second.routine, "partial_results<form>::finish_shares<1>(&%s[%s], %s, 0, finish);",
            wf_pointer(second.routine, shares, false),
            code_of(&second, wf_index_affine(codegen->pool, second.unit, count, 0)),
            code_of(&second, second.first_row));
}

void wf_schedule_cuda_attention(wf_codegen *codegen, wf_part *part) {
    wf_attention_form form = wf_attention_form_of(part->anchor, codegen->target);
    int64_t columns = wf_most(part->operands[WF_KEYS].shape.dims[3], part->result.shape.dims[3]);
    if (wf_most(wf_most(form.rows, form.keys), columns) > LONGEST_AXIS)
        wf_arena_throw(
            codegen->pool->arena,
            wf_fail(WF_ERROR_ARGUMENT, "attention: on a GPU an axis may be at most %d long", LONGEST_AXIS));

    printer printer = start_printer(codegen, part, &form, form.staged ? "staged" : "direct", form.shares);
    wf_routine *routine = printer.routine;
    routine->details = wf_phrase(routine, "%d rows by %d keys a tile on %s, keys split %d x %d ways",
                                 wf_attention_block_rows(&form), wf_attention_tile_keys(&form),
                                 form.tensor_cores ? "tensor cores" : "FMAs", form.shares, form.splits);
    routine->resident_blocks = 1;
    print_sweep(&printer);
    const char *records =
        merges(&form) ? shared_records(&printer, "records", form.splits * live_rows(&form)) : NULL;
    if (form.shares > 1 && !form.clustered) return print_second_pass(&printer, records);

    print_epilogue(&printer);
    if (form.clustered)
        wf_line(routine, "state.finish_in_cluster(%s, %s, finish);", records,
                shared_records(&printer, "shares", wf_round_up(live_rows(&form), form.shares)));
    else if (records)
        wf_line(routine, "state.finish_splits(%s, finish);", records);
    else
        wf_line(routine, "state.finish_own(finish);");
}
