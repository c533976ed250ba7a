/* Nodes and graphs as the planner sees them.
 *
 * Nodes are immutable and hash-consed, and a node's id is greater than its operands', so a pass is a
 * loop. Broadcasts and promotions are explicit nodes. A node with no elements is a LITERAL or an INPUT,
 * and is no node's operand. */
#ifndef WF_GRAPH_NODE_H
#define WF_GRAPH_NODE_H

#include <weft/grad.h>

#include "base/hash.h"
#include "graph/op.h"

enum { WF_MAX_OPERANDS = 8 };

/* Dimensions past the rank are zero. */
typedef struct wf_shape {
    int32_t rank;
    int64_t dims[WF_MAX_RANK];
} wf_shape;

static inline int64_t wf_shape_count(const wf_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) count *= shape->dims[axis];
    return count;
}

/* One element. A half type's value is held exactly in `real`, and a bool in `natural`. */
typedef union wf_element {
    double real;
    int64_t integer;
    uint64_t natural;
} wf_element;

/* Sets the gradient of each input of a MARK, or leaves it NULL for none. */
typedef void wf_derivative(wf_node *mark, wf_node *cotangent, wf_node **gradients);

enum { WF_MOST_SLIDING = 3 };

/* Saved plans hold these numbers. */
enum {
    WF_JOB_CONVOLUTION,     /* of the image and the filters */
    WF_JOB_IMAGE_GRADIENT,  /* of the cotangent and the filters */
    WF_JOB_FILTER_GRADIENT, /* of the cotangent and the image */
    WF_JOB_QUERY_GRADIENT,  /* this and the next two, of an ATTENTION and its cotangent */
    WF_JOB_KEY_GRADIENT,
    WF_JOB_VALUE_GRADIENT,
    WF_JOB_ATTENTION, /* the planner's own */
};

/* Work that a target may do whole. It has no padding, so that equal jobs have equal bytes. */
typedef struct wf_job {
    int32_t kind;
    int32_t groups, stride[WF_MOST_SLIDING], dilation[WF_MOST_SLIDING], before[WF_MOST_SLIDING];

    /* The planner alone sets the rest. */
    int32_t rank, dims[3][2 + WF_MOST_SLIDING]; /* of a convolution's result, image and filters */
    int32_t interleaved;                        /* heads lie after queries, or channels last */
    int32_t causal;
    float scale;
} wf_job;

/* How windows move along an axis. */
typedef struct wf_sliding {
    int64_t window, stride, dilation;
} wf_sliding;

/* IOTA is i64 and of rank 1: element i is i. RESHAPE keeps row-major order. Neither has attributes. */
typedef union wf_attributes {
    /* INPUT. Strides count elements, and may be zero or negative. */
    struct {
        const char *name;
        int64_t strides[WF_MAX_RANK];
    } input;

    /* CONSTANT: row-major data from wf_constant, shared by every graph that has the same. */
    struct {
        const void *data;
        wf_digest digest;
    } constant;

    /* LITERAL: the value of every element. */
    wf_element literal;

    /* AFFINE(x): permutes, broadcasts, slices, flips and sliding windows. Along its axis a, x is read at
     * start[a] plus step[i] * index[i] for each result axis i with axis[i] == a. A step of 0 broadcasts. */
    struct {
        int64_t start[WF_MAX_RANK], step[WF_MAX_RANK];
        uint8_t axis[WF_MAX_RANK];
    } affine;

    /* PAD(x, fill): x[i] lands at before + i * step, always inside the result, with step >= 1. Elsewhere
     * the result is `fill`, which has the result's shape: so this also replaces a slice. */
    struct {
        int64_t before[WF_MAX_RANK], step[WF_MAX_RANK];
    } pad;

    /* CONCAT(x...).
     * GATHER(x, indices): NumPy's take_along_axis. The i64 indices have the result's shape, and so has x
     * except along the axis. */
    int32_t axis;

    /* SCATTER(x, indices, updates): the i64 indices have the shape of the updates, and so has x except
     * along the axis. `distinct` promises that no two updates meet. */
    struct {
        int32_t axis;
        bool add, distinct;
    } scatter;

    /* REDUCE(x): folds the axes in the mask, which leave the shape, by ADD, MUL, MIN or MAX. They hold at
     * least two elements. The dtype is x's, and ADD and MUL take no half type.
     * The planner alone sets `chunks`: the result then has a leading axis of so many partial results. */
    struct {
        wf_op combine;
        uint32_t axes;
        int64_t chunks;
    } reduce;

    /* SCAN(x): an inclusive ADD or MUL along the middle axis of rank-3 x, which is of no half type. */
    struct {
        wf_op combine;
    } scan;

    /* ARGSORT(keys): for each row of rank-2 u32 or u64 keys, the i64 positions of its smallest keys, in
     * stable ascending order; the result's last dimension says how many. Keys are below 2^bits. */
    struct {
        int32_t bits;
    } argsort;

    /* MATMUL(a, b): [batch, m, k] by [batch, k, n], all of one dtype. It has no attributes.
     *
     * ATTENTION(q, k, v, mask, offsets, lengths): q is [batch, heads, queries, depth], k is [batch,
     * key heads, keys, depth] and v is [batch, key heads, keys, width]; head h uses key head
     * h / (heads / key heads). The mask is [batch, heads, queries, keys]: bool (true attends), or added to
     * the scaled scores and of q's compute type. Offsets and lengths are i64 [batch]: keys from `length` on
     * are never read, and if causal, query i sees keys up to offset + i. Absent operands are literals.
     *
     * ATTENTION_GRADIENT(the same, cotangent, mean pulls), which the planner alone makes: for each key head,
     * the gradients of its rows of q, then of k, then of v, each as long as the longest, and perhaps
     * unrounded. The mean pulls are f32 [batch, heads, queries, 1]: each row of the attention times its
     * cotangent. */
    struct {
        double scale;
        bool causal;
    } attention;

    /* CORRELATE(filters, image), which the planner alone makes: [batch, m, channels by the window] slides
     * over [batch, channels, rows, columns], to give [batch, m, height, width]. Rows are a whole number of
     * strides long. */
    struct {
        wf_sliding down, across;
    } correlate;

    /* OFFER(value, first, second): the value, which is also the job's result for the other two.
     * LIBRARY(operands...): what the planner makes of a job that it hands to a library. */
    wf_job job;

    /* MARK(value, inputs...): the value, whose gradient goes to the inputs by `derivative`. The other
     * fields are for that function. wf_graph_rewrite removes marks, so the planner never sees one. */
    struct {
        wf_derivative *derivative;
        wf_gradient_rule rule;
        void *context;
        int64_t tag;
    } mark;
} wf_attributes;

/* The outermost API call that made a node. Errors and reports use its name, and unfused execution
 * stores a value only where it passes from one call to another. */
typedef struct wf_call {
    const char *name; /* static */
    int32_t serial;
    bool gradient;     /* the node is part of that call's gradient */
    const char *fault; /* in the graph's arena: what an index out of range reports, if not the name */
} wf_call;

static inline const char *wf_call_fault(const wf_call *call) {
    return call->fault ? call->fault : call->name;
}

struct wf_node {
    wf_graph *graph;
    int32_t id;
    wf_call call;
    wf_op op;
    wf_dtype dtype;
    bool weak;    /* matters to promotion alone */
    bool exposed; /* see graph/finite.h; no part of the node's identity */
    wf_shape shape;
    int32_t operand_count;
    wf_node *operands[WF_MAX_OPERANDS];
    wf_attributes as;
};

/* How many of the first operands its value depends on. */
static inline int32_t wf_needed_operands(const wf_node *node) {
    return node->op == WF_OP_MARK ? 1 : node->operand_count;
}

/* Where a value leaves the graph: a named output, or the input that it is assigned to. */
typedef struct wf_sink {
    wf_node *value;
    const char *name;
    wf_node *input; /* NULL for an output */
} wf_sink;

/* An input or an output whose nodes are the words of a registered type. */
typedef struct wf_stored_tensor {
    const char *name;
    wf_dtype dtype;
} wf_stored_tensor;

struct wf_graph {
    wf_arena arena;
    WF_ARRAY(wf_node *) nodes; /* by id */
    WF_ARRAY(wf_sink) sinks;
    WF_ARRAY(wf_stored_tensor) stored;
    struct wf_builder *builder; /* the state of construction, private to graph/ */
};

/* The node equal to `model` in op, dtype, weakness, shape, operands and attributes, made if it is new.
 * Nothing is checked or simplified. Bytes of the attributes that the op does not use must be zero. A
 * new node belongs to the call in progress or, outside any, to the model's. NULL when out of memory. */
wf_node *wf_node_intern(wf_graph *graph, const wf_node *model);

/* Gives the node that stands for `model`, whose operands already belong to `copy`; NULL on failure.
 * What it builds belongs to the model's call. */
typedef wf_node *wf_rewriter(wf_graph *copy, const wf_node *model, const void *context);

/* A copy with every input, and with the other nodes that a sink needs, each passed through `rewrite`
 * unless that is NULL. It fails with the graph's first error if a NULL reached a sink. */
wf_graph *wf_graph_rewrite(const wf_graph *graph, wf_rewriter *rewrite, const void *context);

/* The same with `node` as its one output, "result", and no inputs. It fails if the node needs one. */
wf_graph *wf_graph_of_node(const wf_node *node);

static inline bool wf_is_broadcast(const wf_node *node) {
    return node->op == WF_OP_AFFINE &&
           wf_shape_count(&node->operands[0]->shape) < wf_shape_count(&node->shape);
}

#endif
