/* API calls in progress: their names, their failures, and the checks of their arguments.
 *
 * Composite ops call the public API themselves. Only the outermost call counts: it names the nodes, and
 * an error at any depth is reported with its name and its operands' shapes. */
#ifndef WF_GRAPH_CALL_H
#define WF_GRAPH_CALL_H

#include "graph/node.h"

struct wf_builder {
    wf_table nodes;  /* by the digest of what makes two nodes equal */
    wf_table names;  /* of inputs and outputs */
    wf_table notes;  /* see wf_note */
    int32_t serials; /* how many calls and variables have been numbered */

    wf_call call;
    int32_t depth, argument_count;
    const wf_node *arguments[WF_MAX_OPERANDS];
    bool call_failed;

    wf_status status; /* of the first failure */
    char error[1024];
    bool spoilt;
    uint64_t lost_sinks; /* the process's count when that failure happened */
};

wf_graph *wf_call_open(const char *name, wf_graph *graph);
wf_graph *wf_call_begin(const char *name, int32_t count, wf_node *const *operands);
void wf_call_end(wf_graph *const *graph);

/* Each of these declares `graph` and opens a call, named after the enclosing function less its "wf_", that
 * lasts until the block ends. `graph` is NULL unless all the operands exist and belong to one graph. */
#define WF_CALL_SCOPE wf_graph *const graph __attribute__((cleanup(wf_call_end)))
#define WF_CALL_ON(owner) WF_CALL_SCOPE = wf_call_open(__func__ + 3, owner)
#define WF_CALL_ALL(count, operands) WF_CALL_SCOPE = wf_call_begin(__func__ + 3, count, operands)
#define WF_CALL(...) WF_CALL_ALL(WF_COUNT(WF_NODES(__VA_ARGS__)), WF_NODES(__VA_ARGS__))
#define WF_NODES(...) ((wf_node *[]){__VA_ARGS__})

/* Fails the call in progress with a bad argument. Returns NULL. */
void *wf_refuse(wf_graph *graph, const char *format, ...) WF_PRINTF(2, 3);

/* Fails it with the thread's last error, such as the arena's. Returns NULL. */
void *wf_call_fail(wf_graph *graph);

/* Records that a result is missing, so that the graph can never be compiled. NULL if it is not known of
 * which graph. Returns the failure. */
wf_status wf_graph_spoil(wf_graph *graph);

/* Repeats the graph's first failure if it is spoilt. */
wf_status wf_graph_check(const wf_graph *graph);

/* The checks below fail the call and return false. */
bool wf_check_operands(wf_graph *graph, int32_t count, wf_node *const *operands);
bool wf_check_optional(wf_graph *graph, wf_node *operand);
bool wf_check_dtype(wf_graph *graph, wf_dtype dtype, wf_kind kinds);
bool wf_check_shape(wf_graph *graph, const wf_shape *shape, wf_dtype dtype);
bool wf_read_shape(wf_graph *graph, wf_shape *shape, int32_t rank, const int64_t *dims);

/* Makes a negative axis positive. */
bool wf_read_axis(wf_graph *graph, int32_t *axis, int32_t rank);

/* Distinct axes as a mask. NULL means all of them. */
bool wf_read_axes(wf_graph *graph, uint32_t *mask, int32_t count, const int32_t *axes, int32_t rank);

/* No tensor has more elements or spans more bytes, so sums of a few sizes cannot overflow. */
#define WF_MAX_SIZE (INT64_C(1) << 56)

enum {
    WF_KINDS_INTEGER = WF_KIND_SIGNED | WF_KIND_UNSIGNED,
    WF_KINDS_NUMBER = WF_KINDS_INTEGER | WF_KIND_FLOAT,
    WF_KINDS_BITS = WF_KINDS_INTEGER | WF_KIND_BOOL,
    WF_KINDS_ANY = WF_KINDS_NUMBER | WF_KIND_BOOL,
};

/* "[2, 3]" and "f32[2, 3]", for messages. */
typedef struct wf_label {
    char text[24 * WF_MAX_RANK];
} wf_label;

wf_label wf_shape_label(const wf_shape *shape);
wf_label wf_node_label(const wf_node *node);

#endif
