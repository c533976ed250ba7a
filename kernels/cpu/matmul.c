/* Products on a CPU. A unit of work is one tile of the result, which goes through the whole depth in chunks
 * and then runs its epilogue, so the order of each sum depends on shapes alone.
 *
 * The left factor gives a tile its rows and the right one its columns, along which vectors lie. A product
 * with very few columns is done as its transpose. With few rows, the right factor is read just once, where it
 * lies and in the direction in which it runs; with many, it is packed into panels. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu/small_products.h"
#include "kernels/cpu/tiles.h"
#include "kernels/footprint.h"
#include "kernels/schedule.h"

extern const char wf_source_cpu_pairs_h[];

enum {
    FEW_COLUMNS = 8,
    FEW_ROWS = 16,
    LEAST_ROWS = 48,   /* that a tile is cut down to */
    WIDEST_JOINED = 6, /* lines */
    LEAST_DOT_DEPTH = 32,
    LEAST_PAIRED_ROWS = 6,
    LEAST_TILE_PRODUCTS = 1 << 18,
    TILES_BYTES = 360 << 10, /* of stack, before padding */
};

typedef struct factor {
    wf_value value;
    wf_index across, along; /* its variables: the one that it shares with the result, and the depth */
    wf_index result;        /* the result's variable for `across` */
} factor;

typedef enum form { PANELS, STREAM, DOTS } form;

typedef struct product {
    const wf_part *part;
    factor left, right;
    form form;
    bool pairs; /* of bf16, where the processor multiplies those */
    int64_t batch, m, n, k;
    int64_t rows, columns, depth; /* of a tile and a chunk */
} product;

/* A batch of narrow products with one first factor, as a convolution of small images is, makes one wide one.
 * That fills vectors, and fetches the factor less often. */
static void join_batch(wf_indices *pool, wf_part *part) {
    wf_space *first = &part->operands[0], *joined[] = {&part->operands[1], &part->result};
    int64_t batch = part->result.shape.dims[0], n = part->result.shape.dims[2];
    if (batch == 1 || n > WIDEST_JOINED * wf_line_length(part) || part->result.shape.dims[1] <= FEW_ROWS ||
        part->code.items[first->value].marks & first->at[0]->is.marks)
        return;
    for (int i = 0; i < WF_COUNT(joined); i++) {
        wf_space *space = joined[i];
        wf_index column =
            wf_index_variable(pool, "joined", batch * n, space->at[0]->is.marks | space->at[2]->is.marks);
        wf_part_substitute(pool, part, space->at[0], wf_index_div(pool, column, n));
        wf_part_substitute(pool, part, space->at[2], wf_index_mod(pool, column, n));
        space->at[0] = wf_index_constant(pool, 0);
        space->at[2] = column;
        space->shape.dims[0] = 1;
        space->shape.dims[2] = batch * n;
    }
}

static product orient(const wf_part *part) {
    const wf_space *a = &part->operands[0], *b = &part->operands[1], *result = &part->result;
    factor first = {a->value, a->at[1], a->at[2], result->at[1]};
    factor second = {b->value, b->at[2], b->at[1], result->at[2]};
    int64_t m = result->shape.dims[1], n = result->shape.dims[2];
    bool exchanged = n < m && n <= FEW_COLUMNS;
    product product = {part,
                       exchanged ? second : first,
                       exchanged ? first : second,
                       .batch = result->shape.dims[0],
                       .m = exchanged ? n : m,
                       .n = exchanged ? m : n,
                       .k = a->shape.dims[2]};
    bool runs_along_depth = wf_runs_along_rows(part, product.right.along, product.right.across);
    if (product.m <= FEW_ROWS)
        product.form = runs_along_depth && product.k >= LEAST_DOT_DEPTH ? DOTS : STREAM;
    product.pairs = part->anchor->dtype == WF_BF16 && product.m >= LEAST_PAIRED_ROWS;
    return product;
}

/* The size of each of so many even shares, in whole multiples. */
static int64_t share_of(int64_t extent, int64_t shares, int64_t multiple) {
    return wf_least(wf_round_up(wf_div_up(extent, shares), multiple), extent);
}

static bool lies_along_depth(const wf_part *part, const factor *factor) {
    return wf_is_plain(part, factor->value, factor->across, factor->along) &&
           wf_stride_along(part->code.items[factor->value].index, factor->along) == 1;
}

/* A factor that is evaluated and then transposed takes two tiles, and one that is read in place none. */
static int64_t longest_chunk(const product *product) {
    int64_t elements = TILES_BYTES / wf_dtype_size(wf_sum_dtype(product->part));
    int64_t rows = product->rows + FEW_COLUMNS, columns = product->columns + wf_line_length(product->part);
    if (product->form == DOTS && lies_along_depth(product->part, &product->right))
        return (elements - rows * columns) / (2 * rows);
    bool twice = product->form == DOTS ||
                 wf_runs_along_rows(product->part, product->right.along, product->right.across);
    return (elements - rows * columns) / ((product->form == DOTS ? 2 : 1) * rows + (twice ? 2 : 1) * columns);
}

/* Tiles start as large as the caches like, and are halved while there are too few to share among threads. */
static void choose_tiles(product *product, const wf_target *target) {
    static const struct {
        int64_t most_columns, least_columns, depth; /* in lines */
    } limits[] = {[PANELS] = {12, 4, 16}, [STREAM] = {64, 16, 1}, [DOTS] = {4, 1, 64}};
    enum { MOST_ROWS = 192, ROW_MULTIPLE = 6 };
    const wf_part *part = product->part;
    int64_t line = wf_line_length(part), least_columns = limits[product->form].least_columns * line;
    int64_t down = wf_div_up(product->m, MOST_ROWS);
    int64_t across = wf_div_up(product->n, limits[product->form].most_columns * line);
    bool left_is_free = wf_is_plain(part, product->left.value, product->left.across, product->left.along);
    /* Each band of rows evaluates the right factor again, so then tiles are better narrow than low. */
    bool tall = product->form == PANELS && left_is_free &&
                !wf_is_plain(part, product->right.value, product->right.across, product->right.along);
    if (tall) least_columns -= line;
    for (;;) {
        int64_t rows = product->m / down, columns = product->n / across,
                units = product->batch * down * across;
        if (units >= target->processors ||
            wf_most(rows, FEW_COLUMNS) * columns < 2 * LEAST_TILE_PRODUCTS / product->k)
            break;
        bool narrower = columns >= 2 * least_columns, several = 4 * units >= target->processors;
        bool lower = rows >= (tall && several ? 4 : 2) * LEAST_ROWS;
        if (!narrower && !lower) break;
        *(narrower && (left_is_free || !lower || columns >= rows) ? &across : &down) *= 2;
    }
    product->rows = wf_fit_to_runs(part, product->left.across, share_of(product->m, down, ROW_MULTIPLE));
    product->columns = wf_fit_to_runs(part, product->right.across, share_of(product->n, across, 2 * line));

    int64_t depth = limits[product->form].depth * line;
    if (product->form == DOTS && wf_is_half(part->anchor->dtype)) depth *= 2;
    /* A processor follows few runs of memory at once, but a narrow stream is one run however many of its rows
     * a chunk takes. More rows of sums take longer to add to. */
    if (product->form == STREAM)
        depth = wf_within(wf_most(64 * line / product->n, product->m / 4), 1, 8) * (product->pairs ? 32 : 16);
    depth = wf_least(depth, wf_most(longest_chunk(product) / line, 1) * line);
    depth =
        wf_fit_to_runs(part, product->left.along, share_of(product->k, wf_div_up(product->k, depth), line));
    product->depth = wf_fit_to_runs(part, product->right.along, depth);
}

static wf_tile fetch(wf_routine *routine, const factor *factor, wf_span rows, wf_span columns,
                     wf_tile_use use, bool pairs) {
    return pairs ? wf_fetch_pairs(routine, factor->value, rows, columns, use, factor->along)
                 : wf_fetch_tile(routine, factor->value, rows, columns, use);
}

/* Widening takes one instruction for f16, and two for bf16. */
static wf_tile_use use_of_right(const product *product) {
    if (product->form != PANELS) return WF_TILE_RAGGED;
    int64_t few = product->part->anchor->dtype == WF_F16 ? 2 * LEAST_ROWS : LEAST_ROWS;
    return product->rows <= few ? WF_TILE_BRIEF : WF_TILE_PANEL;
}

static void print_chunk(wf_routine *routine, const product *product, wf_tile sums, wf_span depth,
                        const char *adds, bool pairs) {
    const factor *left = &product->left, *right = &product->right;
    wf_span rows = wf_span_of(sums.rows, left->across), columns = wf_span_of(sums.columns, right->across);
    wf_span right_depth = wf_span_of(depth, right->along);
    bool dots = product->form == DOTS;
    wf_tile a = fetch(routine, left, rows, depth, dots ? WF_TILE_VECTORS : WF_TILE_ELEMENTS, pairs);
    wf_tile b = fetch(routine, right, dots ? columns : right_depth, dots ? right_depth : columns,
                      use_of_right(product), pairs);
    if (pairs) wf_open(routine, "if (!tiny)");
    (dots ? wf_print_dot_products : wf_print_outer_products)(routine, sums, a, b, adds);
    if (!pairs) return;
    wf_line(routine, "continue;");
    wf_close(routine);
}

/* A chunk that cannot go in pairs is widened, as it is on other processors. */
static void print_chunks(wf_routine *routine, const product *product, wf_tile sums) {
    wf_index chunk = wf_open_loop(routine, "chunk", wf_div_up(product->k, product->depth));
    const char *adds = wf_phrase(routine, "%s > 0", wf_spell_index(routine->pool->arena, chunk, NULL));
    wf_span depth = wf_span_at(routine, product->left.along, chunk, product->depth);
    if (product->pairs) {
        wf_require_header(routine, wf_source_cpu_pairs_h);
        wf_line(routine, "#ifdef MULTIPLIES_PAIRS");
        wf_open_scope(routine, "");
        wf_line(routine, "bool tiny = 0;");
        print_chunk(routine, product, sums, depth, adds, true);
        wf_close(routine);
        wf_line(routine, "#endif");
    }
    print_chunk(routine, product, sums, depth, adds, false);
    wf_close(routine);
}

void wf_schedule_cpu_matmul(wf_codegen *codegen, wf_part *part) {
    static const char *const forms[] = {[PANELS] = "panels", [STREAM] = "streamed", [DOTS] = "dot products"};
    wf_indices *pool = codegen->pool;
    join_batch(pool, part);
    if (wf_has_small_products(part)) return wf_schedule_small_products(codegen, part);
    product product = orient(part);
    choose_tiles(&product, codegen->target);
    int64_t down = wf_div_up(product.m, product.rows), across = wf_div_up(product.n, product.columns);

    /* Bringing in an element of the right factor takes as long as several products with it. */
    double operations = (double)(product.rows + FEW_COLUMNS) * (double)product.columns * (double)product.k;
    wf_index unit;
    wf_routine *routine =
        wf_cpu_start(codegen, part, "matmul", product.batch * down * across, operations, &unit);
    routine->details = wf_phrase(routine, "%s, %" PRId64 " x %" PRId64 " x %" PRId64 " a tile",
                                 forms[product.form], product.rows, product.columns, product.depth);
    wf_index batch = wf_index_div(pool, unit, down * across);
    wf_part_substitute(pool, part, part->result.at[0], batch);
    for (int i = 0; i < 2; i++) wf_part_substitute(pool, part, part->operands[i].at[0], batch);

    wf_span rows = wf_span_at(routine, product.left.result,
                              wf_index_mod(pool, wf_index_div(pool, unit, across), down), product.rows);
    wf_span columns =
        wf_span_at(routine, product.right.result, wf_index_mod(pool, unit, across), product.columns);
    wf_tile sums = wf_new_tile(routine, "sums", rows, columns);
    print_chunks(routine, &product, sums);
    wf_print_tile_stores(routine, sums);
    wf_close(routine);
}
