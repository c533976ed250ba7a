/* What each node inherits from its operands. Grouping runs backwards, and this is all it knows of what lies
 * ahead. */
#ifndef WF_FUSION_ANCESTRY_H
#define WF_FUSION_ANCESTRY_H

#include "fusion/group.h"

/* Sets each node's fold, product, adds_bias, depth, stage and readers. */
void wf_trace_ancestry(wf_grouping *grouping);

#endif
