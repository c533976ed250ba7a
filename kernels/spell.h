/* How types, literals, ops and indices are written. C and CUDA spell them alike. */
#ifndef WF_KERNELS_SPELL_H
#define WF_KERNELS_SPELL_H

#include "base/text.h"
#include "fusion/ir.h"

/* The type of a value in a register, and of an element in memory. */
const char *wf_register_type(wf_dtype dtype);
const char *wf_memory_type(wf_dtype dtype);

/* From an element in memory to a value, and back. The value must fit the dtype. */
const char *wf_spell_widen(wf_arena *arena, wf_dtype dtype, const char *element);
const char *wf_spell_narrow(wf_arena *arena, wf_dtype dtype, const char *value);

/* Rounds a value of the dtype's compute type to the dtype. */
const char *wf_spell_round(wf_arena *arena, wf_dtype dtype, const char *value);

const char *wf_spell_literal(wf_arena *arena, wf_dtype dtype, wf_element value);

/* What a reduction by `combine` starts from. */
const char *wf_spell_identity(wf_arena *arena, wf_op combine, wf_dtype dtype);

/* The op on operands of `dtype`, not yet rounded. Operands must be names, calls, or in brackets. */
const char *wf_spell_op(wf_arena *arena, wf_op op, wf_dtype dtype, const char *const *operands);
const char *wf_spell_combine(wf_arena *arena, wf_op combine, wf_dtype dtype, const char *a, const char *b);
const char *wf_spell_cast(wf_arena *arena, wf_dtype from, wf_dtype to, const char *value);

/* Between elements in memory, of one size. */
const char *wf_spell_bitcast(wf_arena *arena, wf_dtype from, wf_dtype to, const char *element);

/* In 32 bits where the bounds prove that safe. `values` names run-time values, and may be NULL if there
 * are none. */
const char *wf_spell_index(wf_arena *arena, wf_index index, const char *const *values);

#endif
