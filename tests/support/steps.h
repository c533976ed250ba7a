/* The steps that random graphs are made of. */
#ifndef WF_TESTS_STEPS_H
#define WF_TESTS_STEPS_H

#include "tests/support/generator.h"

/* steps_map.c */
generator_step step_elementwise, step_where, step_cast, step_draw, step_reshape, step_permute, step_broadcast,
    step_slice, step_select, step_windows, step_pad, step_concat, step_replace_slice, step_gates,
    step_stencil;

/* steps_fold.c */
generator_step step_reduce, step_reduce_and_reuse, step_reduce_both_ways, step_normalise, step_scan,
    step_short_scan, step_sort;

/* steps_index.c */
generator_step step_take, step_scatter, step_slice_at, step_one_hot, step_write_into;

/* steps_layer.c */
generator_step step_matmul, step_project, step_convolve, step_pool, step_resize, step_attend;

/* steps_grad.c */
generator_step step_gradient;

#endif
