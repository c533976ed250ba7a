/* Prints the two kernels of kernels/device/attention_gradient.cuh. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cuda/attention_holes.h"
#include "kernels/schedule.h"

extern const char wf_source_warpgroup_cuh[], wf_source_attention_gradient_cuh[];

enum { TILE = WF_GROUP_ROWS, SUMMARY = WF_SUMMARY_NUMBERS, LANES = 8 };

static void print_form(const wf_attention_printer *printer, int32_t parts) {
    wf_routine *routine = printer->routine;
    wf_open_form(printer);
    wf_require_header(routine, wf_source_warpgroup_cuh);
    wf_require_header(routine, wf_source_attention_gradient_cuh);
    wf_line(routine, "COLUMNS = %d, PARTS = %d,", printer->form->depth.part, parts);
    wf_close_hole(routine);
    wf_element scale = {.real = (float)routine->part->anchor->as.attention.scale};
    wf_line(routine, "static __device__ real plain_scale() { return %s; }",
            wf_spell_literal(routine->pool->arena, WF_F32, scale));
    wf_close_hole(routine);
}

static void print_source(const wf_attention_printer *printer, int operand, const char *name) {
    wf_routine *routine = printer->routine;
    wf_print_operand(printer, operand, wf_phrase(routine, "%s_piece", name), LANES);
    const char *at = wf_phrase(routine, "%s_at", name), *address = wf_print_address(printer, operand, at);
    if (address != at) wf_line(routine, "const absent %s = {};", at);
    wf_line(routine, "const auto %s = source_of<%" PRId64 ">(%s_piece, %s);", name,
            routine->part->operands[operand].shape.dims[3], name, at);
}

static void print_finish(const wf_attention_printer *printer) {
    wf_indices *pool = printer->routine->pool;
    const wf_space *result = &printer->routine->part->result;
    wf_hole hole = {
        wf_emitter_new(printer->routine, 2, 1),
        {printer->batch, printer->key_head, wf_index_variable(pool, "row", result->shape.dims[2], 0)}};
    hole.at[3] = wf_index_scale_add(pool, wf_index_variable(pool, "piece", printer->form->depth.part / 2, 0),
                                    2, hole.emitter->lane);
    for (int axis = 0; axis < 4; axis++) wf_bind(hole.emitter, result->at[axis], hole.at[axis]);
    wf_print_finish(printer, hole);
}

static void print_pass(wf_codegen *codegen, const wf_part *part, const wf_attention_form *form,
                       int32_t summaries, bool owns_keys) {
    wf_indices *pool = codegen->pool;
    const wf_space *operands = part->operands;
    int64_t own = owns_keys ? form->keys : form->rows, key_heads = part->result.shape.dims[1];
    /* Registers hold only so many columns of both the keys' and the values' gradients. */
    int32_t parts = owns_keys && form->depth.part > 2 * WF_PANEL_COLUMNS ? 2 : 1;
    int64_t tiles = wf_div_up(own, TILE);
    wf_routine *routine = wf_routine_start(codegen, part, owns_keys ? "key_gradients" : "query_gradients",
                                           (wf_grid){form->problems * tiles * parts, 2 * TILE, 1});
    routine->details = wf_phrase(routine, "%d %s a block on tensor cores", TILE, owns_keys ? "keys" : "rows");
    routine->operations = (double)(form->problems * form->rows) * (double)form->keys * form->depth.part;
    routine->resident_blocks = form->depth.part > 64 ? 2 : owns_keys ? 3 : 4;

    wf_attention_printer *printer = &(wf_attention_printer){
        routine, form, part->anchor->operands[WF_QUERIES]->dtype, .first_column = wf_index_constant(pool, 0)};
    wf_index tile = wf_take_tile(printer, wf_index_div(pool, routine->block, parts), tiles),
             first =
                 wf_index_affine(pool, tile, owns_keys ? TILE : -TILE, owns_keys ? 0 : (tiles - 1) * TILE),
             problem = wf_index_scale_add(pool, printer->batch, key_heads, printer->key_head);
    print_form(printer, parts);
    print_source(printer, WF_QUERIES, "queries");
    print_source(printer, WF_KEYS, "keys");
    print_source(printer, WF_VALUES, "values");
    print_source(printer, WF_COTANGENTS, "cotangents");
    const char *mask = wf_print_numbers(printer, WF_MASK, "mask", 1);
    if (!owns_keys) wf_print_numbers(printer, WF_MEAN_PULLS, "mean_pull", 1);
    print_finish(printer);
    const char *room =
        wf_shared_array(routine, "room", "u16", 2, wf_attention_gradient_bytes(form->depth.part) / 2);

    wf_emitter *emitter = wf_emitter_new(routine, 1, 1);
    wf_value limits[] = {operands[WF_OFFSETS].value, operands[WF_LENGTHS].value};
    wf_bind(emitter, operands[WF_OFFSETS].at[0], printer->batch);
    wf_bind(emitter, operands[WF_LENGTHS].at[0], printer->batch);
    wf_wait_for_predecessors(routine);
    wf_emit(emitter, limits, 2);
    wf_line(routine,
            "const int offset = within(%s, -form::ROWS, form::KEYS), length = within(%s, 0, form::KEYS);",
            emitter->names[limits[0]], emitter->names[limits[1]]);
    wf_line(routine,
            "const attention_gradient<form> state = {aligned_for_panels(%s), (int)(%s), (int)(%s), offset, "
            "length};",
            room, wf_printer_code(printer, first),
            wf_printer_code(printer, wf_index_mod(pool, routine->block, parts)));
    wf_line(routine, "state.%s(queries, keys, values, cotangents, %s, %s(row_summary *)&%s[%s], finish);",
            owns_keys ? "of_keys_and_values" : "of_queries", mask, owns_keys ? "" : "mean_pull, ",
            wf_pointer(routine, summaries, !owns_keys),
            wf_printer_code(printer, wf_index_affine(pool, problem, SUMMARY * form->rows, 0)));
}

void wf_schedule_cuda_attention_gradient(wf_codegen *codegen, wf_part *part) {
    const int64_t *queries = part->operands[WF_QUERIES].shape.dims,
                  *keys = part->operands[WF_KEYS].shape.dims;
    wf_attention_axis columns = {1, (int32_t)wf_round_up(part->result.shape.dims[3], 16), LANES};
    wf_attention_form form = {.problems = keys[0] * keys[1],
                              .group = queries[1] / keys[1],
                              .rows = queries[1] / keys[1] * queries[2],
                              .keys = keys[2],
                              .depth = columns,
                              .width = columns,
                              .splits = 1,
                              .turns = 1,
                              .turn_keys = 1};
    int32_t summaries = wf_scratch_buffer(codegen, WF_F32, SUMMARY * form.problems * form.rows);
    print_pass(codegen, part, &form, summaries, false);
    print_pass(codegen, part, &form, summaries, true);
}
