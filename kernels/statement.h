/* One instruction as a statement, once the emitter has chosen its place. */
#ifndef WF_KERNELS_STATEMENT_H
#define WF_KERNELS_STATEMENT_H

#include "kernels/emit.h"

/* A batch handles all of a thread's points in one statement: on a GPU a load or an f64 math function, and on
 * a CPU what kernels/cpu/batch.h lists. */
bool wf_is_batch(const wf_emitter *emitter, wf_value value);

const char *wf_variable_type(const wf_emitter *emitter, const wf_instruction *instruction, bool in_array);

/* `array` is where the value is kept, or NULL if it is used only nearby. */
void wf_print_statement(wf_emitter *emitter, wf_value value, const char *array);

/* A planned check of an index, as a call that gives its position and reports any fault. */
const char *wf_spell_check(wf_emitter *emitter, wf_value value);

#endif
