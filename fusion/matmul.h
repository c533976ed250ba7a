/* What the planner and the schedules agree on about products. */
#ifndef WF_FUSION_MATMUL_H
#define WF_FUSION_MATMUL_H

#include "fusion/index.h"
#include "fusion/target.h"
#include "graph/node.h"

/* A factor with so few rows is held whole by each thread. */
enum { WF_THIN_ROWS = 4 };

/* Whether the product is kept bare, with no prologue or epilogue, for a vendor's library to run. */
bool wf_matmul_is_for_library(const wf_node *matmul, const wf_target *target);

/* Gives the offset's strides along the variables for the batch, the row and the column. False unless that is
 * all there is to it, and libraries take such a layout. */
bool wf_matrix_strides(wf_index offset, const wf_index *at, int64_t *strides);

#endif
