/* Storage types of your own, such as fp8 or fixed point.
 *
 * A registered type is a wf_dtype that tensors can have, and that these accept:
 *
 *     wf_input, wf_input_strided, wf_constant    give the decoded value, of the type's compute type
 *     wf_assign to such an input, wf_output_as   store the encoded value
 *     wf_cast                                    encodes and decodes; the gradient passes straight through
 *
 * Every other op sees only the compute type. Decoding and encoding are ordinary ops, and fuse as any do. */
#ifndef WEFT_TYPES_H
#define WEFT_TYPES_H

#include <weft/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Builds a decoding or an encoding in x's graph, or gives NULL. An element is stored as words: unsigned
 * integers as wide as the type's alignment. If it has several, they lie along an extra last axis. */
typedef wf_node *wf_codec(void *context, wf_node *x);

/* Gives the new type, or -1. It lasts as long as the process, and registering it again alike gives it again.
 * The name is an identifier of up to 31 characters, the alignment is 1, 2, 4 or 8, and the size is a multiple
 * of that, up to 256. Any thread may register types, and the codecs run on whichever thread builds a graph.
 */
WF_API wf_dtype wf_dtype_register(const char *name, int32_t size, int32_t alignment, wf_dtype compute,
                                  wf_codec *decode, wf_codec *encode, void *context);

/* The built-in or registered type of that name, or -1. */
WF_API wf_dtype wf_dtype_find(const char *name);

/* wf_output, stored as `dtype`. */
WF_API wf_status wf_output_as(wf_graph *graph, const char *name, wf_node *value, wf_dtype dtype);

#ifdef __cplusplus
}
#endif
#endif
