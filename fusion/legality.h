/* What may share a kernel. Each test gives the obstacle, as a phrase for reports, or NULL. */
#ifndef WF_FUSION_LEGALITY_H
#define WF_FUSION_LEGALITY_H

#include "fusion/group.h"

/* Buffers keep a launch's parameters under 4 KiB; operations keep compile times in hand. */
enum { WF_MAX_GROUP_BUFFERS = 480, WF_MAX_GROUP_OPERATIONS = 4096 };

/* Computing `node` inside the use's group, at the use's access. */
const char *wf_obstacle_to_inlining(const wf_grouping *grouping, const wf_node *node, const wf_use *use);

/* Whether `b` can move up to the level of `a`, and join it. */
bool wf_can_merge(const wf_grouping *grouping, const wf_group *a, const wf_group *b);

/* Whether `use`, made at every element of a row, wants that row's own element of `node`, so that the
 * group could reduce the row itself. */
bool wf_wants_own_row(const wf_grouping *grouping, const wf_node *node, const wf_use *use);

#endif
