/* Registered storage types. They end at the edge of the graph, whose nodes hold only their words, so nothing
 * after it knows of them but a plan's list of tensors. */
#ifndef WF_GRAPH_STORED_H
#define WF_GRAPH_STORED_H

#include <weft/types.h>

#include "graph/node.h"

typedef struct wf_stored_type {
    char name[32];
    int32_t size, alignment;
    wf_dtype compute;
    wf_codec *decode, *encode;
    void *context;

    wf_dtype word;
    int32_t words; /* in an element */
} wf_stored_type;

/* NULL, with no failure, for a built-in type or for none. */
const wf_stored_type *wf_stored_type_of(wf_dtype dtype);

/* The public calls, for a registered type. */
wf_node *wf_stored_input(wf_graph *owner, const char *name, wf_dtype dtype, int32_t rank, const int64_t *dims,
                         const int64_t *strides);
wf_node *wf_stored_constant_of(wf_graph *owner, wf_dtype dtype, int32_t rank, const int64_t *dims,
                               const void *data, size_t bytes);
wf_node *wf_stored_cast(wf_node *x, wf_dtype dtype);

/* If `input` is from wf_stored_input, replaces it by the input of its words, and `value` by its encoding.
 * False on failure. */
bool wf_stored_assignment(wf_node **input, wf_node **value);

/* Records that the input or output of that name holds the words of a type. */
bool wf_note_stored(wf_graph *graph, const char *name, wf_dtype dtype);

#endif
