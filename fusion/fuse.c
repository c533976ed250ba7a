#include "fusion/fuse.h"

#include "fusion/followers.h"
#include "fusion/lower.h"

wf_fusion wf_fuse(wf_indices *pool, const wf_graph *graph, const wf_target *target) {
    wf_grouping grouping = wf_group_nodes(pool, graph, target);
    wf_storage storage = wf_assign_storage(&grouping);
    wf_fusion fusion = {.buffers = storage.buffers};
    wf_lower(&fusion, &grouping, &storage);
    wf_absorb_followers(pool, &fusion, target);
    return fusion;
}
