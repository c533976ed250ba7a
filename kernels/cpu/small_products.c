/* A unit of work is a run of the batch. Its matrices lie end to end with no padding, so that operands come
 * in, and results go out, in long vectors however short a row is. */
#include "kernels/cpu/small_products.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu/tiles.h"
#include "kernels/footprint.h"

enum { LARGEST_MATRIX = 768, RUN_ELEMENTS = 1024 };

static int64_t largest_matrix(const wf_part *part) {
    int64_t m = part->result.shape.dims[1], n = part->result.shape.dims[2],
            k = part->operands[0].shape.dims[2];
    return wf_most(m * n, wf_most(m, n) * k);
}

bool wf_has_small_products(const wf_part *part) {
    return part->result.shape.dims[0] > 1 && largest_matrix(part) <= LARGEST_MATRIX;
}

typedef struct run {
    wf_routine *routine;
    wf_part *part;
    wf_index number;
    int64_t length;
} run;

/* Declares a tile of one row for the run's matrices, which go by their axis `outer` and then by the other. */
static wf_tile end_to_end(const run *run, const char *stem, const wf_space *space, int outer) {
    wf_indices *pool = run->routine->pool;
    const int64_t *dims = space->shape.dims, size = dims[1] * dims[2], width = dims[3 - outer];
    wf_index flat =
        wf_index_variable(pool, "flat", dims[0] * size,
                          space->at[0]->is.marks | space->at[1]->is.marks | space->at[2]->is.marks);
    wf_part_substitute(pool, run->part, space->at[0], wf_index_div(pool, flat, size));
    wf_part_substitute(pool, run->part, space->at[outer],
                       wf_index_mod(pool, wf_index_div(pool, flat, width), dims[outer]));
    wf_part_substitute(pool, run->part, space->at[3 - outer], wf_index_mod(pool, flat, width));
    wf_index zero = wf_index_constant(pool, 0);
    return wf_new_tile(run->routine, stem, wf_span_at(run->routine, zero, zero, 1),
                       wf_span_at(run->routine, flat, run->number, run->length * size));
}

/* A factor's tile, and the distances in it between matrices and along their own axis and the depth. */
typedef struct factor {
    const char *at;
    int64_t apart, across, along;
} factor;

/* `axis` is the one that the operand shares with the result. */
static factor fetch(const run *run, const wf_space *operand, int axis) {
    const int64_t *dims = operand->shape.dims;
    uint64_t marks = operand->at[1]->is.marks | operand->at[2]->is.marks;
    bool depth_first = wf_streams_along(run->part, operand->at[axis], marks).count >
                       wf_streams_along(run->part, operand->at[3 - axis], marks).count;
    wf_tile tile = end_to_end(run, "tile", operand, depth_first ? 3 - axis : axis);
    wf_fill_tile(run->routine, operand->value, tile);
    return (factor){tile.at, dims[1] * dims[2], depth_first ? 1 : dims[3 - axis],
                    depth_first ? dims[axis] : 1};
}

/* Vectors lie along the result's rows, or down its one column. */
void wf_schedule_small_products(wf_codegen *codegen, wf_part *part) {
    const int64_t *dims = part->result.shape.dims, k = part->operands[0].shape.dims[2];
    int right = dims[2] > 1;
    int64_t m = dims[2 - right], n = dims[1 + right];
    run run = {.part = part, .length = wf_least(RUN_ELEMENTS / largest_matrix(part), dims[0])};
    wf_routine *routine = run.routine =
        wf_cpu_start(codegen, part, "matmul", wf_div_up(dims[0], run.length),
                     (double)(run.length * (m + 1) * (n + wf_line_length(part)) * k), &run.number);
    routine->details = wf_phrase(routine, "%" PRId64 " small products a tile", run.length);

    factor a = fetch(&run, &part->operands[!right], 2 - right),
           b = fetch(&run, &part->operands[right], 1 + right);
    wf_tile sums = end_to_end(&run, "sums", &part->result, 1);
    const char *type = wf_dtype_name(sums.dtype),
               *count = wf_phrase(routine, "%s / %" PRId64, sums.columns.count, m * n);
    if (b.across != 1) {
        wf_tile turned =
            wf_new_tile(routine, "tile", (wf_span){.size = k}, (wf_span){.size = run.length * n});
        wf_line(routine, "transpose_%s(%s, %" PRId64 ", %s, %" PRId64 ", %" PRId64 ", %s * %" PRId64 ");",
                type, turned.at, turned.row_stride, b.at, k, k, count, n);
        b = (factor){turned.at, n, 1, turned.row_stride};
    }
    wf_line(routine, "for (int i = 0; i < %s; i++)", count);
    wf_line(routine,
            "    small_%s(&%s[i * %" PRId64 "], &%s[i * %" PRId64 "], %" PRId64 ", %" PRId64
            ", &%s[i * %" PRId64 "], %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ");",
            type, sums.at, m * n, a.at, a.apart, a.across, a.along, b.at, b.apart, b.along, m, n, k);
    wf_print_tile_stores(routine, sums);
    wf_close(routine);
}
