/* Single elements: their stored bytes, and what each elementwise primitive makes of them.
 *
 * A float is held in `real`, exactly. An integer is extended to 64 bits by its own signedness. */
#ifndef WF_GRAPH_ELEMENT_H
#define WF_GRAPH_ELEMENT_H

#include "graph/node.h"

/* The bytes need no alignment. */
wf_element wf_element_load(wf_dtype dtype, const void *bytes);
void wf_element_store(wf_dtype dtype, wf_element element, void *bytes);

/* f64 rounds once to a half type, and an integer goes to one through f64. */
wf_element wf_element_cast(wf_element element, wf_dtype from, wf_dtype to);

/* Any elementwise primitive but the two casts, on operands of the given type. */
wf_element wf_element_compute(wf_op op, wf_dtype dtype, const wf_element *operands);

/* One element of an elementwise node, given one of each operand. */
wf_element wf_element_apply(const wf_node *node, const wf_element *operands);

#endif
