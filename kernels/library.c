/* Finds the products that a library can run: one strided buffer times another, into a third. */
#include "kernels/library.h"

#include "fusion/matmul.h"
#include "kernels/layout.h"
#include "kernels/schedule.h"

/* False unless the load or store is of a whole matrix, in a layout that libraries take. */
static bool describe(const wf_part *part, const wf_instruction *access, const wf_space *space,
                     wf_library_matrix *matrix) {
    int64_t strides[3];
    if (!wf_touches_memory(access) || !wf_index_is(access->guard, 1) ||
        !wf_matrix_strides(access->index, space->at, strides))
        return false;
    *matrix = (wf_library_matrix){wf_origin_of(part, access->buffer) + access->index->constant, strides[0],
                                  strides[1], strides[2]};
    return true;
}

bool wf_schedule_library_matmul(wf_codegen *codegen, const wf_part *part) {
    if (!wf_matmul_is_for_library(part->anchor, codegen->target) || part->stores.count != 1) return false;
    const wf_instruction *a = &part->code.items[part->operands[0].value],
                         *b = &part->code.items[part->operands[1].value],
                         *store = &part->code.items[part->stores.items[0]];
    const int64_t *dims = part->result.shape.dims;
    wf_library_matmul matmul = {part->anchor->dtype, dims[0], dims[1], dims[2],
                                .k = part->operands[0].shape.dims[2]};
    if (store->operands[0] != part->result.value || !describe(part, a, &part->operands[0], &matmul.a) ||
        !describe(part, b, &part->operands[1], &matmul.b) ||
        !describe(part, store, &part->result, &matmul.result) ||
        !wf_library_row_major(&matmul.result, matmul.n))
        return false;

    wf_arena *arena = codegen->pool->arena;
    wf_routine *routine = wf_routine_start(codegen, part, "library", (wf_grid){.blocks = 1});
    routine->library = wf_arena_copy(arena, &matmul, sizeof matmul);
    routine->details = "cuBLASLt";
    routine->operations = (double)wf_shape_count(&part->result.shape) * (double)matmul.k;
    /* Not by wf_pointer, which would make one argument of two operands that share a buffer. */
    (void)WF_PUSH(arena, routine->arguments, (wf_argument){a->buffer, .read = true});
    (void)WF_PUSH(arena, routine->arguments, (wf_argument){b->buffer, .read = true});
    (void)WF_PUSH(arena, routine->arguments, (wf_argument){store->buffer, .written = true});
    return true;
}
