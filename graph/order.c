/* Sorting and the positions of extremes, by unsigned keys that order as the values do. */
#include <inttypes.h>

#include <math.h>

#include "base/integer.h"
#include "graph/indexed.h"
#include "graph/reduction.h"

/* An axis so short stays in registers, and so few elements in a cache. */
enum { LONGEST_MATCHED = 1 << 14, MOST_MATCHED = 1 << 20 };

static int32_t key_bits(wf_dtype dtype) { return dtype == WF_BOOL ? 1 : 8 * wf_dtype_size(dtype); }

/* Of x's own width. Every NaN has the largest key, and the two zeros have the same. */
static wf_node *ascending_key(wf_node *x) {
    if (wf_dtype_kind(x->dtype) & (WF_KIND_BOOL | WF_KIND_UNSIGNED)) return x;
    wf_dtype dtype = wf_unsigned_like(x->dtype);
    uint64_t top = UINT64_C(1) << (key_bits(dtype) - 1);
    wf_node *sign = wf_scalar_uint(x->graph, top), *ones = wf_scalar_uint(x->graph, top | (top - 1));
    if (!wf_is_float(x->dtype)) return wf_bitwise_xor(wf_bitcast(x, dtype), sign);
    wf_node *bits = wf_bitcast(x, dtype);
    wf_node *key = wf_where(wf_lt(x, wf_number(x, 0)), wf_neg(bits), wf_bitwise_or(bits, sign));
    return wf_where(wf_isnan(x), ones, key);
}

static wf_node *order_key(wf_node *x, bool descending) {
    if (!x) return NULL;
    return descending ? wf_bitwise_not(ascending_key(x)) : ascending_key(x);
}

/* One MAX finds the largest key, and among equals the first position, when both fit in a u64. */
static wf_node *packed_extreme(wf_node *x, int32_t axis, bool largest) {
    if (wf_is_half(x->dtype) && !(x = wf_widen(x))) return NULL; /* comparing would widen it anyway */
    bool negate = !largest && wf_is_float(x->dtype);             /* which leaves NaN on top */
    wf_node *key = wf_cast(order_key(negate ? wf_neg(x) : x, !largest && !negate), WF_U64);
    wf_node *earliness = wf_bitwise_not(wf_cast(wf_positions(x->graph, &x->shape, axis), WF_U32));
    wf_node *packed = wf_bitwise_or(wf_shift_left(key, wf_whole(x, 32)), earliness);
    return wf_cast(wf_bitwise_not(wf_cast(wf_make_reduce(packed, WF_OP_MAX, 1u << axis), WF_U32)), WF_I64);
}

static wf_node *matched_extreme(wf_node *x, int32_t axis, bool largest) {
    if (!x) return NULL;
    wf_node *extreme =
        wf_spread(wf_make_reduce(x, largest ? WF_OP_MAX : WF_OP_MIN, 1u << axis), &x->shape, 1u << axis);
    wf_node *matches = wf_logical_or(wf_eq(x, extreme), wf_isnan(x));
    wf_node *candidates =
        wf_where(matches, wf_positions(x->graph, &x->shape, axis), wf_whole(x, x->shape.dims[axis]));
    return wf_make_reduce(candidates, WF_OP_MIN, 1u << axis);
}

/* Matching reads its axis twice, so a long one is cut into stretches, and only the first that holds the
 * extreme is read again. */
static wf_node *extreme_by_stretches(wf_node *x, int32_t axis, bool largest) {
    int64_t length = x->shape.dims[axis], stretch = wf_power_above((int64_t)sqrt((double)length)),
            count = wf_div_up(length, stretch);
    wf_node *never = wf_make_full(x->graph, x->dtype, &(wf_shape){0}, largest ? -INFINITY : INFINITY);
    wf_node *lines = wf_surround(wf_around_axis(x, axis), (int64_t[3]){0},
                                 (int64_t[]){0, count * stretch - length, 0}, NULL, never);
    if (!lines) return NULL;
    int64_t before = lines->shape.dims[0], after = lines->shape.dims[2];
    wf_node *stretches = wf_make_reshape(lines, WF_SHAPE(before, count, stretch, after));
    wf_node *which =
        matched_extreme(wf_make_reduce(stretches, largest ? WF_OP_MAX : WF_OP_MIN, 1u << 2), 1, largest);
    wf_node *best =
        wf_take_along_axis(stretches, wf_spread(which, WF_SHAPE(before, 1, stretch, after), 3u << 1), 1);
    wf_node *within = matched_extreme(wf_squeeze(best, 1), 1, largest);
    wf_shape shape = wf_shape_part(&x->shape, ~(1u << axis));
    return wf_make_reshape(wf_add(wf_mul(which, wf_whole(x, stretch)), within), &shape);
}

static wf_node *find_extreme(wf_graph *graph, wf_node *x, int32_t axis, bool keep, bool largest) {
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank) || !(x = wf_settle(x))) return NULL;
    bool packs = key_bits(x->dtype) <= 32 && x->shape.dims[axis] <= UINT32_MAX;
    bool cached = x->shape.dims[axis] <= LONGEST_MATCHED || wf_node_size(x) <= MOST_MATCHED;
    wf_node *position = (packs    ? packed_extreme
                         : cached ? matched_extreme
                                  : extreme_by_stretches)(x, axis, largest);
    return wf_keep_axes(position, x, 1u << axis, keep);
}

wf_node *wf_argmin(wf_node *x, int32_t axis, bool keep) {
    WF_CALL(x);
    return find_extreme(graph, x, axis, keep, false);
}

wf_node *wf_argmax(wf_node *x, int32_t axis, bool keep) {
    WF_CALL(x);
    return find_extreme(graph, x, axis, keep, true);
}

wf_node *wf_arg_top_k(wf_node *x, int64_t k, int32_t axis, bool largest) {
    WF_CALL(x);
    if (!graph || !wf_read_axis(graph, &axis, x->shape.rank)) return NULL;
    int64_t length = x->shape.dims[axis], rows = wf_shape_extent(&x->shape, ~(1u << axis));
    if (k < 0 || k > length) return wf_refuse(graph, "axis %d does not have %" PRId64 " elements", axis, k);
    if (length == 1 && k == 1) return wf_make_full(graph, WF_I64, &x->shape, 0);

    int32_t last = x->shape.rank - 1, bits = key_bits(wf_node_dtype(x));
    wf_node *moved = wf_move_axis(wf_settle(x), axis, last);
    wf_node *keys = wf_make_reshape(wf_cast(order_key(moved, largest), bits > 32 ? WF_U64 : WF_U32),
                                    WF_SHAPE(rows, length));
    if (!keys) return NULL;
    wf_node model = wf_model(WF_OP_ARGSORT, WF_I64, WF_SHAPE(rows, k), 1, &keys);
    model.as.argsort.bits = bits;
    wf_shape shape = wf_shape_with(&moved->shape, last, k);
    return wf_move_axis(wf_make_reshape(wf_make(graph, &model), &shape), last, axis);
}

wf_node *wf_top_k(wf_node *x, int64_t k, int32_t axis, bool largest) {
    WF_CALL(x);
    return graph ? wf_take_along_axis(x, wf_arg_top_k(x, k, axis, largest), axis) : NULL;
}

wf_node *wf_argsort(wf_node *x, int32_t axis, bool descending) {
    WF_CALL(x);
    return graph ? wf_arg_top_k(x, wf_node_dim(x, axis), axis, descending) : NULL;
}

wf_node *wf_sort(wf_node *x, int32_t axis, bool descending) {
    WF_CALL(x);
    return graph ? wf_top_k(x, wf_node_dim(x, axis), axis, descending) : NULL;
}
