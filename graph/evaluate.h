/* The meaning of each primitive, as plain loops on the host. */
#ifndef WF_GRAPH_EVALUATE_H
#define WF_GRAPH_EVALUATE_H

#include "graph/node.h"

typedef struct wf_evaluation {
    const wf_node *node;                   /* not a source, and not empty */
    const void *operands[WF_MAX_OPERANDS]; /* each as wf_read_element takes it */
    void *result;                          /* row-major */
    bool fault;                            /* set if an index was out of range */
} wf_evaluation;

/* Fails only when out of memory. */
wf_status wf_evaluate(wf_evaluation *job);

/* In elements: by its strides for an input, and otherwise row-major. */
int64_t wf_element_offset(const wf_node *node, const int64_t *index);

/* `data` points at element 0. Sources other than inputs need none. */
wf_element wf_read_element(const wf_node *node, const void *data, const int64_t *index);

#endif
