/* What the CPU's schedules share. A block is a run of strips, and a strip is a run of lanes: one call of
 * each vectorised loop. Neither depends on the number of threads. */
#ifndef WF_KERNELS_CPU_STRIPS_H
#define WF_KERNELS_CPU_STRIPS_H

#include "kernels/emit.h"

enum { WF_LINE_BYTES = 64 };

/* As many lanes, up to `wanted`, as keep the part's arrays small. */
int32_t wf_cpu_lanes(const wf_part *part, int64_t wanted);

/* How many values of the variable a strip should run along: those between jumps in memory, or all of them if
 * a division in each lane costs less than such short loops. */
int64_t wf_cpu_run_length(const wf_part *part, wf_index variable);

/* Whether so short a strip would have a math function load a register that several stores have just filled,
 * and wait. */
bool wf_cpu_stalls_calls(const wf_part *part, int64_t lanes);

/* Starts a routine over so many units of work, each of so many operations, and opens the loop over a
 * block's units. Gives the unit's number. */
wf_routine *wf_cpu_start(wf_codegen *codegen, const wf_part *part, const char *name, int64_t units,
                         double operations, wf_index *unit);

/* The positions of strip number `strip` along an extent. Sets how many lanes the emitter runs. */
wf_index wf_cpu_strip(wf_emitter *emitter, wf_index strip, int64_t extent);

/* Binds a variable to an index that the loops keep in range. */
void wf_cpu_bind(wf_emitter *emitter, wf_index variable, wf_index index);

#endif
