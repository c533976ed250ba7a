/* The constructors behind the public ops. Use them inside a call.
 *
 * Unless it says otherwise, each passes a NULL operand through, simplifies exactly, and trusts its caller
 * for the rules in graph/node.h. Only a LITERAL or a MARK is ever weak, and neither is then an operand. */
#ifndef WF_GRAPH_BUILD_H
#define WF_GRAPH_BUILD_H

#include <weft/ops.h>
#include <weft/views.h>

#include "graph/call.h"
#include "graph/shape.h"

/* Nodes: graph.c, fold.c and sources.c. */

/* A node to fill in and make, with all its attributes zero. Operands must exist. */
wf_node wf_model(wf_op op, wf_dtype dtype, const wf_shape *shape, int32_t count, wf_node *const *operands);

/* Checks the size, and folds what is empty or constant. */
wf_node *wf_make(wf_graph *graph, const wf_node *model);

wf_node *wf_make_literal(wf_graph *graph, wf_dtype dtype, const wf_shape *shape, wf_element value);
wf_node *wf_make_full(wf_graph *graph, wf_dtype dtype, const wf_shape *shape, double value);
wf_node *wf_full_like(const wf_node *x, double value);
bool wf_is_literal(const wf_node *x, double value);

/* Each element's i64 position along one axis. */
wf_node *wf_positions(wf_graph *graph, const wf_shape *shape, int32_t axis);

/* The process's one copy of some data, with a hold on it for the caller. NULL when out of memory. */
const void *wf_constant_store(wf_digest digest, const void *data, size_t bytes);

/* Adds `change`, 1 or -1, to the holds on that copy, which goes with the last. Each node has one. */
void wf_constant_hold(const void *data, int change);

/* A slot that the graph keeps for a node under a name, NULL at first. NULL when out of memory. */
void **wf_note(const wf_node *node, const char *name);

/* Marks: mark.c. */

wf_node *wf_make_mark(wf_node *value, wf_derivative *derivative, int64_t tag, int32_t count,
                      wf_node *const *inputs);

/* The derivative of a mark that only passes its gradient on. */
wf_derivative wf_pass_gradient;

/* The same value and stored type, with or without weakness. */
wf_node *wf_strong(wf_node *x);
wf_node *wf_weak_if(bool weak, wf_node *x);

/* An input, or the result of wf_variable. */
bool wf_is_variable(wf_node *x);

/* Elementwise primitives: primitive.c. */

wf_node *wf_make_elementwise(wf_op op, wf_node *const *operands);
wf_node *wf_make_cast(wf_node *x, wf_dtype dtype);

/* g * factor and g / divisor, but zero wherever g is. They promote and broadcast. */
wf_node *wf_chain(wf_node *g, wf_node *factor);
wf_node *wf_chain_over(wf_node *g, wf_node *divisor);

/* Promotion: promote.c. */

/* The type in which the operands meet. If all are weak it is f64, i64 or u64. */
wf_dtype wf_common_dtype(int32_t count, wf_node *const *operands);
bool wf_all_weak(int32_t count, wf_node *const *operands);

/* The same, except that weak operands end as f32 or i64. */
wf_dtype wf_settled_dtype(int32_t count, wf_node *const *operands);
wf_node *wf_settle(wf_node *x);

/* The type of a real result: a float type itself, and otherwise f32. */
static inline wf_dtype wf_real_dtype(wf_dtype dtype) { return wf_is_float(dtype) ? dtype : WF_F32; }

static inline wf_dtype wf_unsigned_like(wf_dtype dtype) {
    return WF_U8 + __builtin_ctz((unsigned)wf_dtype_size(dtype));
}

/* x in the type in which real arithmetic on it is done, and a result back in x's real type. */
wf_node *wf_widen(wf_node *x);
wf_node *wf_narrow(wf_node *result, const wf_node *x);

/* Whether a literal's value is exactly one of that type. */
bool wf_literal_fits(const wf_node *literal, wf_dtype dtype);

/* Casts and broadcasts. It refuses a weak integer that does not fit, and a shape that does not stretch. */
wf_node *wf_conform(wf_node *x, wf_dtype dtype, const wf_shape *shape);

/* The same for a value to be stored in a tensor of that type, which also refuses to drop a fraction. */
wf_node *wf_conform_update(wf_node *x, wf_dtype dtype, const wf_shape *shape);

/* Widens `shape` to what it and `other` broadcast to, or fails the call. */
bool wf_join_shapes(wf_graph *graph, wf_shape *shape, const wf_shape *other);

/* Weak constants in the graph of `x`, and arithmetic with them. */
static inline wf_node *wf_number(const wf_node *x, double value) {
    return wf_scalar(wf_node_graph(x), value);
}
static inline wf_node *wf_whole(const wf_node *x, int64_t value) {
    return wf_scalar_int(wf_node_graph(x), value);
}
static inline wf_node *wf_times(wf_node *x, double factor) { return wf_mul(x, wf_number(x, factor)); }
static inline wf_node *wf_plus(wf_node *x, double term) { return wf_add(x, wf_number(x, term)); }
static inline wf_node *wf_one_minus(wf_node *x) { return wf_sub(wf_number(x, 1), x); }

/* View primitives: layout.c. */

/* The model of an AFFINE that shows x as it is, to be edited and given to wf_make_view. */
wf_node wf_view_model(wf_node *x);
wf_node *wf_make_view(const wf_node *model);
wf_node *wf_make_reshape(wf_node *x, const wf_shape *shape);
wf_node *wf_make_pad(wf_node *x, wf_node *fill, const int64_t *before, const int64_t *step);

/* Any number of parts. Overwrites the array. */
wf_node *wf_make_concat(int32_t count, wf_node **parts, int32_t axis);

/* Broadcasts x over the axes of `shape` that are in the mask. The others are x's own, in order. */
wf_node *wf_spread(wf_node *x, const wf_shape *shape, uint32_t axes);

/* The axis along which x most likely runs through memory, judging by the views and the input under it. */
int32_t wf_fastest_axis(const wf_node *x);

/* Takes an axis out of the order and puts it back at `to`. */
wf_node *wf_move_axis(wf_node *x, int32_t from, int32_t to);

/* Pads each axis with `fill`, of rank 0, and puts step - 1 of it between elements. A negative count
 * crops. NULL steps are all 1. */
wf_node *wf_surround(wf_node *x, const int64_t *before, const int64_t *after, const int64_t *steps,
                     wf_node *fill);

#endif
