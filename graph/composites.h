/* The bodies of the composite rows of graph/elementwise.def. */
#ifndef WF_GRAPH_COMPOSITES_H
#define WF_GRAPH_COMPOSITES_H

#include "graph/build.h"

/* The operands exist, are strong, and have one type and one shape. */
typedef wf_node *wf_composite(wf_node *const *x);

#define PRIMITIVE(...)
#define COMPOSITE(name, ...) wf_composite wf_compose_##name;
#include "graph/elementwise.def"

#endif
