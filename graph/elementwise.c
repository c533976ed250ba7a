/* The public elementwise ops and their table: promotes and broadcasts operands, then builds the row. */
#include "graph/composites.h"

enum { COMMON = 0, WIDE = 1, REAL = 2, WIDE_REAL = WIDE | REAL, COMPARISON = 4, TRUTH = 8 };

typedef struct row {
    const char *name, *doc;
    int32_t arity;
    wf_kind kinds;
    unsigned promotion;
    wf_op op;
    wf_composite *compose; /* NULL for a primitive */
} row;

enum {
#define PRIMITIVE(name, ...) ROW_##name,
#define COMPOSITE(name, ...) ROW_##name,
#include "graph/elementwise.def"
    ROW_COUNT
};

static const row rows[ROW_COUNT] = {
#define PRIMITIVE(name, op, arity, kinds, promotion, doc)                                                    \
    {#name, doc, arity, WF_KINDS_##kinds, promotion, WF_OP_##op, NULL},
#define COMPOSITE(name, arity, kinds, promotion, doc)                                                        \
    {#name, doc, arity, WF_KINDS_##kinds, promotion, WF_OP_COUNT, wf_compose_##name},
#include "graph/elementwise.def"
};

static bool join_all(wf_graph *graph, wf_shape *shape, int32_t count, wf_node *const *operands) {
    *shape = operands[0]->shape;
    for (int i = 1; i < count; i++)
        if (!wf_join_shapes(graph, shape, &operands[i]->shape)) return false;
    return true;
}

static wf_node *build_in(const row *op, wf_dtype dtype, const wf_shape *shape, wf_node *const *operands) {
    wf_node *alike[3];
    for (int i = 0; i < op->arity; i++)
        if (!(alike[i] = wf_conform(operands[i], dtype, shape))) return NULL;
    return op->compose ? op->compose(alike) : wf_make_elementwise(op->op, alike);
}

/* Whether some weak operand may have a value that `dtype` lacks. */
static bool loses_weak_value(int32_t count, wf_node *const *operands, wf_dtype dtype) {
    for (int i = 0; i < count; i++)
        if (operands[i]->weak && !wf_literal_fits(operands[i], dtype)) return true;
    return false;
}

/* No type holds both u64 and negative numbers, but a negative number compares with any u64 as -1 does
 * with 0. */
static wf_node *compare_with_u64(const row *op, const wf_shape *shape, wf_node *const *operands) {
    int signed_side = operands[0]->dtype == WF_U64;
    wf_node *stand_ins[2];
    for (int i = 0; i < 2; i++) stand_ins[i] = wf_whole(operands[i], i == signed_side ? -1 : 0);
    wf_node *negative = wf_lt(operands[signed_side], stand_ins[!signed_side]);
    return wf_where(negative, build_in(op, WF_I64, shape, stand_ins), build_in(op, WF_U64, shape, operands));
}

static wf_node *compare(const row *op, const wf_shape *shape, wf_node *const *operands) {
    wf_node *a = operands[0], *b = operands[1];
    wf_dtype dtype = wf_common_dtype(2, operands);
    if (wf_is_float(a->dtype) || wf_is_float(b->dtype)) {
        bool has_strong_float = (wf_is_float(a->dtype) && !a->weak) || (wf_is_float(b->dtype) && !b->weak);
        return build_in(op, has_strong_float ? dtype : WF_F64, shape, operands);
    }
    if (loses_weak_value(2, operands, dtype)) dtype = wf_promote_types(a->dtype, b->dtype);
    if (!wf_is_float(dtype)) return build_in(op, dtype, shape, operands);
    wf_node *strong[] = {wf_strong(a), wf_strong(b)};
    return strong[0] && strong[1] ? compare_with_u64(op, shape, strong) : NULL;
}

static wf_node *apply(const row *op, wf_node *const *operands) {
    WF_CALL_SCOPE = wf_call_begin(op->name, op->arity, operands);
    wf_shape shape;
    if (!graph || !join_all(graph, &shape, op->arity, operands)) return NULL;
    if (op->promotion == COMPARISON) return compare(op, &shape, operands);
    if (op->promotion == TRUTH) return build_in(op, WF_BOOL, &shape, operands);

    bool weak = wf_all_weak(op->arity, operands);
    wf_dtype dtype = wf_common_dtype(op->arity, operands);
    if (!wf_check_dtype(graph, dtype, op->kinds)) return NULL;
    if (op->promotion & REAL) dtype = weak ? WF_F64 : wf_real_dtype(dtype);
    if (wf_is_half(dtype) && (op->promotion & WIDE || loses_weak_value(op->arity, operands, dtype)))
        return wf_make_cast(build_in(op, WF_F32, &shape, operands), dtype);
    return wf_weak_if(weak, build_in(op, dtype, &shape, operands));
}

#define DEFINE_1(name, index)                                                                                \
    wf_node *name(wf_node *x) { return apply(&rows[index], &x); }
#define DEFINE_2(name, index)                                                                                \
    wf_node *name(wf_node *a, wf_node *b) { return apply(&rows[index], WF_NODES(a, b)); }
#define DEFINE_3(name, index)                                                                                \
    wf_node *name(wf_node *a, wf_node *b, wf_node *c) { return apply(&rows[index], WF_NODES(a, b, c)); }
#define PRIMITIVE(name, op, arity, ...) DEFINE_##arity(wf_##name, ROW_##name)
#define COMPOSITE(name, arity, ...) DEFINE_##arity(wf_##name, ROW_##name)
#include "graph/elementwise.def"

static const row *look_up(int32_t index) {
    static const row none;
    if (index >= 0 && index < ROW_COUNT) return &rows[index];
    wf_fail(WF_ERROR_ARGUMENT, "there is no elementwise op %d", index);
    return &none;
}

int32_t wf_elementwise_count(void) { return ROW_COUNT; }
const char *wf_elementwise_name(int32_t index) { return look_up(index)->name; }
const char *wf_elementwise_doc(int32_t index) { return look_up(index)->doc; }
int32_t wf_elementwise_arity(int32_t index) { return look_up(index)->arity; }
wf_kind wf_elementwise_kinds(int32_t index) { return look_up(index)->kinds; }

wf_node *wf_apply(int32_t index, int32_t count, wf_node *const *operands) {
    const row *op = look_up(index);
    if (op->name && count == op->arity) return apply(op, operands);
    WF_CALL_ALL(count, operands);
    if (!graph) return NULL;
    if (!op->name) return wf_refuse(graph, "there is no elementwise op %d", index);
    return wf_refuse(graph, "%s takes %d operands, not %d", op->name, op->arity, count);
}

wf_node *wf_where(wf_node *condition, wf_node *a, wf_node *b) {
    WF_CALL(condition, a, b);
    wf_shape shape;
    if (!graph || !join_all(graph, &shape, 3, WF_NODES(condition, a, b))) return NULL;
    wf_dtype dtype = wf_common_dtype(2, WF_NODES(a, b));
    wf_node *alike[] = {wf_conform(condition, WF_BOOL, &shape), wf_conform(a, dtype, &shape),
                        wf_conform(b, dtype, &shape)};
    return wf_weak_if(a->weak && b->weak, wf_make_elementwise(WF_OP_WHERE, alike));
}
