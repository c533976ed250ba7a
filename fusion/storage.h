/* Storage: the order of the groups, and the buffer that each stored value lives in. */
#ifndef WF_FUSION_STORAGE_H
#define WF_FUSION_STORAGE_H

#include "fusion/buffer.h"
#include "fusion/group.h"

/* Makes a sink's value what it should be after all groups have run, when none could write it directly. */
typedef struct wf_copy {
    int32_t from, to;
} wf_copy;

typedef struct wf_ordered_group {
    wf_group *group;
    int32_t wave;
    bool has_slack;
} wf_ordered_group;

typedef struct wf_storage {
    wf_buffers buffers;
    int32_t *node_buffers; /* by node: where its readers load it from, or -1 */
    int32_t *sink_buffers; /* by sink: where its value's group writes it, or -1 */
    WF_ARRAY(wf_ordered_group) order;
    WF_ARRAY(wf_copy) copies;
    int32_t waves; /* of groups; the copies follow in one more */
} wf_storage;

wf_storage wf_assign_storage(const wf_grouping *grouping);

int32_t wf_add_buffer(wf_arena *arena, wf_buffers *buffers, wf_buffer_kind kind, wf_dtype dtype,
                      int64_t count);

#endif
