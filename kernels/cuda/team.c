#include "kernels/cuda/team.h"

#include "base/integer.h"
#include "kernels/footprint.h"

enum {
    HELD_BYTES = 128, /* of loaded values, in a thread's registers */
    BYTES_IN_FLIGHT = 128,
    MAX_THREAD_COST = 4096,
    WARP = 32,
    RESIDENT_WARPS = 64,
    LEAST_POINTS = 4,  /* fewer cheap ones for each thread would only add shuffles */
    SHORT_THREAD = 24, /* instructions */
};

/* What the choice of a team rests on. */
typedef struct workload {
    int64_t rows, columns; /* a chunk counts as a row */
    int64_t bytes;         /* that a point loads, and at least 2 for each load */
    int64_t held;          /* points that a thread can keep */
    int64_t points;        /* that a thread should take, to leave the device full */
    int64_t lanes;         /* that fill the widest access */
    bool rereads;          /* there is more than one pass */
    bool streams;          /* something in memory has an element for each point, unlike a table of pairs */
    bool bytewise;         /* and all such elements are single bytes */
    int64_t cluster, processors;
} workload;

/* On an idle device a kernel lasts as long as one thread's instructions, so dear points get more threads, as
 * far as one block has them. */
static int64_t least_points(const wf_part *part, int64_t columns) {
    int64_t cost = 1;
    WF_EACH (instruction, part->code)
        if (instruction->kind == WF_IR_COMPUTE && instruction->marks & WF_MARK_COLUMN)
            cost += wf_ops[instruction->op].cost;
    return wf_within(wf_most(SHORT_THREAD / cost, wf_power_above(wf_div_up(columns, WF_USUAL_THREADS))), 1,
                     LEAST_POINTS);
}

static workload measure(const wf_codegen *codegen, const wf_part *part, const wf_passes *passes, bool along) {
    const wf_target *target = codegen->target;
    uint64_t both = part->row->is.marks | WF_MARK_COLUMN;
    wf_streams streams = wf_streams_along(part, along ? part->column : part->row, both);
    int64_t chunks = wf_most(part->fold.chunks, 1), bytes = 0, reductions = 0;
    WF_EACH (instruction, part->code) {
        reductions += instruction->kind == WF_IR_REDUCE;
        /* What all rows read alike comes from the cache, when it is wanted. */
        if (instruction->kind == WF_IR_LOAD && (instruction->marks & both) == both)
            bytes += wf_most(wf_dtype_size(instruction->dtype), 2);
    }
    workload work = {
        part->fold.rows * chunks, wf_div_up(part->fold.columns, chunks), .rereads = passes->list.count > 1,
        .cluster = reductions && chunks == 1 ? target->cluster : 1, .processors = target->processors};
    work.streams = streams.count;
    work.bytewise = streams.widest == 1;
    work.bytes = bytes;
    int64_t affordable = MAX_THREAD_COST / wf_part_cost(part);
    work.held = wf_power_below(wf_least(HELD_BYTES / wf_most(bytes, 4), affordable));
    /* A cluster's blocks wait for each other, so a processor needs several small ones to switch between. */
    if (work.rereads && work.cluster > 1 && bytes <= 2 && work.columns > work.held * 512 * 2)
        work.held = wf_power_below(wf_least(2 * work.held, affordable));
    work.points = wf_least(wf_power_below(wf_most(work.rows * work.columns / (work.processors * 512),
                                                  least_points(part, work.columns))),
                           work.held);
    /* A vector that all rows read counts too, or its wider elements would be loaded with gaps. */
    int32_t widest = along ? wf_streams_along(part, part->column, 0).widest : streams.widest;
    work.lanes = wf_least(streams.count ? WF_VECTOR_BYTES / widest : 1, work.points);
    /* Across rows each lane has results of its own, and each result has slots in shared memory. */
    if (!along) work.lanes = wf_least(work.lanes, wf_power_below(16 / wf_most(reductions, 1)));
    return work;
}

/* Grows a block, or a cluster, to so many threads, where that fills the device or keeps a row on chip. */
static void widen(wf_team *team, const workload *work, int64_t blocks, int64_t threads) {
    bool spread = blocks < work->processors;
    bool cluster_of_small_blocks = threads > 512 && threads <= WF_USUAL_THREADS * work->cluster;
    bool large_blocks = spread || (work->rereads && !cluster_of_small_blocks);
    team->threads = (int32_t)wf_within(threads, WF_USUAL_THREADS, large_blocks ? 512 : WF_USUAL_THREADS);
    int64_t cluster = work->rereads && team->along ? work->cluster
                      : spread                     ? wf_power_above(2 * work->processors / blocks)
                                                   : 1;
    team->cluster = (int32_t)wf_within(threads / team->threads, 1, wf_least(cluster, work->cluster));
    if (threads > (int64_t)team->threads * team->cluster && (spread || work->rereads)) team->threads = 1024;
}

static void count_steps(wf_team *team, const workload *work, int64_t slices) {
    int64_t steps = wf_div_up(slices, (int64_t)team->width * team->cluster),
            most = wf_most(work->held / team->lanes, 1);
    team->trips = steps <= most ? 1 : wf_div_up(steps, wf_least(most, 4));
    team->steps = (int32_t)wf_div_up(steps, team->trips);
}

static wf_team team_along(const wf_part *part, const workload *work) {
    wf_team team = {.along = true, .lanes = (int32_t)work->lanes};
    int64_t run = wf_part_run_length(part, part->column);
    if (run < 16 * work->lanes || (part->fold.rows > 1 && part->fold.shape.rank > 2))
        team.lanes = (int32_t)wf_gcd(team.lanes, run);
    team.shifted = part->fold.rows > 1 && part->fold.columns % team.lanes;

    int64_t vectors = wf_div_up(work->columns + (team.shifted ? team.lanes - 1 : 0), team.lanes);
    /* However narrow the row, neighbouring threads should share its cache lines. */
    int64_t threads = wf_most(wf_power_above(wf_div_up(vectors, work->points / team.lanes)),
                              wf_least(wf_power_below(wf_least(vectors, run / team.lanes) / 2), 8));
    /* A block's threads would each have a few bytes, and spend as long on meeting. */
    if (!work->rereads && work->bytewise && work->rows >= 2 * work->processors * RESIDENT_WARPS)
        threads = wf_least(threads, WARP);
    widen(&team, work, work->rows, threads);
    team.width = (int32_t)wf_least(threads, team.threads);
    count_steps(&team, work, vectors);
    return team;
}

static wf_team team_across(const wf_part *part, const workload *work) {
    int64_t run = wf_part_run_length(part, part->row);
    wf_team team = {.lanes = (int32_t)wf_gcd(work->lanes, run)};
    /* Lanes also share what neighbouring rows compute or load alike, as the components of a force do. */
    if (run <= 4 || !work->streams)
        team.lanes = (int32_t)(run <= 4 ? run : wf_gcd(wf_least(work->points, 4), run));
    int64_t vectors = part->fold.rows / team.lanes, chunks = work->rows / part->fold.rows;
    int64_t width = wf_power_above(wf_div_up(work->columns, wf_most(work->points / team.lanes, 2)));
    if (!work->rereads)
        width = wf_least(width, wf_power_above(wf_div_up(work->processors * 1024, vectors * chunks)));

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

/* Totals down the columns stay in registers, so a team holds a whole row, and within one block. */
static wf_team team_with_cross_totals(const wf_part *part, const workload *work) {
    enum { POINTS = 16 };
    wf_team team = {.along = true, .cluster = 1, .trips = 1};
    team.lanes = (int32_t)wf_gcd(work->lanes, wf_part_run_length(part, part->column));
    team.width = (int32_t)wf_least(wf_power_above(wf_div_up(work->columns, POINTS)), 512);
    team.threads = (int32_t)wf_most(team.width, WF_USUAL_THREADS);
    team.steps = (int32_t)wf_div_up(work->columns, (int64_t)team.width * team.lanes);
    return team;
}

/* A thread with one short row, and no vector to load, would have too few bytes in flight. */
static void take_more_rows(wf_team *team, const workload *work) {
    int64_t spare = wf_least(work->rows / (work->processors * 2048), work->held / team->steps);
    int64_t lanes =
        wf_power_below(wf_least(BYTES_IN_FLIGHT / wf_most(work->bytes * team->steps, 1), wf_least(spare, 4)));
    if (lanes > 1)
        *team = (wf_team){.spaced = true,
                          .lanes = (int32_t)lanes,
                          team->steps,
                          team->threads,
                          .cluster = 1,
                          .width = 1,
                          .trips = 1};
}

wf_team wf_choose_team(const wf_codegen *codegen, const wf_part *part, const wf_passes *passes) {
    bool along = part->fold.rows == 1 || part->cross_chunks || wf_rows_run_along_memory(part);
    workload work = measure(codegen, part, passes, along);
    if (part->cross_chunks) return team_with_cross_totals(part, &work);
    wf_team team = along ? team_along(part, &work) : team_across(part, &work);
    bool only_reduces = passes->list.count == 1 && !passes->list.items[0].stores.count;
    if (only_reduces && team.width * team.cluster * team.lanes * team.trips == 1)
        take_more_rows(&team, &work);
    return team;
}
