/* The rules of graph/node.h as checks, for nodes that the constructors did not make. */
#ifndef WF_GRAPH_VERIFY_H
#define WF_GRAPH_VERIFY_H

#include "graph/node.h"

/* Whether a node that a user's graph could hold keeps its op's rules. Its operands must have been verified,
 * and its type and shape must have passed wf_check_shape. Inputs and constants have constructors that check.
 */
bool wf_node_is_sound(const wf_node *node);

#endif
