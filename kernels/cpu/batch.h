/* What the emitter does on a CPU for all lanes in one statement, because compilers would not vectorise it in
 * a loop: math functions, conversions of f16, checks of indices, and loads under a guard. */
#ifndef WF_KERNELS_CPU_BATCH_H
#define WF_KERNELS_CPU_BATCH_H

#include "kernels/emit.h"

/* Whether the instruction, or any of the part's, calls a math function. */
bool wf_cpu_calls_library(const wf_instruction *instruction);
bool wf_cpu_has_calls(const wf_part *part);

/* Whether its operands need not pass through a loop over lanes, if they are arrays already. */
bool wf_cpu_takes_arrays(const wf_instruction *instruction);

/* Whether a value that has been planned is one of these. */
bool wf_cpu_is_batch(const wf_emitter *emitter, wf_value value);

void wf_cpu_print_batch(wf_emitter *emitter, wf_value value);

/* A pointer to the lanes of a load that has not been printed, if they are neighbours in memory; else NULL. */
const char *wf_cpu_lanes_in_memory(wf_emitter *emitter, wf_value value);

/* Has the cache fetch the lanes of an access as they will be at `index`, which is in the part's terms and
 * need not be valid. Does nothing unless they are neighbours. */
void wf_cpu_prefetch(wf_emitter *emitter, wf_value access, wf_index index);

/* A condition, as one comparison. GCC would build the mask of a part that is the same in all lanes bit by
 * bit. */
const char *wf_cpu_spell_condition(const wf_emitter *emitter, wf_index condition);

/* A pointer to a printed value's lanes, in its register type. It makes a copy only if it has to. */
const char *wf_cpu_array_of(wf_emitter *emitter, wf_value value);

/* Prints a guarded or contiguous load that has or computes in that type straight into a tile at `to`, which
 * may be overrun by up to a line of zeros. False, with nothing printed, if the value is anything else. */
bool wf_cpu_load_into(wf_emitter *emitter, wf_value value, wf_dtype dtype, const char *to);

#endif
