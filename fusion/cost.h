/* What is worth fusing, given that it may be. Costs count launches, bytes and arithmetic. */
#ifndef WF_FUSION_COST_H
#define WF_FUSION_COST_H

#include "fusion/group.h"

/* Whether computing the node again at each of its first so many uses beats storing it. `has_kernel` says that
 * the group of its first use could store it, with no launch of its own. Uses are in order of level. */
bool wf_is_worth_recomputing(wf_grouping *grouping, const wf_node *node, int32_t uses, bool has_kernel);

/* The terms of a reduction that is short enough to be spelt out wherever it is read; 0 for any other node. */
int64_t wf_terms_if_short(const wf_node *node);

/* Into how many partial results to split each row, so that the whole device has work; 0 for no split.
 * `along_memory` says that the rows run that way. */
int64_t wf_reduction_chunks(const wf_fold *fold, bool along_memory, const wf_target *target);

/* The split, of a reduction down a matrix, that lets it share a kernel with reductions along the matrix's
 * rows; 0 if the matrix does not suit that. */
int64_t wf_row_sharing_chunks(const wf_fold *fold, const wf_target *target);

#endif
