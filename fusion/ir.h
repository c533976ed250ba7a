/* Kernel IR. A part is one pass over one iteration space: flat, typed SSA that says what is computed at
 * each point, and nothing of threads or loops, which a schedule adds. */
#ifndef WF_FUSION_IR_H
#define WF_FUSION_IR_H

#include "fusion/access.h"
#include "fusion/buffer.h"

/* An instruction's position in its part. Operands, and values inside indices, come earlier. */
typedef int32_t wf_value;

typedef enum wf_instruction_kind {
    WF_IR_LITERAL,
    WF_IR_INDEX,   /* the value of `index` */
    WF_IR_LOAD,    /* buffer[index], or 0 where the guard is false */
    WF_IR_COMPUTE, /* the elementwise `op` */
    WF_IR_CHECK,   /* the operand wrapped into [0, literal), or -1, for which `index` goes to the buffer */
    WF_IR_REDUCE,  /* the operand folded by `op` over the row's columns; the schedule supplies it */
    WF_IR_RESULT,  /* the anchor's element, at the tap `literal` and rounded to `dtype`; the schedule supplies
                      it */
    WF_IR_STORE,   /* buffer[index] = the operand, where the guard is true */
} wf_instruction_kind;

typedef struct wf_instruction {
    wf_instruction_kind kind;
    wf_op op;
    wf_dtype dtype;
    int32_t buffer;
    int32_t operand_count;
    wf_value operands[3];
    wf_index index, guard;
    wf_element literal;
    uint64_t marks; /* of the part's variables that it depends on; for a store, that it runs over */
} wf_instruction;

static inline bool wf_touches_memory(const wf_instruction *instruction) {
    return instruction->kind == WF_IR_LOAD || instruction->kind == WF_IR_STORE;
}

/* A mark is a bit that stands for a variable, so an index or an instruction can say which it depends on.
 *
 *   in a map        the point
 *   in a reduction  the row, the column and the chunk
 *   in an anchor    bits 0 to 3 for the result's axes, and the next four for each operand's. A product has
 *                   three axes, and its tap takes the result's fourth.
 *   in a schedule   the emitter's lane and step: see kernels/emit.h */
enum { WF_MARK_POINT = 1, WF_MARK_ROW = 1, WF_MARK_COLUMN = 2, WF_MARK_CHUNK = 4, WF_MARK_TAP = 8 };
#define WF_BY_LANE (UINT64_C(1) << 62)
#define WF_BY_STEP (UINT64_C(1) << 63)

/* A tensor's coordinates, as variables, and for an operand its value there. */
typedef struct wf_space {
    wf_shape shape;
    wf_index at[4];
    wf_value value;
} wf_space;

typedef struct wf_origin {
    int32_t buffer;
    int64_t element;
} wf_origin;

typedef enum wf_part_kind { WF_PART_MAP, WF_PART_REDUCE, WF_PART_ANCHOR } wf_part_kind;

typedef struct wf_part {
    wf_part_kind kind;
    bool has_slack; /* it could have run in a later wave */
    int32_t wave;   /* parts of one wave are independent, and need only earlier waves */
    WF_ARRAY(wf_instruction) code;
    WF_ARRAY(wf_origin) origins; /* of the buffers whose indices do not count from their start */
    WF_ARRAY(wf_value) stores;   /* a point's loads must all come before its stores, which may be in place */

    /* WF_PART_MAP */
    int64_t points;
    wf_index point;

    /* WF_PART_REDUCE. With chunks, each takes an even share of the columns, in any fixed way. With
     * cross chunks, each takes a share of the rows instead, and the reductions and stores that are marked
     * by column and chunk are of those rows' totals. */
    wf_fold fold;
    int64_t cross_chunks;
    wf_index row, column, chunk;

    /* WF_PART_ANCHOR. The stores, the epilogue, are functions of the result's coordinates.
     *
     * A scatter whose updates may meet is an anchor too. Its `result` has the updates' coordinates, as
     * [outer, axis, inner]. Operand 1's value is the checked position and operand 2's is the update; both
     * are functions of those coordinates, and so is the one store, which adds if the scatter does.
     *
     * In a product with taps, the columns of the result and of operand 1 are units, and that operand is a
     * function of `tap` too. */
    const wf_node *anchor;
    wf_space result, operands[WF_MAX_OPERANDS];
    wf_index tap;

    /* For reports. */
    WF_ARRAY(const wf_node *) nodes;
    WF_ARRAY(const char *) stops;
    int64_t bytes;
} wf_part;

/* Calls `visit` on each value that the instruction needs, those inside its indices too. */
void wf_instruction_needs(const wf_instruction *instruction, void (*visit)(wf_value value, void *context),
                          void *context);

/* Rewrites every index in terms of other variables. */
void wf_part_substitute(wf_indices *pool, wf_part *part, wf_index variable, wf_index by);

/* Roughly the instructions that one point takes. */
int64_t wf_part_cost(const wf_part *part);

#endif
