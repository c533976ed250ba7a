/* Prints an attention for a GPU: its form, the holes that kernels/device/attention.cuh asks for, and the
 * calls that run it. A unit is some rows of one problem, and one part of the width. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cuda/attention_holes.h"
#include "kernels/footprint.h"
#include "kernels/schedule.h"

extern const char wf_source_warpgroup_cuh[], wf_source_attention_group_cuh[];

typedef wf_attention_printer printer;

static int32_t threads_of(const wf_attention_form *form) { return form->slices * form->lines * form->splits; }

static int64_t live_rows(const wf_attention_form *form) {
    return wf_least(form->rows, wf_attention_block_rows(form));
}

/* The numbers in the partial results of so many rows. */
static int64_t record_count(const wf_attention_form *form, int64_t rows) {
    return rows * (form->width.part + 4);
}

static bool merges(const wf_attention_form *form) { return form->splits > 1 || form->shares > 1; }

/* The slices among which a turn's scores are divided. */
static int32_t key_sharers(const wf_attention_form *form) {
    return form->tensor_cores || form->staged ? (int32_t)wf_least(form->slices, form->turn_keys) : 1;
}

/* As few as keep the merge to one round. */
static int32_t merge_lanes(const printer *printer) {
    int64_t each = wf_div_up(live_rows(printer->form) * printer->form->width.part, threads_of(printer->form));
    return (int32_t)wf_least(wf_power_above(each), printer->dtype == WF_F64 ? 2 : 4);
}

/* Elements between staged keys, or values. The padding spreads a warp's loads over all the banks. */
static int32_t pitch_of(const wf_attention_form *form, int operand) {
    if (form->groups)
        return (int32_t)wf_round_up((operand == WF_KEYS ? form->depth : form->width).part, WF_PANEL_COLUMNS);
    if (operand == WF_VALUES) return form->width.part + (form->tensor_cores ? 8 : 0);
    int32_t across = form->slices * form->depth.lanes;
    return form->depth.part + (form->tensor_cores && form->depth.part / across % 2 == 0 ? across : 0);
}

static int64_t extent_of(const printer *printer, int operand, int axis) {
    return printer->routine->part->operands[operand].shape.dims[axis];
}

static void print_form(const printer *printer) {
    wf_routine *routine = printer->routine;
    const wf_attention_form *form = printer->form;
    wf_open_form(printer);
    if (form->groups) {
        wf_require_header(routine, wf_source_warpgroup_cuh);
        wf_require_header(routine, wf_source_attention_group_cuh);
    }
    wf_line(routine, "DEPTH = %" PRId64 ", DEPTH_PARTS = %" PRId64 ", DEPTH_PART = %d, DEPTH_LANES = %d,",
            extent_of(printer, WF_KEYS, 3), form->depth.parts, form->depth.part, form->depth.lanes);
    wf_line(routine, "WIDTH = %" PRId64 ", WIDTH_PART = %d, WIDTH_LANES = %d, MERGE_LANES = %d,",
            extent_of(printer, WF_VALUES, 3), form->width.part, form->width.lanes, merge_lanes(printer));
    wf_line(routine, "TENSOR_CORES = %d, STAGED = %d, KEY_PITCH = %d, VALUE_PITCH = %d,", form->tensor_cores,
            form->staged, pitch_of(form, WF_KEYS), pitch_of(form, WF_VALUES));
    wf_line(routine, "THREADS = %d, SLICES = %d, LINES = %d, SPLITS = %d, SHARES = %d,", threads_of(form),
            form->slices, form->lines, form->splits, form->shares);
    wf_line(routine, "OWN_ROWS = %d, TURN_KEYS = %d, TURNS = %d, GROUPS = %d, KEY_SHARERS = %d,",
            form->own_rows, form->turn_keys, form->turns, form->groups, key_sharers(form));
    wf_close_hole(routine);
    wf_close_hole(routine);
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

    /* Later rows come first, since they may see more keys. */
    int64_t rows = wf_attention_block_rows(form), blocks = wf_div_up(form->rows, rows);
    wf_index tile = wf_take_tile(&printer, wf_index_div(pool, printer.unit, form->width.parts), blocks);
    printer.first_row = wf_index_affine(pool, tile, -rows, (blocks - 1) * rows);

    print_form(&printer);
    return printer;
}

static void print_epilogue(const printer *printer) {
    const wf_attention_form *form = printer->form;
    int32_t lanes = merges(form) ? merge_lanes(printer) : form->width.lanes * (form->tensor_cores ? 2 : 1);
    wf_print_finish(printer, wf_bind_hole(printer, -1, lanes));
}

/* A cache has usually left L2 since it was last read, whereas a temporary is fresh. */
static void print_prefetches(const printer *printer, const char *const *addresses) {
    wf_routine *routine = printer->routine;
    if (!routine->codegen->overlapped || printer->form->staged) return;
    for (int operand = WF_KEYS; operand <= WF_VALUES; operand++) {
        const wf_instruction *load = wf_plain_load(printer, operand);
        if (!load || routine->codegen->buffers->items[load->buffer].kind == WF_BUFFER_TEMPORARY) continue;
        const char *axis = operand == WF_KEYS ? "DEPTH" : "WIDTH";
        wf_line(routine, "state.prefetch<form::%s_PART>(%s, %s, form::%s);", axis, addresses[operand],
                operand == WF_KEYS ? "0" : "state.first_column", axis);
    }
}

static const char *shared_stages(const printer *printer) {
    const wf_attention_form *form = printer->form;
    if (!form->staged) return "nullptr";
    int64_t size = wf_dtype_size(printer->dtype), tile = wf_attention_tile_keys(form),
            stage = tile * (pitch_of(form, WF_KEYS) + pitch_of(form, WF_VALUES)),
            count = form->groups                       ? wf_attention_group_bytes(form) / size
                    : form->keys > tile * form->shares ? 2 * stage
                                                       : stage;
    const char *name = wf_shared_array(printer->routine, "stages", "form::element", size, count);
    return form->groups ? wf_phrase(printer->routine, "aligned_for_panels(%s)", name) : name;
}

static void print_sweep(const printer *printer) {
    wf_routine *routine = printer->routine;
    const wf_attention_form *form = printer->form;
    const wf_space *operands = routine->part->operands;
    wf_print_operand(printer, WF_QUERIES, "queries", form->depth.lanes);
    wf_print_operand(printer, WF_KEYS, "keys", form->depth.lanes);
    wf_print_operand(printer, WF_VALUES, "values", form->width.lanes);
    const char *addresses[3];
    addresses[WF_KEYS] = wf_print_address(printer, WF_KEYS, "key_at");
    addresses[WF_VALUES] = wf_print_address(printer, WF_VALUES, "value_at");
    const char *mask = wf_print_numbers(printer, WF_MASK, "mask", form->turn_keys / key_sharers(form));
    const char *one_mask = wf_print_numbers(printer, WF_MASK, "one_mask", 1),
               *stages = shared_stages(printer);
    wf_line(routine, "attention<form> state = {(int)(%s), (int)(%s), (int)(%s)};",
            wf_printer_code(printer, printer->first_row), wf_printer_code(printer, printer->share),
            wf_printer_code(printer, printer->first_column));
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
            wf_printer_code(first, wf_index_affine(codegen->pool, first->unit, count, 0)));

    printer second = start_printer(codegen, first->routine->part, form, "merge", 1);
    print_epilogue(&second);
    wf_wait_for_predecessors(second.routine);
    wf_line(second.routine, "partial_results<form>::finish_shares<1>(&%s[%s], %s, 0, finish);",
            wf_pointer(second.routine, shares, false),
            wf_printer_code(&second, wf_index_affine(codegen->pool, second.unit, count, 0)),
            wf_printer_code(&second, second.first_row));
}

void wf_schedule_cuda_attention(wf_codegen *codegen, wf_part *part) {
    wf_attention_form form = wf_attention_form_of(part->anchor, codegen->target);
    int64_t columns = wf_most(part->operands[WF_KEYS].shape.dims[3], part->result.shape.dims[3]);
    if (wf_most(wf_most(form.rows, form.keys), columns) > WF_LONGEST_ATTENTION)
        wf_arena_throw(codegen->pool->arena,
                       wf_fail(WF_ERROR_ARGUMENT, "attention: on a GPU an axis may be at most %d long",
                               WF_LONGEST_ATTENTION));

    printer printer = start_printer(codegen, part, &form, form.staged ? "staged" : "direct", form.shares);
    wf_routine *routine = printer.routine;
    routine->details = wf_phrase(routine, "%d rows by %d keys a tile on %s, keys split %d x %d ways",
                                 wf_attention_block_rows(&form), wf_attention_tile_keys(&form),
                                 form.groups         ? "groups of warps"
                                 : form.tensor_cores ? "tensor cores"
                                                     : "FMAs",
                                 form.shares, form.splits);
    routine->resident_blocks = form.groups &&
                                       2 * wf_attention_group_bytes(&form) < codegen->target->shared_bytes &&
                                       form.width.part <= 2 * WF_PANEL_COLUMNS
                                   ? 2
                                   : 1;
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
