/* Followers: small maps that read some of a product's columns, as the update of a key cache reads a joint
 * projection. Grouping cannot make them epilogues, since the product has other columns and other readers. */
#ifndef WF_FUSION_FOLLOWERS_H
#define WF_FUSION_FOLLOWERS_H

#include "fusion/fuse.h"

/* Moves each into its product's epilogue, under a guard, where that saves a launch. */
void wf_absorb_followers(wf_indices *pool, wf_fusion *fusion, const wf_target *target);

#endif
