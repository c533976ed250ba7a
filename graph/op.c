#include "graph/op.h"

enum {
    FLOATS = WF_KIND_FLOAT,
    INTEGERS = WF_KIND_SIGNED | WF_KIND_UNSIGNED,
    NUMBERS = INTEGERS | FLOATS,
    BITS = INTEGERS | WF_KIND_BOOL,
    ANY = NUMBERS | WF_KIND_BOOL,

    PREDICATE = WF_TRAIT_PREDICATE,
    EXACT = WF_TRAIT_EXACT,
    APPROXIMATE = WF_TRAIT_APPROXIMATE,
    LIBM = WF_TRAIT_APPROXIMATE | WF_TRAIT_LIBM,
};

const wf_op_info wf_ops[WF_OP_COUNT] = {
#define STRUCTURAL(id, text, class) {.name = (text), .op_class = WF_CLASS_##class},
#define ELEMENTWISE(id, text, ...) {text, WF_CLASS_ELEMENTWISE, __VA_ARGS__},
#include "graph/ops.def"
};
