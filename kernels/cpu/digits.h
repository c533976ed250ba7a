/* A strip that runs across short rows divides in every lane, for each access. Here it does so once, into
 * arrays. */
#ifndef WF_KERNELS_CPU_DIGITS_H
#define WF_KERNELS_CPU_DIGITS_H

#include "kernels/emit.h"

/* Prints the quotients and remainders of the part's indices that depend on just these marks, whose variables
 * have been bound. They serve until the emitter's last use, so the scope must last as long. */
void wf_cpu_print_digits(wf_emitter *emitter, uint64_t marks);

/* An index in the schedule's terms, with those arrays in it. It is good only for spelling. */
wf_index wf_cpu_with_digits(const wf_emitter *emitter, wf_index index);

#endif
