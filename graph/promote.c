/* Promotion and broadcasting: what makes operands of one type and one shape. */
#include <inttypes.h>
#include <math.h>

#include "graph/build.h"
#include "graph/element.h"
#include "graph/stored.h"

bool wf_all_weak(int32_t count, wf_node *const *operands) {
    for (int i = 0; i < count; i++)
        if (!operands[i]->weak) return false;
    return true;
}

wf_dtype wf_common_dtype(int32_t count, wf_node *const *operands) {
    /* Floats and integers meet apart, so that the order of the operands cannot matter. */
    wf_dtype real = WF_BOOL, whole = WF_BOOL, weak = WF_BOOL;
    for (int i = 0; i < count; i++) {
        wf_dtype dtype = operands[i]->dtype;
        if (operands[i]->weak) {
            dtype = wf_node_dtype(operands[i]);
            weak = dtype > weak ? dtype : weak;
        } else if (wf_is_float(dtype)) {
            real = wf_promote_types(real, dtype);
        } else {
            whole = wf_promote_types(whole, dtype);
        }
    }
    if (real != WF_BOOL) return real;
    if (weak == WF_F32 && whole != WF_F64) return wf_all_weak(count, operands) ? WF_F64 : WF_F32;
    return whole != WF_BOOL ? whole : weak;
}

wf_dtype wf_settled_dtype(int32_t count, wf_node *const *operands) {
    wf_dtype dtype = wf_common_dtype(count, operands);
    return dtype == WF_F64 && wf_all_weak(count, operands) ? WF_F32 : dtype;
}

wf_node *wf_settle(wf_node *x) { return x ? wf_cast(x, wf_node_dtype(x)) : NULL; }

wf_node *wf_widen(wf_node *x) {
    return x ? wf_cast(x, wf_compute_dtype(wf_real_dtype(wf_node_dtype(x)))) : NULL;
}

wf_node *wf_narrow(wf_node *result, const wf_node *x) {
    return wf_cast(result, wf_real_dtype(wf_node_dtype(x)));
}

/* A long double holds every value of every type. */
static long double exact_value(wf_element element, wf_dtype dtype) {
    if (wf_is_float(dtype)) return element.real;
    return dtype == WF_U64 ? (long double)element.natural : (long double)element.integer;
}

bool wf_literal_fits(const wf_node *literal, wf_dtype dtype) {
    wf_element value = literal->as.literal;
    return literal->op == WF_OP_LITERAL &&
           exact_value(value, literal->dtype) ==
               exact_value(wf_element_cast(value, literal->dtype, dtype), dtype);
}

wf_node *wf_cast(wf_node *x, wf_dtype dtype) {
    WF_CALL(x);
    if (graph && wf_stored_type_of(dtype)) return wf_stored_cast(x, dtype);
    if (!graph || !wf_check_dtype(graph, dtype, WF_KINDS_ANY)) return NULL;
    if (x->op != WF_OP_LITERAL) return wf_make_cast(wf_strong(x), dtype);
    bool integers = wf_dtype_kind(x->dtype) & WF_KINDS_INTEGER && wf_dtype_kind(dtype) & WF_KINDS_INTEGER;
    if (x->weak && integers && !wf_literal_fits(x, dtype))
        return wf_refuse(graph, "%.0Lf does not fit in %s", exact_value(x->as.literal, x->dtype),
                         wf_dtype_name(dtype));
    return wf_make_literal(graph, dtype, &x->shape, wf_element_cast(x->as.literal, x->dtype, dtype));
}

wf_node *wf_conform(wf_node *x, wf_dtype dtype, const wf_shape *shape) {
    if (x && !x->weak && x->dtype == dtype && wf_shape_equal(&x->shape, shape)) return x;
    return wf_broadcast(wf_cast(x, dtype), shape->rank, shape->dims);
}

wf_node *wf_conform_update(wf_node *x, wf_dtype dtype, const wf_shape *shape) {
    if (x && wf_is_float(x->dtype) && !wf_is_float(dtype) && !wf_literal_fits(x, dtype))
        return wf_refuse(x->graph, "a float cannot be stored in %s without a cast", wf_dtype_name(dtype));
    return wf_conform(x, dtype, shape);
}

bool wf_join_shapes(wf_graph *graph, wf_shape *shape, const wf_shape *other) {
    const wf_shape *shorter = shape->rank < other->rank ? shape : other;
    wf_shape joined = shape->rank < other->rank ? *other : *shape;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *dim = &joined.dims[joined.rank - shorter->rank + axis];
        if (*dim == 1) *dim = shorter->dims[axis];
        if (shorter->dims[axis] != 1 && shorter->dims[axis] != *dim)
            return wf_refuse(graph, "the shapes %s and %s do not broadcast", wf_shape_label(shape).text,
                             wf_shape_label(other).text);
    }
    *shape = joined;
    return wf_check_shape(graph, shape, WF_BOOL);
}
