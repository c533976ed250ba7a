/* How far each elementwise op may be from the reference evaluator, on any device. */
#ifndef WF_TESTS_OP_BOUNDS_H
#define WF_TESTS_OP_BOUNDS_H

#include "tests/support/values.h"

/* `dtype` is the result's. An op with no stated bound must be exact. */
tolerance op_bound(const char *name, wf_dtype dtype);

#endif
