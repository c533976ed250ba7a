/* Accesses: which element of a node is wanted, and how views pass that on to their operands. */
#ifndef WF_FUSION_ACCESS_H
#define WF_FUSION_ACCESS_H

#include "fusion/index.h"
#include "graph/node.h"

/* Where the guard is false the element is not wanted, and its coordinates may be out of range. */
typedef struct wf_access {
    wf_index at[WF_MAX_RANK];
    wf_index flat; /* the same element's row-major position */
    wf_index guard;
} wf_access;

wf_access wf_access_at(wf_indices *pool, const wf_shape *shape, const wf_index *at, wf_index guard);
wf_access wf_access_flat(wf_indices *pool, const wf_shape *shape, wf_index flat, wf_index guard);

/* The access to an operand of an elementwise op or a view. For a pad or a concat, `chosen` (which may be
 * NULL) is the condition for that operand to supply the element; the first that holds counts. */
wf_access wf_access_operand(wf_indices *pool, const wf_node *node, int operand, const wf_access *access,
                            wf_index *chosen);

/* The access with one coordinate replaced by a run-time position, which is negative if it is bad. */
wf_access wf_access_redirect(wf_indices *pool, const wf_shape *shape, const wf_access *access, int axis,
                             wf_index position);

/* Whether the node reads each element of that operand exactly once. */
bool wf_covers_operand(const wf_node *node, int operand);

/* A reduction's iteration space: the operand's shape with neighbouring axes of one kind merged. Each row
 * gives one result, from its columns. Reductions with equal spaces can share a kernel. */
typedef struct wf_fold {
    wf_shape shape;
    uint32_t axes;
    int64_t rows, columns;
    int64_t chunks; /* partial results for each row, or 0 */
} wf_fold;

/* The axes of a fold of rank 2. */
enum { WF_DOWN_COLUMNS = 1 << 0, WF_ALONG_ROWS = 1 << 1 };

wf_fold wf_fold_of(const wf_node *reduce);
bool wf_fold_equal(const wf_fold *a, const wf_fold *b);

/* From an element's row-major position to its row, and back. */
wf_index wf_fold_row(wf_indices *pool, const wf_fold *fold, wf_index element);
wf_index wf_fold_element(wf_indices *pool, const wf_fold *fold, wf_index row, wf_index column);

/* The access to one of the terms of a reduction's element. */
wf_access wf_access_term(wf_indices *pool, const wf_node *reduce, const wf_access *access, int64_t term);

#endif
