/* How a GPU divides an attention among its threads, which both the planner and the schedule go by.
 *
 * The heads that share a key head are handled together: their queries, head by head within each query,
 * are that key head's rows. kernels/device/attention.cuh has the same names in capitals. */
#ifndef WF_FUSION_ATTENTION_H
#define WF_FUSION_ATTENTION_H

#include "fusion/anchor.h"

enum { WF_QUERIES, WF_KEYS, WF_VALUES, WF_MASK, WF_OFFSETS, WF_LENGTHS, WF_COTANGENTS, WF_MEAN_PULLS };

enum {
    WF_LONGEST_ATTENTION = 1 << 29, /* kernels count rows, keys and columns in ints, with room to spare */
    WF_SUMMARY_NUMBERS = 4,         /* that the gradient keeps for each row */

    /* As in kernels/device/warpgroup.cuh. */
    WF_GROUP_ROWS = 64,
    WF_PANEL_COLUMNS = 64,
    WF_PANEL_ALIGNMENT = 1024,
};

/* A vector of each row, as `parts` equal parts that may run past its end. A thread loads `lanes` at once. */
typedef struct wf_attention_axis {
    int64_t parts;
    int32_t part, lanes;
} wf_attention_axis;

typedef struct wf_attention_form {
    int64_t problems, group, rows, keys; /* a problem is one key head of one sequence */
    bool tensor_cores;
    bool staged;    /* keys and values pass through shared memory, instead of going straight to registers */
    int32_t groups; /* of four warps that multiply together, from shared memory; or 0 if warps do so alone */

    wf_attention_axis depth; /* a thread loops over the parts */
    wf_attention_axis width; /* each part has blocks of its own */

    /* A block has slices x lines x splits threads. */
    int32_t slices; /* threads that share rows */
    int32_t lines;  /* that differ in their rows */
    int32_t splits; /* that take turns at the keys */
    int32_t own_rows, turn_keys;
    int32_t turns;  /* that each split takes in a tile of keys */
    int32_t shares; /* blocks that take turns at the tiles */
    bool clustered; /* they are a cluster; otherwise a second kernel merges their results */
} wf_attention_form;

wf_attention_form wf_attention_form_of(const wf_node *anchor, const wf_target *target);

static inline int32_t wf_attention_block_rows(const wf_attention_form *form) {
    return form->lines * form->own_rows;
}

static inline int32_t wf_attention_tile_keys(const wf_attention_form *form) {
    return form->splits * form->turns * form->turn_keys;
}

/* The shared memory of a form that has groups. */
int64_t wf_attention_group_bytes(const wf_attention_form *form);

/* The blocks of one share. */
int64_t wf_attention_units(const wf_attention_form *form);

/* The shared memory of a gradient's block. */
int64_t wf_attention_gradient_bytes(int64_t columns);

/* For an offer of a gradient of an ATTENTION, whose result may come from a library: a view of an
 * ATTENTION_GRADIENT, or else the offer's value. */
wf_node *wf_fuse_attention_gradient(const wf_node *offer, const wf_node *attention, const wf_target *target);

#endif
