/* Sorting on a GPU, in passes. A pass takes each row in spans, and leaves each span sorted and cut to the
 * number of items that are wanted; the last has a single span. In every pass a block fills its cells in
 * shared memory, puts them in order in one of three ways, and empties them.
 *
 * Very long rows are sorted by digits instead, where that takes fewer passes than merging. */
#include "kernels/cuda/sort.h"

#include <inttypes.h>

#include "base/integer.h"

extern const char wf_source_sort_cuh[], wf_source_radix_cuh[];

enum {
    THREADS = WF_USUAL_THREADS,
    TILE_BYTES = 32768,
    MOST_HELD = 16,
    LEAST_HELD = 4,
    MOST_SELECTED = 128,
    SHORTEST_SELECTION = 1024,
    DIGIT_BITS = 8,
    HELD_FOR_DIGITS = 8,
};

typedef enum method { SORT, SELECT, MERGE, COUNT, DISTRIBUTE } method;

typedef struct pass {
    const wf_sorting *sorting;
    int32_t item_bytes;
    method method;
    int32_t held;           /* items in a thread */
    int64_t count, left;    /* items in a row, before and after */
    int64_t span, kept;     /* items in a span, before and after */
    int32_t source, target; /* buffers of items, or -1 for the holes */
    int32_t shift;          /* of the digit */

    /* Buffers with a byte for each item, its next digit, or -1. Counting reads less from them, but for short
     * items that does not repay their scattered stores. */
    int32_t source_digits, target_digits;
} pass;

/* What one block works on: a tile of a span, or the whole of several short rows. */
typedef struct block {
    wf_routine *routine;
    const char *cells;
    int64_t abreast, tile; /* rows, and the cells for each */
    wf_index row, span, first;
} block;

static block start_block(wf_codegen *codegen, const wf_part *part, const pass *pass) {
    static const char *const names[] = {"sort", "select", "merge", "count", "distribute"};
    wf_indices *pool = codegen->pool;
    int64_t cells = (int64_t)THREADS * pass->held;
    block block = {.tile = pass->method == MERGE ? cells : pass->span};
    block.abreast = cells / block.tile;
    /* Only the last span can be short, so only it has fewer tiles. */
    int64_t in_span = wf_div_up(pass->kept, block.tile);
    int64_t in_row = pass->left / pass->kept * in_span + wf_div_up(pass->left % pass->kept, block.tile);
    wf_routine *routine = block.routine = wf_routine_start(
        codegen, part, names[pass->method],
        (wf_grid){wf_div_up(pass->sorting->rows, block.abreast) * in_row, .threads = THREADS});
    routine->details = wf_phrase(routine, "%" PRId64 " of each %" PRId64 " items, %d a thread", pass->kept,
                                 pass->span, pass->held);
    wf_index tile = wf_index_mod(pool, routine->block, in_row);
    block.row = wf_index_affine(pool, wf_index_div(pool, routine->block, in_row), block.abreast, 0);
    block.span = wf_index_div(pool, tile, in_span);
    block.first = wf_index_affine(pool, wf_index_mod(pool, tile, in_span), block.tile, 0);

    wf_require_header(routine, wf_source_sort_cuh);
    wf_line(routine, "typedef %s item;",
            pass->item_bytes == 4   ? "u32"
            : pass->item_bytes == 8 ? "u64"
                                    : "long_item");
    wf_line(routine, "typedef item_format<item, %d> format;", wf_bits_below(pass->sorting->length));
    if (pass->method != COUNT)
        block.cells = wf_shared_array(routine, "cells", "item", pass->item_bytes, cells + cells / 16);
    return block;
}

static const char *stored_item(wf_routine *routine, int32_t buffer, bool written, wf_index at) {
    return wf_phrase(routine, "((%sitem *)%s)[%s]", written ? "" : "const ",
                     wf_pointer(routine, buffer, written), wf_spell_index(routine->pool->arena, at, NULL));
}

/* A thread's cells, and where in the rows their items are. */
typedef struct intake {
    wf_sweep sweep;
    wf_index at[2], stored_at, real;
} intake;

static intake open_intake(const pass *pass, const block *block) {
    wf_indices *pool = block->routine->pool;
    wf_sweep sweep = wf_open_sweep(block->routine, block->abreast * block->tile);
    wf_index row = wf_index_add(pool, wf_index_div(pool, sweep.at, block->tile), block->row),
             place =
                 wf_index_scale_add(pool, block->span, pass->span, wf_index_mod(pool, sweep.at, block->tile));
    return (intake){sweep,
                    {row, place},
                    wf_index_scale_add(pool, row, pass->count, place),
                    wf_index_and(pool, wf_index_below(pool, row, pass->sorting->rows),
                                 wf_index_below(pool, place, pass->count))};
}

static const char *spell_item(const pass *pass, const intake *in) {
    wf_emitter *emitter = in->sweep.emitter;
    if (pass->source >= 0) return stored_item(emitter->routine, pass->source, false, in->stored_at);
    return wf_phrase(emitter->routine, "format::make(%s, %s)",
                     pass->sorting->read(emitter, in->at, in->real, pass->sorting->context),
                     wf_code(emitter, in->at[1]));
}

static void print_fill(const pass *pass, const block *block) {
    intake in = open_intake(pass, block);
    wf_emitter *emitter = in.sweep.emitter;
    const char *item = spell_item(pass, &in), *steps = wf_loops(emitter, WF_BY_STEP),
               *held = wf_declare(emitter, "item", "items", WF_BY_STEP);
    wf_line(block->routine, "%s%s = %s ? %s : format::padding();", steps, held, wf_code(emitter, in.real),
            item);
    wf_line(block->routine, "%s%s[cell(%s)] = %s;", steps, block->cells, wf_code(emitter, in.sweep.at), held);
    wf_close_sweep(&in.sweep);
}

static void print_merger_fill(const pass *pass, const block *block) {
    wf_routine *routine = block->routine;
    wf_indices *pool = routine->pool;
    wf_index start = wf_index_affine(pool, block->span, pass->span, 0);
    const char *splits = wf_shared_array(routine, "splits", "int", 4, 2);
    int64_t spans = pass->count / pass->span;
    wf_line(
        routine, "load_merger<%d, %d>(%s, %s, &%s, %" PRId64 ",", THREADS, pass->held, block->cells, splits,
        stored_item(routine, pass->source, false, wf_index_scale_add(pool, block->row, pass->count, start)),
        pass->span / 2);
    wf_line(routine, "    %s ? %" PRId64 " : %" PRId64 ", %s, format::padding());",
            wf_spell_index(pool->arena, wf_index_below(pool, block->span, spans), NULL), pass->span,
            pass->count % pass->span, wf_spell_index(pool->arena, block->first, NULL));
}

static void print_drain(const pass *pass, const block *block) {
    wf_routine *routine = block->routine;
    wf_indices *pool = routine->pool;
    int64_t each = wf_least(pass->kept, block->tile);
    wf_sweep sweep = wf_open_sweep(routine, block->abreast * each);
    wf_emitter *emitter = sweep.emitter;
    wf_index row = block->abreast > 1 ? wf_index_div(pool, sweep.at, each) : wf_index_constant(pool, 0);
    wf_index rank = block->abreast > 1 ? wf_index_mod(pool, sweep.at, each) : sweep.at;
    wf_index in_span = wf_index_add(pool, rank, block->first);
    wf_index at[] = {wf_index_add(pool, row, block->row),
                     wf_index_scale_add(pool, block->span, pass->kept, in_span)};
    wf_index real = wf_index_and(pool, sweep.inside, wf_index_below(pool, in_span, pass->kept));
    real = wf_index_and(pool, real, wf_index_below(pool, at[0], pass->sorting->rows));
    real = wf_index_and(pool, real, wf_index_below(pool, at[1], pass->left));

    const char *steps = wf_loops(emitter, WF_BY_STEP),
               *item = wf_declare(emitter, "item", "items", WF_BY_STEP);
    wf_line(routine, "%s%s = %s[%s ? cell(%s) : 0];", steps, item, block->cells,
            wf_code(emitter, sweep.inside),
            wf_code(emitter, wf_index_scale_add(pool, row, block->tile, rank)));
    if (pass->method == DISTRIBUTE) {
        const char *place = wf_declare(emitter, "int", "places", WF_BY_STEP);
        wf_line(routine, "%s%s = digits.place(%s, %s);", steps, place, item, wf_code(emitter, rank));
        at[1] = wf_index_variable(pool, place, pass->left, emitter->step->is.marks);
    }
    wf_index stored_at = wf_index_scale_add(pool, at[0], pass->left, at[1]);
    if (pass->target < 0)
        pass->sorting->write(emitter, at, real, wf_phrase(routine, "format::key(%s)", item),
                             wf_phrase(routine, "format::position(%s)", item), pass->sorting->context);
    else
        wf_line(routine, "%s%s%s = %s;", steps, wf_if(emitter, real),
                stored_item(routine, pass->target, true, stored_at), item);
    if (pass->target_digits >= 0)
        wf_line(routine, "%s%s%s[%s] = (u8)(format::key(%s) >> %d);", steps, wf_if(emitter, real),
                wf_pointer(routine, pass->target_digits, true), wf_code(emitter, stored_at), item,
                pass->shift + DIGIT_BITS);
    wf_close_sweep(&sweep);
}

static void print_pass(wf_codegen *codegen, const wf_part *part, const pass *pass) {
    block block = start_block(codegen, part, pass);
    wf_routine *routine = block.routine;
    wf_wait_for_predecessors(routine);
    (pass->method == MERGE ? print_merger_fill : print_fill)(pass, &block);
    wf_line(routine, "__syncthreads();");
    if (pass->method == SELECT) {
        const char *count = wf_shared_array(routine, "count", "u32", 4, 1);
        wf_line(routine, "select_least<%d, %" PRId64 ">(%s, %s, format::padding());", pass->held, pass->kept,
                block.cells, count);
    } else {
        wf_line(routine, "network<item, %d, %d>{%s}.%s();", wf_bits_below(pass->held),
                wf_bits_below(block.tile), block.cells, pass->method == SORT ? "sort" : "merge");
    }
    wf_line(routine, "__syncthreads();");
    print_drain(pass, &block);
}

static int32_t most_held(const pass *pass) {
    return (int32_t)wf_least(MOST_HELD, TILE_BYTES / THREADS / pass->item_bytes);
}

/* Given the pass before, whose spans are now runs. */
static void choose_method(pass *pass, int64_t processors) {
    int64_t rows = pass->sorting->rows, wanted = pass->sorting->wanted,
            whole = wf_power_above(wf_most(pass->count, 2));
    int64_t most = most_held(pass);
    /* Fewer items in a thread shorten a pass that cannot fill the device. */
    int64_t held = wf_within(wf_power_below(rows * pass->count / (processors * THREADS)), LEAST_HELD, most);
    if (wanted <= MOST_SELECTED && pass->count >= SHORTEST_SELECTION) {
        pass->method = SELECT;
        pass->span = wf_least(whole, THREADS * most);
        held = pass->span / THREADS;
    } else if (whole <= THREADS * most && (pass->source < 0 || 4 * pass->kept < whole)) {
        pass->method = SORT;
        pass->span = whole;
        held = wf_within(held, whole / THREADS, whole);
    } else if (pass->source < 0) {
        pass->method = SORT;
        held = wf_most(held, 2 * LEAST_HELD);
        pass->span = THREADS * held;
    } else {
        pass->method = MERGE;
        pass->span = 2 * pass->kept;
        held = wf_least(held, wf_most(wf_power_above(wanted) / THREADS, 2));
    }
    pass->held = (int32_t)held;
    pass->kept = wf_least(pass->span, wanted);
    pass->left = pass->count / pass->span * pass->kept + wf_least(pass->count % pass->span, pass->kept);
}

static int32_t item_buffer(wf_codegen *codegen, const pass *pass) {
    return wf_scratch_buffer(codegen, WF_U32, pass->sorting->rows * pass->left * pass->item_bytes / 4);
}

static void print_merge_sort(wf_codegen *codegen, const wf_part *part, pass pass) {
    do {
        pass.count = pass.left;
        pass.source = pass.target;
        choose_method(&pass, codegen->target->processors);
        pass.target = pass.count <= pass.span ? -1 : item_buffer(codegen, &pass);
        print_pass(codegen, part, &pass);
    } while (pass.target >= 0);
}

/* By digits. Each takes three kernels: one counts its values in each tile, one adds up those counts along the
 * row, and one moves the items. Counts are held as [row][value][tile]. */

/* The entry for the thread's value of the digit, in a table with so many for each value. */
static const char *digit_entry(const block *block, int32_t buffer, bool written, int64_t tiles) {
    wf_routine *routine = block->routine;
    wf_index value = wf_index_scale_add(routine->pool, block->row, THREADS, routine->thread);
    wf_index at = tiles > 1 ? wf_index_scale_add(routine->pool, value, tiles, block->span) : value;
    return wf_phrase(routine, "%s[%s]", wf_pointer(routine, buffer, written),
                     wf_spell_index(routine->pool->arena, at, NULL));
}

/* Gives the table of the tile's counts. */
static const char *print_count(const pass *pass, const block *block) {
    wf_routine *routine = block->routine;
    const char *tallies = wf_shared_array(routine, "tallies", "u32", 4, THREADS);
    wf_line(routine, "%s[thread] = 0;", tallies);
    wf_line(routine, "__syncthreads();");
    wf_wait_for_predecessors(routine);
    intake in = open_intake(pass, block);
    wf_emitter *emitter = in.sweep.emitter;
    const char *digit =
        pass->source_digits < 0
            ? wf_phrase(routine, "(u8)(format::key(%s) >> %d)", spell_item(pass, &in), pass->shift)
            : wf_phrase(routine, "%s[%s]", wf_pointer(routine, pass->source_digits, false),
                        wf_code(emitter, in.stored_at));
    const char *steps = wf_loops(emitter, WF_BY_STEP),
               *held = wf_declare(emitter, "u32", "digits", WF_BY_STEP);
    wf_line(routine, "%s%s = %s ? %s : 0;", steps, held, wf_code(emitter, in.real), digit);
    wf_line(routine, "%s%satomicAdd(&%s[%s], 1u);", steps, wf_if(emitter, in.real), tallies, held);
    wf_close_sweep(&in.sweep);
    wf_line(routine, "__syncthreads();");
    return tallies;
}

static void print_digit(wf_codegen *codegen, const wf_part *part, pass pass) {
    int64_t tiles = wf_div_up(pass.count, pass.span), values = pass.sorting->rows * THREADS;
    int32_t counts = wf_scratch_buffer(codegen, WF_U32, values * tiles),
            earlier = wf_scratch_buffer(codegen, WF_U32, values * tiles),
            totals = wf_scratch_buffer(codegen, WF_U32, values);
    pass.method = COUNT;
    block block = start_block(codegen, part, &pass);
    const char *tallies = print_count(&pass, &block);
    wf_line(block.routine, "%s = %s[thread];", digit_entry(&block, counts, true, tiles), tallies);

    wf_routine *adder = wf_routine_start(codegen, part, "add_counts", (wf_grid){values, .threads = THREADS});
    wf_require_header(adder, wf_source_sort_cuh);
    wf_require_header(adder, wf_source_radix_cuh);
    const char *slots = wf_shared_array(adder, "slots", "u32", 4, 8),
               *first = wf_spell_index(codegen->pool->arena,
                                       wf_index_affine(codegen->pool, adder->block, tiles, 0), NULL);
    wf_wait_for_predecessors(adder);
    const char *from = wf_pointer(adder, counts, false);
    wf_line(adder, "const u32 total = add_up_tiles<%" PRId64 ">(&%s[%s], &%s[%s], %s);", tiles, from, first,
            wf_pointer(adder, earlier, true), first, slots);
    wf_line(adder, "if (thread == 0) %s[block] = total;", wf_pointer(adder, totals, true));

    pass.method = DISTRIBUTE;
    block = start_block(codegen, part, &pass);
    wf_require_header(block.routine, wf_source_radix_cuh);
    tallies = wf_shared_array(block.routine, "tallies", "u32", 4, 8 * THREADS + 8);
    wf_line(block.routine, "const radix<item, format, %d, %d> digits = {%s, %s};", pass.held, pass.shift,
            block.cells, tallies);
    wf_wait_for_predecessors(block.routine);
    print_fill(&pass, &block);
    wf_line(block.routine, "__syncthreads();");
    block.routine->resident_blocks = pass.item_bytes > 8 ? 3 : 4;
    const char *in_row = digit_entry(&block, totals, false, 1);
    wf_line(block.routine, "digits.order(%s, %s);", in_row, digit_entry(&block, earlier, false, tiles));
    wf_line(block.routine, "__syncthreads();");
    print_drain(&pass, &block);
}

static void print_radix_sort(wf_codegen *codegen, const wf_part *part, pass pass) {
    pass.held = HELD_FOR_DIGITS;
    pass.count = pass.left;
    pass.span = pass.kept = (int64_t)THREADS * pass.held;
    for (; pass.shift < pass.sorting->bits; pass.shift += DIGIT_BITS) {
        pass.source = pass.target;
        pass.source_digits = pass.target_digits;
        pass.target = pass.shift + DIGIT_BITS < pass.sorting->bits ? item_buffer(codegen, &pass) : -1;
        pass.target_digits = pass.target >= 0 && pass.item_bytes > 8
                                 ? wf_scratch_buffer(codegen, WF_U8, pass.sorting->rows * pass.left)
                                 : -1;
        print_digit(codegen, part, pass);
    }
}

/* A digit moves the items in a third more time than a merge does, in three launches for one. The first sort
 * of tiles costs as much as two merges. */
static bool is_faster_by_digits(const wf_target *target, const pass *pass) {
    const wf_sorting *sorting = pass->sorting;
    int64_t tiles = wf_div_up(sorting->length, (int64_t)THREADS * most_held(pass));
    double moving = 2.0 * (double)(sorting->rows * sorting->length * pass->item_bytes) / target->bytes_per_ns;
    return tiles > 1 && sorting->wanted == sorting->length &&
           (double)wf_div_up(sorting->bits, DIGIT_BITS) * (1.33 * moving + 3 * target->launch_ns) <
               (wf_bits_below(tiles) + 2) * (moving + target->launch_ns);
}

void wf_print_sort(wf_codegen *codegen, const wf_part *part, const wf_sorting *sorting) {
    int32_t bits = sorting->bits + wf_bits_below(sorting->length);
    int32_t item_bytes = bits <= 32 ? 4 : bits <= 64 ? 8 : 16;
    pass first = {sorting, item_bytes, .left = sorting->length, .target = -1, .target_digits = -1};
    (is_faster_by_digits(codegen->target, &first) ? print_radix_sort : print_merge_sort)(codegen, part,
                                                                                         first);
}
