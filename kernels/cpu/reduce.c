/* Reductions on a CPU. Lanes run along a row, which stays in arrays between dependent reductions if it is
 * short; or across neighbouring rows, when those are neighbours in memory or a row is too short for lanes.
 * Totals of all but the shortest f32 sums and products are kept in f64, so that they do not drift however
 * long the row. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/cpu/batch.h"
#include "kernels/cpu/digits.h"
#include "kernels/cpu/strips.h"
#include "kernels/footprint.h"
#include "kernels/passes.h"
#include "kernels/schedule.h"

enum { LONGEST_HELD_ROW = 4096, STRIP = 1024, SHORTEST_RUN = 8, LONGEST_PLAIN_SUM = 16 };
enum {
    MOST_KEPT_BYTES = 1 << 18,
    UNCACHED_BYTES = 1 << 24,
    FEWEST_PREFETCHED_STREAMS = 3,
    LONGEST_PREFETCHED_ROW = 1 << 15
};

/* A value that one pass leaves for later ones, in an array that is as long as the row. */
typedef struct kept_value {
    wf_value value;
    int32_t pass;
    const char *array;
} kept_value;

typedef struct printer {
    wf_emitter *emitter;
    bool along, prefetches;
    wf_index chunk;
    wf_index outer, inner; /* the digits of the axis that has the lanes */
    int64_t run, strips;   /* the extent of `inner`, and how many strips it takes */
    int64_t trips;         /* over a whole row */
    wf_passes passes;
    WF_ARRAY(kept_value) kept;
    const char **cross_totals; /* the chunk's own, down each column */
} printer;

static wf_dtype total_dtype(const wf_part *part, const wf_instruction *reduction) {
    if (reduction->dtype == WF_BOOL) return WF_U8; /* compilers do not vectorise over bool */
    bool is_long = part->fold.columns > LONGEST_PLAIN_SUM || reduction->marks & WF_MARK_COLUMN;
    return (reduction->op == WF_OP_ADD || reduction->op == WF_OP_MUL) && reduction->dtype == WF_F32 && is_long
               ? WF_F64
               : reduction->dtype;
}

static void bind_strip(const printer *printer, wf_index strip) {
    wf_indices *pool = printer->emitter->routine->pool;
    wf_cpu_bind(printer->emitter, printer->outer, wf_index_div(pool, strip, printer->strips));
    wf_cpu_bind(printer->emitter, printer->inner,
                wf_cpu_strip(printer->emitter, wf_index_mod(pool, strip, printer->strips), printer->run));
}

/* Opens a loop over one chunk's even share of `count`, and gives the position among them all. */
static wf_index open_share(const printer *printer, const char *stem, int64_t count, int64_t chunks) {
    wf_routine *routine = printer->emitter->routine;
    int64_t share = wf_div_up(count, wf_most(chunks, 1));
    wf_index at = wf_open_loop(routine, stem, share);
    if (chunks) at = wf_index_scale_add(routine->pool, printer->chunk, share, at);
    if (share * chunks > count)
        wf_line(routine, "if (!%s) break;",
                wf_code(printer->emitter, wf_index_below(routine->pool, at, count)));
    return at;
}

/* Opens the loop over the chunk's share of the row, and binds the column. */
static void open_trips(const printer *printer) {
    wf_routine *routine = printer->emitter->routine;
    wf_index trip = open_share(printer, "trip", printer->trips, routine->part->fold.chunks);
    if (printer->along)
        bind_strip(printer, trip);
    else
        wf_cpu_bind(printer->emitter, routine->part->column, trip);
}

/* With `folds`, all lanes go into one total. Compilers vectorise a fold of integers by themselves. */
static void print_accumulation(wf_emitter *emitter, const wf_instruction *reduction, const char *total,
                               bool folds) {
    wf_routine *routine = emitter->routine;
    const char *value = emitter->names[reduction->operands[0]], *loop = wf_loops(emitter, WF_BY_LANE);
    bool drifts = reduction->op == WF_OP_MUL && reduction->dtype == WF_F32 &&
                  routine->part->fold.columns > LONGEST_HELD_ROW;
    if (folds && wf_is_float(reduction->dtype)) {
        value = wf_phrase(routine, "fold_%s%s_%s(%s, %s)", drifts ? "long_" : "", wf_ops[reduction->op].name,
                          wf_register_type(reduction->dtype),
                          wf_cpu_array_of(emitter, reduction->operands[0]), emitter->lane_count);
        loop = "";
    } else if (folds) {
        loop = wf_phrase(routine, "for (int lane = 0; lane < %s; lane++) ", emitter->lane_count);
    }
    wf_op op = reduction->op;
    if (reduction->dtype == WF_BOOL && (op == WF_OP_MIN || op == WF_OP_MAX))
        op = op == WF_OP_MIN ? WF_OP_AND : WF_OP_OR;
    wf_line(routine, "%s%s = %s;", loop, total,
            wf_spell_combine(routine->pool->arena, op, total_dtype(routine->part, reduction), total, value));
}

/* A pointer to the lanes of a half type in memory, if the value is those or their widening; else NULL. */
static const char *halves_in_memory(wf_emitter *emitter, wf_value value, wf_dtype *dtype) {
    const wf_instruction *code = emitter->part->code.items;
    if (code[value].kind == WF_IR_COMPUTE && code[value].op == WF_OP_CAST && code[value].dtype == WF_F32)
        value = code[value].operands[0];
    *dtype = code[value].dtype;
    return wf_is_half(*dtype) ? wf_cpu_lanes_in_memory(emitter, value) : NULL;
}

/* Extremes of a half type need no widening, and sums of its elements or their products widen as they go.
 * False, with nothing printed, unless the operands lie in memory. */
static bool print_fold_of_halves(const printer *printer, const wf_instruction *reduction, const char *total) {
    wf_emitter *emitter = printer->emitter;
    wf_routine *routine = emitter->routine;
    const wf_instruction *term = &emitter->part->code.items[reduction->operands[0]];
    bool held = printer->trips == 1 && printer->passes.list.count > 1; /* and so widened for later passes */
    bool sums = reduction->op == WF_OP_ADD && reduction->dtype == WF_F32 && !held;
    bool multiplies = sums && term->kind == WF_IR_COMPUTE && term->op == WF_OP_MUL;
    if (!sums && !wf_is_half(reduction->dtype)) return false; /* only extremes are taken in a half type */
    wf_dtype dtype, other;
    const char *x = halves_in_memory(emitter, (multiplies ? term : reduction)->operands[0], &dtype);
    if (!x) return false;
    const char *type = wf_dtype_name(dtype), *op = wf_ops[reduction->op].name, *count = emitter->lane_count;
    if (multiplies) {
        const char *y = halves_in_memory(emitter, term->operands[1], &other);
        if (!y || other != dtype) return false;
        wf_line(routine, "%s += dot_%s(%s, %s, %s);", total, type, x, y, count);
    } else if (sums) {
        wf_line(routine, "%s += sum_%s(%s, %s);", total, type, x, count);
    } else {
        wf_line(routine, "%s = %s_f32(%s, fold_%s_%s(%s, %s));", total, op, total, op, type, x, count);
    }
    return true;
}

/* The entry for each lane's point, in an array that holds a row, or a strip of rows. */
static const char *at_column(const printer *printer, const char *array) {
    wf_emitter *emitter = printer->emitter;
    wf_indices *pool = emitter->routine->pool;
    wf_index entry = printer->along
                         ? wf_index_scale_add(pool, printer->outer, printer->run, printer->inner)
                         : wf_index_scale_add(pool, emitter->part->column, emitter->lanes, emitter->lane);
    return wf_phrase(emitter->routine, "%s[%s]", array, wf_code(emitter, wf_bound_index(emitter, entry)));
}

static void print_cross_accumulation(const printer *printer) {
    wf_emitter *emitter = printer->emitter;
    const wf_values *reductions = &printer->passes.cross_reductions;
    for (int32_t i = 0; i < reductions->count; i++) {
        const wf_instruction *reduction = &emitter->part->code.items[reductions->items[i]];
        wf_emit(emitter, reduction->operands, 1);
        print_accumulation(emitter, reduction, at_column(printer, printer->cross_totals[i]), false);
    }
}

static void supply_total(wf_emitter *emitter, wf_value value, const char *total, uint64_t varies) {
    const wf_instruction *reduction = &emitter->part->code.items[value];
    total = wf_spell_cast(emitter->routine->pool->arena, total_dtype(emitter->part, reduction),
                          reduction->dtype, total);
    wf_supply(emitter, value, wf_phrase(emitter->routine, "(%s)", total), varies);
}

/* The first pass loads a row and the last stores it, which would leave memory idle in between, if there are
 * more streams than the processor follows by itself. So the passes share out the fetching of this row's
 * targets, and of the next row. */
static void print_prefetches(const printer *printer, int32_t number) {
    wf_emitter *emitter = printer->emitter;
    wf_indices *pool = emitter->routine->pool;
    const wf_part *part = emitter->part;
    int32_t last = printer->passes.list.count - 1, loads = 0, stores = 0;
    for (wf_value value = 0; value < part->code.count; value++) {
        const wf_instruction *access = &part->code.items[value];
        if (!wf_touches_memory(access) || !(access->marks & WF_MARK_ROW) || !(access->marks & WF_MARK_COLUMN))
            continue;
        if (access->kind == WF_IR_STORE && number == last - 1 - stores++ % last)
            wf_cpu_prefetch(emitter, value, access->index);
        if (access->kind == WF_IR_LOAD && number == last - loads++ % last)
            wf_cpu_prefetch(
                emitter, value,
                wf_index_substitute(pool, access->index, part->row, wf_index_affine(pool, part->row, 1, 1)));
    }
}

/* The reductions and stores of a pass. */
static wf_values users_in(const printer *printer, int32_t number) {
    wf_arena *arena = printer->emitter->routine->pool->arena;
    const wf_pass *pass = &printer->passes.list.items[number];
    wf_values users = {0};
    WF_EACH (user, pass->reductions) (void)WF_PUSH(arena, users, *user);
    WF_EACH (user, pass->stores) (void)WF_PUSH(arena, users, *user);
    if (number == printer->passes.list.count - 1)
        WF_EACH (user, printer->passes.cross_reductions) (void)WF_PUSH(arena, users, *user);
    return users;
}

typedef struct span {
    int32_t first, last;
} span;

typedef struct demand {
    span *spans; /* by value: the passes that need it */
    span passes;
} demand;

static void add_demand(wf_value value, void *context) {
    const demand *demand = context;
    span *span = &demand->spans[value];
    span->first = (int32_t)wf_least(span->first, demand->passes.first);
    span->last = (int32_t)wf_most(span->last, demand->passes.last);
}

/* Whether a float takes a math function, or a load for each element, perhaps with padding. */
static bool is_costly(const printer *printer, wf_value value) {
    const wf_instruction *code = printer->emitter->part->code.items, *source = &code[value];
    if (!wf_is_float(source->dtype) || printer->emitter->values[value].bits_used) return false;
    if (source->kind == WF_IR_COMPUTE && source->op == WF_OP_WHERE) source = &code[source->operands[1]];
    if (source->kind != WF_IR_LOAD) return wf_cpu_calls_library(source);
    return imaxabs(wf_stride_along(source->index, printer->inner)) > 2 ||
           wf_run_length(source->index, printer->inner) < printer->run;
}

/* Passes that loop compute again what they share, unless it is costly. */
static void declare_kept(printer *printer) {
    wf_routine *routine = printer->emitter->routine;
    const wf_part *part = routine->part;
    int64_t room = MOST_KEPT_BYTES,
            count = part->fold.columns * (printer->along ? 1 : printer->emitter->lanes);
    span *spans = WF_NEW(routine->pool->arena, span, part->code.count);
    for (wf_value value = 0; value < part->code.count; value++) spans[value] = (span){INT32_MAX, -1};
    for (int32_t pass = 0; pass < printer->passes.list.count; pass++) {
        wf_values users = users_in(printer, pass);
        WF_EACH (user, users)
            wf_instruction_needs(&part->code.items[*user], add_demand, &(demand){spans, {pass, pass}});
    }
    for (wf_value value = part->code.count - 1; value >= 0; value--) {
        const wf_instruction *shared = &part->code.items[value];
        span passes = spans[value];
        if (passes.last < 0 || !(shared->marks & WF_MARK_COLUMN)) continue;
        int64_t bytes = count * wf_dtype_size(wf_compute_dtype(shared->dtype));
        if (passes.first < passes.last && bytes <= room && is_costly(printer, value)) {
            room -= bytes;
            kept_value kept = {value, passes.last = passes.first, wf_fresh_name(routine, "kept")};
            wf_line(routine, "LINE_ALIGNED %s %s[%" PRId64 "];", wf_register_type(shared->dtype), kept.array,
                    count);
            (void)WF_PUSH(routine->pool->arena, printer->kept, kept);
        }
        wf_instruction_needs(shared, add_demand, &(demand){spans, passes});
    }
}

/* Opens a pass's loop, with the values that earlier passes have kept. */
static void open_pass(const printer *printer, int32_t number) {
    open_trips(printer);
    WF_EACH (kept, printer->kept)
        if (kept->pass < number)
            wf_supply(printer->emitter, kept->value, at_column(printer, kept->array), WF_BY_LANE);
    wf_values users = users_in(printer, number);
    wf_limit_users(printer->emitter, WF_MARK_COLUMN, users.items, users.count);
    WF_EACH (kept, printer->kept) {
        if (kept->pass != number) continue;
        wf_emitter *emitter = printer->emitter;
        wf_emit(emitter, &kept->value, 1);
        wf_line(emitter->routine, "%s%s = %s;", wf_loops(emitter, WF_BY_LANE),
                at_column(printer, kept->array), emitter->names[kept->value]);
    }
}

static void print_pass(const printer *printer, int32_t number) {
    const wf_pass *pass = &printer->passes.list.items[number];
    bool is_last = number == printer->passes.list.count - 1;
    wf_emitter *emitter = printer->emitter;
    wf_routine *routine = emitter->routine;
    wf_arena *arena = routine->pool->arena;
    const wf_part *part = routine->part;
    uint64_t by_row = printer->along ? 0 : WF_BY_LANE;
    const char **totals = WF_NEW(arena, const char *, pass->reductions.count);
    for (int32_t i = 0; i < pass->reductions.count; i++) {
        const wf_instruction *reduction = &part->code.items[pass->reductions.items[i]];
        totals[i] =
            wf_declare(emitter, wf_register_type(total_dtype(routine->part, reduction)), "total", by_row);
        wf_line(routine, "%s%s = %s;", wf_loops(emitter, by_row), totals[i],
                wf_spell_identity(arena, reduction->op, reduction->dtype));
    }

    bool loops = printer->trips > 1 || part->fold.chunks;
    wf_emit_invariants(emitter, part->stores.items, part->stores.count, WF_MARK_COLUMN);
    if (loops) open_pass(printer, number);
    if (printer->prefetches) print_prefetches(printer, number);
    /* A loop that only copies keeps more loads in flight than one that also updates each lane's total. */
    WF_EACH (root, pass->roots) emitter->values[*root].used_by_lane |= !printer->along;
    if (!printer->along || pass->reductions.count != 1 ||
        !print_fold_of_halves(printer, &part->code.items[pass->reductions.items[0]], totals[0])) {
        wf_emit(emitter, pass->roots.items, pass->roots.count);
        for (int32_t i = 0; i < pass->reductions.count; i++)
            print_accumulation(emitter, &part->code.items[pass->reductions.items[i]], totals[i],
                               printer->along);
    }
    if (is_last) print_cross_accumulation(printer);
    wf_emit_stores(emitter, pass->stores.items, pass->stores.count, wf_index_constant(routine->pool, 1));
    if (loops) {
        wf_close(routine);
        wf_forget(emitter, WF_MARK_COLUMN);
    }
    for (int32_t i = 0; i < pass->reductions.count; i++)
        supply_total(emitter, pass->reductions.items[i], totals[i], by_row);
}

/* One row, or one strip of rows. */
static void print_rows(const printer *printer, wf_index number) {
    wf_emitter *emitter = printer->emitter;
    wf_indices *pool = emitter->routine->pool;
    if (printer->along) wf_cpu_bind(emitter, emitter->part->row, number);
    if (!printer->along || printer->trips == 1)
        bind_strip(printer, printer->along ? wf_index_constant(pool, 0) : number);
    if (!printer->along) wf_cpu_print_digits(emitter, WF_MARK_ROW);
    for (int32_t pass = 0; pass < printer->passes.list.count; pass++) print_pass(printer, pass);
    wf_emit_stores(emitter, printer->passes.row_stores.items, printer->passes.row_stores.count,
                   wf_index_constant(pool, 1));
}

/* A chunk takes its share of the rows in turn, and keeps totals down the columns. Those may be too many for
 * the stack. */
static void print_rows_with_cross_totals(printer *printer) {
    wf_routine *routine = printer->emitter->routine;
    const wf_part *part = routine->part;
    const wf_passes *passes = &printer->passes;
    int64_t width = part->fold.columns, pitch = wf_round_up(width, WF_LINE_BYTES);
    printer->cross_totals = WF_NEW(routine->pool->arena, const char *, passes->cross_reductions.count);
    for (int32_t i = 0; i < passes->cross_reductions.count; i++) {
        const wf_instruction *reduction = &part->code.items[passes->cross_reductions.items[i]];
        wf_dtype dtype = total_dtype(part, reduction);
        const char *totals = printer->cross_totals[i] = wf_fresh_name(routine, "totals");
        wf_line(routine, "%s *const %s = &%s[unit * %" PRId64 "];", wf_register_type(dtype), totals,
                wf_pointer(
                    routine,
                    wf_scratch_buffer(routine->codegen, wf_compute_dtype(dtype), part->cross_chunks * pitch),
                    true),
                pitch);
        wf_line(routine, "EACH(column, %" PRId64 ") %s[column] = %s;", width, totals,
                wf_spell_identity(routine->pool->arena, reduction->op, reduction->dtype));
    }
    print_rows(printer, open_share(printer, "turn", part->fold.rows, part->cross_chunks));
    wf_close(routine);

    wf_emitter *emitter = printer->emitter = wf_emitter_new(routine, printer->emitter->lanes, 1);
    wf_cpu_bind(emitter, part->chunk, printer->chunk);
    open_trips(printer);
    for (int32_t i = 0; i < passes->cross_reductions.count; i++)
        supply_total(emitter, passes->cross_reductions.items[i], at_column(printer, printer->cross_totals[i]),
                     WF_BY_LANE);
    wf_emit_stores(emitter, passes->cross_stores.items, passes->cross_stores.count,
                   wf_index_constant(routine->pool, 1));
    wf_close(routine);
}

/* A row is held whole if it can be, for later passes. Many prefetches at once stall, so they are worth cheap
 * work done twice.
 */
static int64_t most_lanes(const printer *printer, const wf_part *part) {
    if (!printer->along) return part->fold.chunks ? STRIP : STRIP / 2;
    if (printer->prefetches) return STRIP / 2;
    return printer->run <= LONGEST_HELD_ROW && printer->passes.list.count > 1 ? printer->run : STRIP;
}

void wf_schedule_cpu_reduce(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const wf_fold *fold = &part->fold;
    int64_t column_run = wf_part_run_length(part, part->column),
            row_run = wf_part_run_length(part, part->row);
    printer printer = {.along = wf_rows_run_along_memory(part)
                                    ? column_run >= 2 * SHORTEST_RUN || column_run >= row_run
                                    : (row_run < SHORTEST_RUN || wf_cpu_stalls_calls(part, row_run)) &&
                                          column_run > row_run};
    /* A small window is too few lanes, however short the runs across windows are. */
    if (column_run < SHORTEST_RUN && fold->columns <= LONGEST_PLAIN_SUM && fold->columns > column_run &&
        fold->rows > fold->columns)
        printer.along = false;
    printer.along |= part->cross_chunks > 0;
    printer.passes = wf_find_passes(pool->arena, part);
    printer.prefetches =
        printer.along && printer.passes.list.count > 1 && part->bytes >= UNCACHED_BYTES &&
        fold->columns <= LONGEST_PREFETCHED_ROW &&
        wf_streams_along(part, part->column, WF_MARK_ROW | WF_MARK_COLUMN).count >= FEWEST_PREFETCHED_STREAMS;
    wf_index axis = printer.along ? part->column : part->row, unit;
    int64_t extent = axis->is.high + 1;
    printer.run = wf_cpu_run_length(part, axis);
    printer.outer = wf_index_variable(pool, "outer", extent / printer.run, axis->is.marks);
    printer.inner = wf_index_variable(pool, "inner", printer.run, axis->is.marks);
    wf_part_substitute(pool, part, axis, wf_index_scale_add(pool, printer.outer, printer.run, printer.inner));

    int32_t lanes = wf_cpu_lanes(part, wf_least(printer.run, most_lanes(&printer, part)));
    printer.strips = wf_div_up(printer.run, lanes);
    int64_t strips = extent / printer.run * printer.strips, chunks = wf_most(fold->chunks, 1);
    int64_t row_units = printer.along ? fold->rows : strips;
    printer.trips = printer.along ? strips : fold->columns;

    int64_t units = part->cross_chunks ? part->cross_chunks : row_units * chunks;
    double operations =
        (double)lanes * (double)(printer.trips * row_units) / (double)units * (double)wf_part_cost(part);
    wf_routine *routine =
        wf_cpu_start(codegen, part, printer.along ? "rows" : "columns", units, operations, &unit);
    routine->details =
        wf_phrase(routine, "%d lanes, %" PRId64 " trips", lanes, wf_div_up(printer.trips, chunks));
    printer.emitter = wf_emitter_new(routine, lanes, 1);
    printer.chunk = part->cross_chunks ? unit : wf_index_div(pool, unit, row_units);
    wf_cpu_bind(printer.emitter, part->chunk, printer.chunk);
    if (printer.trips > 1) declare_kept(&printer);
    if (part->cross_chunks)
        print_rows_with_cross_totals(&printer);
    else
        print_rows(&printer, wf_index_mod(pool, unit, row_units));
    wf_close(routine);
}
