/* Describes the parts that a library runs, which only load strided buffers and store another. */
#include "kernels/library.h"

#include "base/integer.h"
#include "fusion/attention.h"
#include "fusion/library.h"
#include "fusion/matmul.h"
#include "graph/offer.h"
#include "kernels/footprint.h"
#include "kernels/schedule.h"

static wf_routine *start_library(wf_codegen *codegen, const wf_part *part, wf_library_work work) {
    wf_routine *routine = wf_routine_start(codegen, part, "library", (wf_grid){.blocks = 1});
    routine->library = WF_NEW(codegen->pool->arena, wf_library_call, 1);
    routine->library->work = work;
    routine->details = work == WF_LIBRARY_MATMUL ? "cuBLASLt" : "cuDNN";
    return routine;
}

/* Products. */

/* False unless the load or store is of a whole matrix, in a layout that libraries take. */
static bool describe(const wf_part *part, const wf_instruction *access, const wf_space *space,
                     wf_library_matrix *matrix) {
    int64_t strides[3];
    if (!wf_touches_memory(access) || !wf_index_is(access->guard, 1) ||
        !wf_strides_of(access->index, 3, space->at, strides) || !wf_is_matrix_layout(&space->shape, strides))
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
    wf_routine *routine = start_library(codegen, part, WF_LIBRARY_MATMUL);
    routine->library->matmul = matmul;
    routine->operations = (double)wf_shape_count(&part->result.shape) * (double)matmul.k;
    /* Not by wf_pointer, which would make one argument of two operands that share a buffer. */
    (void)WF_PUSH(arena, routine->arguments, (wf_argument){a->buffer, .read = true});
    (void)WF_PUSH(arena, routine->arguments, (wf_argument){b->buffer, .read = true});
    (void)WF_PUSH(arena, routine->arguments, (wf_argument){store->buffer, .written = true});
    return true;
}

/* Jobs. */

typedef struct describer {
    wf_routine *routine;
    wf_library_call *call;
} describer;

static void add_tensor(describer *self, const wf_library_tensor *tensor, const wf_instruction *access) {
    int64_t element = wf_origin_of(self->routine->part, access->buffer) + access->index->constant;
    self->call->tensors[self->call->tensor_count++] = *tensor;
    bool written = access->kind == WF_IR_STORE;
    (void)WF_PUSH(self->routine->pool->arena, self->routine->arguments,
                  (wf_argument){access->buffer, !written, written, element * wf_dtype_size(access->dtype)});
}

/* With no gaps, and with axis 1 moved to `place`. */
static wf_library_tensor packed(wf_dtype dtype, int32_t rank, const int64_t *dims, int32_t place) {
    wf_library_tensor tensor = {dtype, .rank = rank};
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        int axis = i == place ? 1 : i + (i && i < place);
        tensor.dims[axis] = dims[axis];
        tensor.strides[axis] = stride;
        stride *= dims[axis];
    }
    return tensor;
}

/* The load of an operand, or the store of the result for -1, and its strides. */
static const wf_instruction *access_to(const wf_part *part, int operand, int64_t *strides) {
    const wf_space *space = operand < 0 ? &part->result : &part->operands[operand];
    const wf_instruction *access = &part->code.items[operand < 0 ? part->stores.items[0] : space->value];
    return wf_touches_memory(access) && wf_index_is(access->guard, 1) &&
                   wf_strides_of(access->index, space->shape.rank, space->at, strides) &&
                   wf_library_reads(&space->shape, strides)
               ? access
               : NULL;
}

static const wf_instruction *flat_access(const describer *self, int operand) {
    return access_to(self->routine->part, operand, (int64_t[WF_MAX_RANK]){0});
}

static void describe_convolution(describer *self) {
    const wf_job *job = &self->call->job;
    int32_t rank = (int32_t)wf_most(job->rank, 4);
    for (int which = 0; which < 3; which++) {
        int64_t dims[WF_MAX_RANK] = {1, 1, 1};
        for (int axis = 0; axis < job->rank; axis++)
            dims[axis + (axis >= 2) * (rank - job->rank)] = job->dims[which][axis];
        wf_library_tensor tensor = packed(self->routine->part->anchor->dtype, rank, dims, rank - 1);
        add_tensor(self, &tensor, flat_access(self, which == job->kind ? -1 : which - (which > job->kind)));
    }
}

static void describe_attention(describer *self) {
    const wf_part *part = self->routine->part;
    wf_dtype dtype = part->anchor->dtype;
    for (int i = WF_QUERIES; i <= WF_VALUES; i++) {
        wf_library_tensor tensor = packed(dtype, 4, part->operands[i].shape.dims, 1);
        int64_t strides[WF_MAX_RANK];
        const wf_instruction *load = access_to(part, i, strides);
        for (int axis = 0; axis < 4; axis++)
            if (tensor.dims[axis] > 1) tensor.strides[axis] = strides[axis];
        add_tensor(self, &tensor, load);
    }
    wf_library_tensor result =
        packed(dtype, 4, part->operands[WF_QUERIES].shape.dims, 1 + self->call->job.interleaved);
    add_tensor(self, &result, flat_access(self, -1));
}

/* The planner has seen to the operands, but the result may be wanted twice, or in a strided input. */
static bool is_bare(const wf_part *part) {
    bool bare = part->stores.count == 1;
    for (int i = -1; i < part->anchor->operand_count && bare; i++)
        bare = access_to(part, i, (int64_t[WF_MAX_RANK]){0});
    return bare;
}

void wf_schedule_library(wf_codegen *codegen, wf_part *part) {
    bool convolves = wf_job_convolves(&part->anchor->as.job);
    describer self = {
        .routine = start_library(codegen, part, convolves ? WF_LIBRARY_CONVOLUTION : WF_LIBRARY_ATTENTION)};
    self.call = self.routine->library;
    self.call->job = part->anchor->as.job;
    if (!is_bare(part)) return;
    (convolves ? describe_convolution : describe_attention)(&self);
    (void)WF_PUSH(codegen->pool->arena, self.routine->arguments,
                  (wf_argument){wf_scratch_buffer(codegen, WF_U8, 0), .read = true, .written = true});
}
