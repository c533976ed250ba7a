/* What the emitter does on a CPU for all lanes in one statement, because compilers would not vectorise it in
 * a loop: math functions, conversions of f16, and loads under a guard. */
#ifndef WF_KERNELS_CPU_BATCH_H
#define WF_KERNELS_CPU_BATCH_H

#include "kernels/emit.h"

bool wf_cpu_calls_library(const wf_instruction *instruction);

/* Whether a value that has been planned is one of these. */
bool wf_cpu_is_batch(const wf_emitter *emitter, wf_value value);

void wf_cpu_print_batch(wf_emitter *emitter, wf_value value);

/* A pointer to a printed value's lanes, in its register type. It makes a copy only if it has to. */
const char *wf_cpu_array_of(wf_emitter *emitter, wf_value value);

/* Prints a guarded or contiguous load that has or computes in that type straight into a tile at `to`, which
 * may be overrun by up to a line of zeros. False, with nothing printed, if the value is anything else. */
bool wf_cpu_load_into(wf_emitter *emitter, wf_value value, wf_dtype dtype, const char *to);

#endif
