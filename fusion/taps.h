/* Taps: an epilogue that reads a product at several columns of a row, as a recurrent cell reads its gates.
 * The product's schedule gives those columns to one block, so that the cell needs no kernel of its own. */
#ifndef WF_FUSION_TAPS_H
#define WF_FUSION_TAPS_H

#include "fusion/index.h"
#include "graph/node.h"

enum { WF_MAX_TAPS = 4 };

/* Each row has so many units. Tap t of a unit is at that unit's `column` plus t * `apart`. */
typedef struct wf_taps {
    int32_t count; /* 0 for none */
    int64_t units, apart;
    wf_index column; /* in terms of wf_group_variable(units) */
} wf_taps;

struct wf_grouping;

/* The taps that all the uses of a node make of its product, if the product could join their group. */
wf_taps wf_find_taps(const struct wf_grouping *grouping, const wf_node *node);

/* Which tap is at that position in the product, in whatever variables count the points. */
int32_t wf_tap_at(wf_indices *pool, const wf_taps *taps, wf_index position);

#endif
