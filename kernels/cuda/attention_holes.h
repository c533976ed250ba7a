/* The lambdas through which attention's kernels, and its gradient's, read operands and store results. */
#ifndef WF_KERNELS_CUDA_ATTENTION_HOLES_H
#define WF_KERNELS_CUDA_ATTENTION_HOLES_H

#include "fusion/attention.h"
#include "kernels/emit.h"

typedef struct wf_attention_printer {
    wf_routine *routine;
    const wf_attention_form *form;
    wf_dtype dtype;
    wf_index unit, share, batch, key_head, first_row, first_column;
} wf_attention_printer;

/* A lambda that takes a row or a key, and a piece of its last axis. */
typedef struct wf_hole {
    wf_emitter *emitter;
    wf_index at[4];
} wf_hole;

static inline const char *wf_printer_code(const wf_attention_printer *printer, wf_index index) {
    return wf_spell_index(printer->routine->pool->arena, index, NULL);
}

static inline bool wf_adds_mask(const wf_attention_printer *printer) {
    return printer->routine->part->anchor->operands[WF_MASK]->dtype != WF_BOOL;
}

/* Sets the printer's problem from a number below problems * tiles, and gives the tile. Tile 0 must be the one
 * that has the most to do. */
wf_index wf_take_tile(wf_attention_printer *printer, wf_index number, int64_t tiles);

/* Requires the headers, and prints `struct form` as far as the inside of its enum. */
void wf_open_form(const wf_attention_printer *printer);

/* Closes a lambda, an enum or a struct. */
void wf_close_hole(wf_routine *routine);

/* `operand` is -1 for an attention's result, whose rows may be out of range. */
wf_hole wf_bind_hole(const wf_attention_printer *printer, int operand, int32_t lanes);

void wf_print_operand(const wf_attention_printer *printer, int operand, const char *name, int32_t lanes);

/* The load that an operand is, if it is nothing more and its rows are whole aligned vectors; else NULL. */
const wf_instruction *wf_plain_load(const wf_attention_printer *printer, int operand);

/* These two give the hole's name, or that of an absent one. */
const char *wf_print_address(const wf_attention_printer *printer, int operand, const char *name);
const char *wf_print_numbers(const wf_attention_printer *printer, int operand, const char *name,
                             int32_t lanes);

/* `finish`, which stores the result at the hole's place if that is in range. */
void wf_print_finish(const wf_attention_printer *printer, wf_hole hole);

#endif
