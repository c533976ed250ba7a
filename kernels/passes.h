/* The passes over a row that a reducing part needs: one for each link in its longest chain of dependent
 * reductions, and another if elements are stored after the last. */
#ifndef WF_KERNELS_PASSES_H
#define WF_KERNELS_PASSES_H

#include "fusion/ir.h"

typedef WF_ARRAY(wf_value) wf_values;

typedef struct wf_pass {
    wf_values reductions;
    wf_values stores; /* only in the last pass, since they may overwrite what a pass reads */
    wf_values roots;  /* the reductions' operands */
} wf_pass;

typedef struct wf_passes {
    WF_ARRAY(wf_pass) list;
    wf_values row_stores;
    wf_values cross_reductions, cross_stores; /* down the columns; these accumulate after the last pass */
} wf_passes;

wf_passes wf_find_passes(wf_arena *arena, const wf_part *part);

/* Whether neighbouring columns, rather than neighbouring rows, are neighbours in memory. */
bool wf_rows_run_along_memory(const wf_part *part);

#endif
