/* Reductions on a GPU. A team of threads shares each row: part of a warp, a block, or a cluster of blocks.
 * If the row fits the team's registers it is read once, however many reductions depend on one another.
 * Lanes and neighbouring threads follow memory, which is along the row or across neighbouring rows. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/layout.h"
#include "kernels/passes.h"
#include "kernels/schedule.h"

extern const char wf_source_reduce_cuh[];

enum {
    HELD_BYTES = 128, /* of loaded values, in a thread's registers */
    MAX_THREAD_COST = 4096,
    LEAST_POINTS = 4, /* fewer for each thread would only add shuffles */
};

typedef struct team {
    bool along;
    bool shifted; /* a row's lanes start early, at an aligned address */
    int32_t lanes, steps, threads, cluster;
    int32_t width; /* threads of each block on one row */
    int64_t trips;
} team;

/* What the choice of a team rests on. */
typedef struct workload {
    int64_t rows, columns; /* a chunk counts as a row */
    int64_t held;          /* points that a thread can keep */
    int64_t points;        /* that a thread should take, to leave the device full */
    int64_t lanes;         /* that fill the widest access */
    bool rereads;          /* there is more than one pass */
    int64_t cluster, processors;
} workload;

static workload measure(const wf_codegen *codegen, const wf_part *part, const wf_passes *passes, bool along) {
    const wf_target *target = codegen->target;
    wf_streams streams =
        wf_streams_along(part, along ? part->column : part->row, part->row->is.marks | WF_MARK_COLUMN);
    int64_t chunks = wf_most(part->fold.chunks, 1), bytes = 0, reductions = 0;
    WF_EACH (instruction, part->code) {
        reductions += instruction->kind == WF_IR_REDUCE;
        if (instruction->kind == WF_IR_LOAD && instruction->marks & WF_MARK_COLUMN)
            bytes += wf_most(wf_dtype_size(instruction->dtype), 2);
    }
    workload work = {
        part->fold.rows * chunks, wf_div_up(part->fold.columns, chunks), .rereads = passes->list.count > 1,
        .cluster = reductions && chunks == 1 ? target->cluster : 1, .processors = target->processors};
    work.held =
        wf_power_below(wf_least(HELD_BYTES / wf_most(bytes, 4), MAX_THREAD_COST / wf_part_cost(part)));
    work.points = wf_least(
        wf_power_below(wf_most(work.rows * work.columns / (work.processors * 512), LEAST_POINTS)), work.held);
    work.lanes = wf_least(streams.count ? WF_VECTOR_BYTES / streams.widest : 1, work.points);
    /* Across rows each lane has results of its own, and each result has slots in shared memory. */
    if (!along) work.lanes = wf_least(work.lanes, wf_power_below(16 / wf_most(reductions, 1)));
    return work;
}

/* Grows a block, or a cluster, to so many threads, where that fills the device or keeps a row on chip. */
static void widen(team *team, const workload *work, int64_t blocks, int64_t threads) {
    bool spread = blocks < work->processors;
    team->threads =
        (int32_t)wf_within(threads, WF_USUAL_THREADS, spread || work->rereads ? 512 : WF_USUAL_THREADS);
    int64_t cluster = work->rereads && team->along ? work->cluster
                      : spread                     ? wf_power_above(2 * work->processors / blocks)
                                                   : 1;
    team->cluster = (int32_t)wf_within(threads / team->threads, 1, wf_least(cluster, work->cluster));
    if (threads > (int64_t)team->threads * team->cluster && (spread || work->rereads)) team->threads = 1024;
}

static void count_steps(team *team, const workload *work, int64_t slices) {
    int64_t steps = wf_div_up(slices, (int64_t)team->width * team->cluster),
            most = wf_most(work->held / team->lanes, 1);
    team->trips = steps <= most ? 1 : wf_div_up(steps, wf_least(most, 4));
    team->steps = (int32_t)wf_div_up(steps, team->trips);
}

static team team_along(const wf_part *part, const workload *work) {
    team team = {.along = true, .lanes = (int32_t)work->lanes};
    int64_t run = wf_part_run_length(part, part->column);
    if (run < 16 * work->lanes || (part->fold.rows > 1 && part->fold.shape.rank > 2))
        team.lanes = (int32_t)wf_gcd(team.lanes, run);
    team.shifted = part->fold.rows > 1 && part->fold.columns % team.lanes;

    int64_t vectors = wf_div_up(work->columns + (team.shifted ? team.lanes - 1 : 0), team.lanes);
    /* However narrow the row, neighbouring threads should share its cache lines. */
    int64_t threads = wf_most(wf_power_above(wf_div_up(vectors, work->points / team.lanes)),
                              wf_least(wf_power_below(vectors / 2), 8));
    widen(&team, work, work->rows, threads);
    team.width = (int32_t)wf_least(threads, team.threads);
    count_steps(&team, work, vectors + (part->fold.chunks != 0));
    return team;
}

static team team_across(const wf_part *part, const workload *work) {
    team team = {.lanes = (int32_t)wf_gcd(work->lanes, wf_part_run_length(part, part->row))};
    int64_t vectors = part->fold.rows / team.lanes, chunks = work->rows / part->fold.rows;
    int64_t width = wf_power_above(wf_div_up(work->columns, wf_most(work->points / team.lanes, 2)));

    /* Threads side by side: a warp's worth, or fewer to make more blocks, down to one sector of memory. */
    int64_t abreast = wf_least(wf_power_above(vectors), 32),
            fewest = wf_most(2, 2 * work->lanes / team.lanes);
    while (abreast > fewest &&
           wf_div_up(vectors, abreast) * chunks * (abreast > 8 ? 1 : work->cluster) < 2 * work->processors)
        abreast /= 2;
    widen(&team, work, wf_div_up(vectors, abreast) * chunks, abreast * width);
    team.threads = (int32_t)wf_least(team.threads, 512);
    team.width = (int32_t)wf_least(width, team.threads / abreast);
    count_steps(&team, work, work->columns);
    return team;
}

typedef struct printer {
    wf_routine *routine;
    wf_emitter *emitter;
    team team;
    wf_index row, member, rank, chunk;
    uint64_t by_row; /* what a row's values vary by */
    int32_t posts;   /* results that each row has in shared memory, or 1 if shuffles suffice */
    bool cluster_started;
} printer;

/* Binds the column for one trip, and gives the condition for a point to be real. */
static wf_index bind_column(const printer *printer, wf_index trip) {
    wf_indices *pool = printer->routine->pool;
    const wf_part *part = printer->routine->part;
    const team *team = &printer->team;
    wf_index column = wf_index_scale_add(pool, trip, wf_most(part->fold.chunks, 1), printer->chunk);
    column = wf_index_scale_add(pool, column, team->cluster, printer->rank);
    column = wf_index_scale_add(pool, column, team->steps, printer->emitter->step);
    column = wf_index_scale_add(pool, column, team->width, printer->member);
    if (team->along) column = wf_index_scale_add(pool, column, team->lanes, printer->emitter->lane);
    if (team->shifted) {
        /* Back by the row's start modulo the lanes, spelt so that the row's start cancels. */
        wf_index excess = wf_index_affine(pool, printer->row, part->fold.columns % team->lanes, 0);
        column = wf_index_scale_add(pool, wf_index_div(pool, excess, team->lanes), team->lanes,
                                    wf_index_scale_add(pool, excess, -1, column));
    }
    wf_bind(printer->emitter, part->column, column);
    return wf_index_inside(pool, column, part->fold.columns);
}

/* Combines the team's totals, which then stand for the pass's reductions. */
static void print_exchange(printer *printer, const wf_pass *pass, const char *const *totals) {
    wf_routine *routine = printer->routine;
    const char *lanes = wf_loops(printer->emitter, printer->by_row);
    const char **combines = WF_NEW(routine->pool->arena, const char *, 2 * pass->reductions.count),
               **slots = combines + pass->reductions.count;
    int32_t per_lane = printer->posts * (printer->team.threads / printer->team.width);
    if (printer->team.cluster > 1 && !printer->cluster_started) wf_line(routine, "cluster_await();");
    printer->cluster_started = true;

    for (int32_t i = 0; i < pass->reductions.count; i++) {
        const wf_instruction *reduction = &routine->part->code.items[pass->reductions.items[i]];
        const char *type = wf_register_type(reduction->dtype);
        combines[i] = wf_fresh_name(routine, wf_ops[reduction->op].name);
        wf_line(routine, "const auto %s = [](%s a, %s b) -> %s { return %s; };", combines[i], type, type,
                type, wf_spell_combine(routine->pool->arena, reduction->op, reduction->dtype, "a", "b"));
        wf_line(routine, "%s%s = sharers::in_warp(%s, %s);", lanes, totals[i], totals[i], combines[i]);
        wf_supply(printer->emitter, pass->reductions.items[i], totals[i], printer->by_row);
        if (printer->posts == 1) continue;
        slots[i] = wf_shared_array(routine, "slots", type, wf_dtype_size(wf_compute_dtype(reduction->dtype)),
                                   (int64_t)per_lane * (*lanes ? printer->team.lanes : 1));
        if (*lanes) slots[i] = wf_phrase(routine, "%s + lane * %d", slots[i], per_lane);
        wf_line(routine, "%ssharers::post(%s, %s, %s);", lanes, totals[i], slots[i],
                wf_code(printer->emitter, printer->rank));
    }
    if (printer->posts == 1) return;
    wf_line(routine, printer->team.cluster > 1 ? "cluster_sync();" : "__syncthreads();");
    for (int32_t i = 0; i < pass->reductions.count; i++)
        wf_line(routine, "%s%s = sharers::collect(%s, %s);", lanes, totals[i], slots[i], combines[i]);
}

static void print_pass(printer *printer, const wf_pass *pass, wf_index row_guard) {
    wf_routine *routine = printer->routine;
    wf_emitter *emitter = printer->emitter;
    wf_arena *arena = routine->pool->arena;
    const wf_instruction *code = routine->part->code.items;
    const char **totals = WF_NEW(arena, const char *, pass->reductions.count);
    for (int32_t i = 0; i < pass->reductions.count; i++) {
        const wf_instruction *reduction = &code[pass->reductions.items[i]];
        totals[i] = wf_declare(emitter, wf_register_type(reduction->dtype), "total", printer->by_row);
        wf_line(routine, "%s%s = %s;", wf_loops(emitter, printer->by_row), totals[i],
                wf_spell_identity(arena, reduction->op, reduction->dtype));
    }

    bool loops = printer->team.trips > 1;
    wf_emit_invariants(emitter, routine->part->stores.items, routine->part->stores.count, WF_MARK_COLUMN);
    wf_index real = bind_column(printer, loops ? wf_open_loop(routine, "trip", printer->team.trips)
                                               : wf_index_constant(routine->pool, 0));
    wf_emit(emitter, pass->roots.items, pass->roots.count);
    for (int32_t i = 0; i < pass->reductions.count; i++) {
        const wf_instruction *reduction = &code[pass->reductions.items[i]];
        wf_line(routine, "%s%s%s = %s;", wf_loops(emitter, WF_BY_STEP | WF_BY_LANE), wf_if(emitter, real),
                totals[i],
                wf_spell_combine(arena, reduction->op, reduction->dtype, totals[i],
                                 emitter->names[reduction->operands[0]]));
    }
    wf_emit_stores(emitter, pass->stores.items, pass->stores.count,
                   wf_index_and(routine->pool, row_guard, real));
    if (loops) {
        wf_close(routine);
        wf_forget(emitter, WF_MARK_COLUMN);
    }
    if (pass->reductions.count) print_exchange(printer, pass, totals);
}

static printer start_printer(wf_codegen *codegen, const wf_part *part, team team) {
    wf_indices *pool = codegen->pool;
    int32_t abreast = team.threads / team.width, row_lanes = team.along ? 1 : team.lanes;
    int64_t row_blocks = wf_div_up(part->fold.rows, (int64_t)abreast * row_lanes);
    wf_grid grid = {row_blocks * wf_most(part->fold.chunks, 1) * team.cluster, team.threads, team.cluster};
    wf_routine *routine = wf_routine_start(codegen, part, team.along ? "rows" : "columns", grid);
    routine->details = wf_phrase(routine, "%d threads a result, %d x %d points a thread, %" PRId64 " trips",
                                 team.width * team.cluster, team.steps, team.lanes, team.trips);

    printer printer = {routine, wf_emitter_new(routine, team.lanes, team.steps), team,
                       .by_row = team.along ? 0 : WF_BY_LANE};
    int32_t stride = team.along ? 1 : abreast;
    printer.posts = team.width / (int32_t)wf_within(32 / stride, 1, team.width) * team.cluster;
    printer.member = wf_index_mod(pool, wf_index_div(pool, routine->thread, stride), team.width);
    printer.rank = wf_index_mod(pool, routine->block, team.cluster);
    wf_index unit = wf_index_div(pool, routine->block, team.cluster);
    printer.chunk = wf_index_div(pool, unit, row_blocks);
    printer.row = wf_index_scale_add(pool, wf_index_mod(pool, unit, row_blocks), abreast,
                                     team.along ? wf_index_div(pool, routine->thread, team.width)
                                                : wf_index_mod(pool, routine->thread, abreast));
    if (!team.along) printer.row = wf_index_scale_add(pool, printer.row, team.lanes, printer.emitter->lane);
    wf_bind(printer.emitter, part->row, printer.row);
    wf_bind(printer.emitter, part->chunk, printer.chunk);

    wf_require_header(routine, wf_source_reduce_cuh);
    wf_line(routine, "typedef team<%d, %d, %d, %d> sharers;", team.width, stride, team.threads, team.cluster);
    if (team.cluster > 1) wf_line(routine, "cluster_announce();");
    return printer;
}

void wf_schedule_cuda_reduce(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    wf_passes passes = wf_find_passes(pool->arena, part);
    bool along = part->fold.rows == 1 || wf_rows_run_along_memory(part);
    workload work = measure(codegen, part, &passes, along);
    printer printer =
        start_printer(codegen, part, along ? team_along(part, &work) : team_across(part, &work));
    wf_emitter *emitter = printer.emitter;

    /* A short row has registers to spare for everything that can be loaded early. */
    if (printer.team.trips == 1 && printer.team.steps * printer.team.lanes <= 16) {
        bind_column(&printer, wf_index_constant(pool, 0));
        wf_emit_steady_loads(emitter, part->stores.items, part->stores.count);
    }
    wf_wait_for_predecessors(printer.routine);
    wf_index row_guard = wf_index_below(pool, printer.row, part->fold.rows);
    WF_EACH (pass, passes.list) print_pass(&printer, pass, row_guard);

    /* One thread stores a row's results, which may be in place, after all have loaded the old ones. */
    wf_emit_invariants(emitter, part->stores.items, part->stores.count, WF_MARK_COLUMN);
    if (!printer.cluster_started) wf_line(printer.routine, "__syncthreads();");
    wf_index is_first =
        wf_index_below(pool, wf_index_scale_add(pool, printer.rank, printer.team.width, printer.member), 1);
    wf_emit_stores(emitter, passes.row_stores.items, passes.row_stores.count,
                   wf_index_and(pool, row_guard, is_first));
}
