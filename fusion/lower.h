/* Lowering: from groups of nodes to kernel IR. */
#ifndef WF_FUSION_LOWER_H
#define WF_FUSION_LOWER_H

#include "fusion/fuse.h"
#include "fusion/storage.h"

/* Adds a part for each group and each copy. */
void wf_lower(wf_fusion *fusion, const wf_grouping *grouping, const wf_storage *storage);

#endif
