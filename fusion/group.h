/* Grouping: which nodes are computed together, and which values pass through memory.
 *
 * Levels count back from the outputs, and the other orders count on from the inputs. For softmax(x @ a) @ b:
 *
 *     group      level  depth  stage  wave
 *     x @ a        2      1      1      0
 *     softmax      1      1      3      1     two reductions
 *     ... @ b      0      2      4      2
 *
 * A wave (fusion/storage.c) is the turn at which a group finally runs. */
#ifndef WF_FUSION_GROUP_H
#define WF_FUSION_GROUP_H

#include "fusion/access.h"
#include "fusion/taps.h"
#include "fusion/target.h"

/* One place where a node's value is wanted. The access is a function of one variable, which counts the
 * points of the group's own space, of its rows, or of one operand of its anchor. */
typedef struct wf_use {
    struct wf_group *group; /* may since have been merged: see wf_group_find */
    wf_access access;
    int64_t points;
    int32_t operand;    /* 1 + the anchor's operand, or 0 */
    bool covers;        /* every element is wanted, at exactly one point */
    bool counted;       /* among its group's buffers */
    double evaluations; /* how many elements a kernel would compute for it */
} wf_use;

/* A value that a group writes, at the access of `use`. */
typedef struct wf_store {
    const wf_node *value;
    const wf_node *owner; /* the value itself, or the update that it is the starting content of */
    wf_use use;
    const char *reason; /* why other groups load it, or NULL if only sinks want it */
} wf_store;

typedef struct wf_group {
    struct wf_group *merged_into;
    int32_t serial;
    int32_t level;   /* a group reads only what groups of higher levels store */
    int32_t ceiling; /* the lowest level that it is known to read from */
    int64_t points;
    const wf_fold *fold;
    const wf_fold *cross; /* a split reduction down the columns of the same rows */
    bool reduces;         /* a group may have taken a fold for a reduction that then went elsewhere */
    bool checks;          /* it gathers or scatters, and so may report an index */
    const wf_node *anchor;
    wf_taps taps; /* where each point reads the anchor, if that is not just at its own element */
    WF_ARRAY(wf_store) stores;

    int32_t operations, buffers; /* upper bounds */
    int32_t call;                /* when unfused, the one call that it computes; -1 for none yet */
    int32_t depth;               /* the most anchors on a path to it */
    bool assigns;
    bool sealed; /* takes no more work */
} wf_group;

typedef struct wf_node_plan {
    WF_ARRAY(wf_use) uses;
    WF_ARRAY(int32_t) sinks;
    wf_group *home;         /* stores it for other groups to load; NULL if each computes it */
    wf_group *filler;       /* for an update: the group that writes its starting content */
    const wf_fold *fold;    /* it has one element for each row of this reduction, and depends on it */
    const wf_node *product; /* it has one element for each of this product's, in order, and depends on it */
    bool adds_bias;         /* it is that product plus a bias, in a half type, and rounds only once */
    bool spelt_out;         /* for a reduction: its readers add up its terms one by one */
    int32_t depth, stage;   /* the most anchors on a path to it, and the same with reductions counted too */
    int32_t readers;
    int32_t visit; /* the last walk to have reached it */
} wf_node_plan;

typedef struct wf_grouping {
    wf_indices *pool;
    const wf_graph *graph;
    const wf_target *target;
    wf_node_plan *nodes; /* by id */
    WF_ARRAY(wf_group *) groups;
    int32_t visits;  /* walks over a node's operands so far: see wf_node_plan.visit */
    int32_t gathers; /* seen so far, which tells their unknown positions apart */
} wf_grouping;

wf_grouping wf_group_nodes(wf_indices *pool, const wf_graph *graph, const wf_target *target);

wf_group *wf_group_find(wf_group *group);

/* The variable that uses over so many points are written in. */
wf_index wf_group_variable(wf_indices *pool, int64_t points);

/* An update writes a few elements over its starting content: a scatter, or a slice replaced in an input
 * that it is assigned to. Gives the operand with that content, or -1 for any other node. */
int wf_update_base(const wf_grouping *grouping, const wf_node *node);

#endif
