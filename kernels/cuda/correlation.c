/* Correlations in f32, whose batch all have the same filters. On each trip a block copies a few lines of the
 * image and of its filters to shared memory, by way of registers and their prologues. There are two sets of
 * those panels, so the next trip's loads are in flight during the sums. The results go through shared memory
 * too, so that the epilogue's threads follow the rows. */
#include "fusion/correlation.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/ordering.h"
#include "kernels/schedule.h"

extern const char wf_source_correlation_cuh[];

enum { THREADS = WF_CORRELATION_THREADS, LINES = WF_LINES_PER_TRIP, QUAD = 4 };
enum { FILTERS, IMAGE };

typedef struct printer {
    wf_routine *routine;
    wf_correlation_tile tile;
    int32_t taps;                    /* of a filter, on a line */
    int32_t span_pitch, line_pitch;  /* odd numbers of quads, to spread over the banks */
    int32_t image_size, panels_size; /* in elements, for one trip */
    int64_t lines;
    wf_index first_run, first_filter;
    const char *panels;
} printer;

/* One operand's way to its panel. Its lanes are neighbours there. */
typedef struct copy {
    wf_emitter *emitter;
    wf_index offset, busy, real;
} copy;

/* A run's sample, row and first column in the result. */
static void locate_run(const printer *printer, wf_index run, wf_index *at) {
    wf_indices *pool = printer->routine->pool;
    int64_t rows = printer->routine->part->result.shape.dims[2];
    wf_index row = wf_index_div(pool, run, printer->tile.in_row);
    at[0] = wf_index_div(pool, row, rows);
    at[2] = wf_index_mod(pool, row, rows);
    at[3] = wf_index_affine(pool, wf_index_mod(pool, run, printer->tile.in_row), printer->tile.run, 0);
}

static wf_index panel_start(const printer *printer, int operand, wf_index trip) {
    wf_indices *pool = printer->routine->pool;
    return wf_index_affine(pool, wf_index_mod(pool, trip, 2), printer->panels_size,
                           (operand == FILTERS) * printer->image_size);
}

/* The last coordinate may run past its end. Where any other does, `wanted` is false or the line is not real.
 */
static void issue_loads(const printer *printer, int operand, copy *copy, const wf_index *at, wf_index line,
                        wf_index wanted) {
    wf_indices *pool = printer->routine->pool;
    const wf_space *space = &printer->routine->part->operands[operand];
    int32_t last = space->shape.rank - 1;
    copy->real = wf_index_below(pool, line, printer->lines);
    wanted = wf_index_and(pool, wanted, wf_index_and(pool, copy->busy, copy->real));
    wf_bind_space(copy->emitter, space, at,
                  wf_index_and(pool, wanted, wf_index_below(pool, at[last], space->shape.dims[last])));
    wf_emit_ready_loads(copy->emitter, &space->value, 1);
}

/* A thread takes the whole span of a run on a line. */
static copy start_image(const printer *printer, wf_index trip) {
    wf_routine *routine = printer->routine;
    wf_indices *pool = routine->pool;
    const wf_sliding *down = &routine->part->anchor->as.correlate.down;
    int32_t runs = printer->tile.runs;
    copy copy = {.emitter =
                     wf_emitter_new(routine, printer->tile.span, (int32_t)wf_div_up(LINES * runs, THREADS))};
    wf_index unit = wf_index_scale_add(pool, copy.emitter->step, THREADS, routine->thread), at[4];
    copy.busy = wf_index_below(pool, unit, LINES * runs);
    copy.offset = wf_index_scale_add(pool, unit, printer->span_pitch, panel_start(printer, IMAGE, trip));
    locate_run(printer, wf_index_add(pool, wf_index_mod(pool, unit, runs), printer->first_run), at);
    wf_index line = wf_index_scale_add(pool, trip, LINES, wf_index_div(pool, unit, runs));
    at[1] = wf_index_div(pool, line, down->window);
    at[2] =
        wf_index_scale_add(pool, at[2], down->stride,
                           wf_index_affine(pool, wf_index_mod(pool, line, down->window), down->dilation, 0));
    at[3] = wf_index_scale_add(pool, at[3], routine->part->anchor->as.correlate.across.stride,
                               copy.emitter->lane);
    issue_loads(printer, IMAGE, &copy, at, line,
                wf_index_below(pool, at[0], routine->part->result.shape.dims[0]));
    return copy;
}

/* A thread takes every tap of a line, for as few filters as keep all the threads busy. */
static copy start_filters(const printer *printer, wf_index trip) {
    wf_routine *routine = printer->routine;
    wf_indices *pool = routine->pool;
    copy copy = {wf_emitter_new(routine, printer->tile.filters * LINES / THREADS, printer->taps),
                 .busy = wf_index_constant(pool, 1)};
    wf_index line = wf_index_mod(pool, routine->thread, LINES),
             filter =
                 wf_index_affine(pool, wf_index_div(pool, routine->thread, LINES), copy.emitter->lanes, 0);
    copy.offset = wf_index_scale_add(
        pool, copy.emitter->step, printer->tile.filters,
        wf_index_scale_add(pool, line, printer->line_pitch,
                           wf_index_add(pool, filter, panel_start(printer, FILTERS, trip))));
    line = wf_index_scale_add(pool, trip, LINES, line);
    wf_index at[] = {
        wf_index_constant(pool, 0),
        wf_index_add(pool, wf_index_add(pool, filter, copy.emitter->lane), printer->first_filter),
        wf_index_scale_add(pool, line, printer->taps, copy.emitter->step)};
    issue_loads(printer, FILTERS, &copy, at, line,
                wf_index_below(pool, at[1], routine->part->result.shape.dims[1]));
    return copy;
}

/* Past the last line both panels must hold zeros. Elsewhere what is not real is never stored. */
static void finish_copies(const printer *printer, const copy *copies) {
    wf_routine *routine = printer->routine;
    for (int operand = FILTERS; operand <= IMAGE; operand++) {
        const copy *copy = &copies[operand];
        wf_emitter *emitter = copy->emitter;
        wf_value value = routine->part->operands[operand].value;
        wf_emit(emitter, &value, 1);
        int64_t lanes = emitter->lanes < QUAD ? emitter->lanes : wf_round_up(emitter->lanes, QUAD);
        wf_open(routine, "%sif (%s)", wf_loops(emitter, WF_BY_STEP), wf_code(emitter, copy->busy));
        wf_line(routine, "pack<f32, %" PRId64 "> run = {};", lanes);
        wf_line(routine, "%s%srun.set(%s, %s);", printer->lines % LINES ? wf_if(emitter, copy->real) : "",
                wf_loops(emitter, WF_BY_LANE), wf_code(emitter, emitter->lane), emitter->names[value]);
        wf_line(routine, "store<%" PRId64 ">(&%s[%s], run);", wf_least(lanes, QUAD) * 4, printer->panels,
                wf_code(emitter, copy->offset));
        wf_close(routine);
    }
}

static void print_trips(const printer *printer) {
    wf_routine *routine = printer->routine;
    wf_indices *pool = routine->pool;
    wf_index zero = wf_index_constant(pool, 0);
    int64_t trips = wf_div_up(printer->lines, LINES);
    copy copies[2];
    copies[IMAGE] = start_image(printer, zero);
    copies[FILTERS] = start_filters(printer, zero);
    finish_copies(printer, copies);
    wf_line(routine, "__syncthreads();");

    /* The last trip's loads are all out of range, and its copies go unread. */
    wf_index trip = wf_open_loop(routine, "trip", trips), next = wf_index_affine(pool, trip, 1, 1);
    copies[IMAGE] = start_image(printer, next);
    copies[FILTERS] = start_filters(printer, next);
    wf_line(routine, "tile.slide<%d>(%s + %s, %s + %s);", LINES, printer->panels,
            wf_code(copies->emitter, panel_start(printer, IMAGE, trip)), printer->panels,
            wf_code(copies->emitter, panel_start(printer, FILTERS, trip)));
    finish_copies(printer, copies);
    wf_line(routine, "__syncthreads();");
    wf_close(routine);
}

/* A thread keeps its place, and goes through the filters. */
static void print_epilogue(const printer *printer, int32_t pitch) {
    wf_routine *routine = printer->routine;
    wf_indices *pool = routine->pool;
    const wf_correlation_tile *tile = &printer->tile;
    const int64_t *dims = routine->part->result.shape.dims;
    int64_t places = tile->runs * tile->run, room = wf_round_up(places, THREADS);
    wf_line(routine, "tile.post<%d>(%s);", pitch, printer->panels);
    wf_line(routine, "__syncthreads();");

    wf_sweep sweep = wf_open_sweep(routine, tile->filters * room);
    wf_index place = wf_index_mod(pool, sweep.at, room), filter = wf_index_div(pool, sweep.at, room), at[4];
    locate_run(printer, wf_index_add(pool, wf_index_div(pool, place, tile->run), printer->first_run), at);
    at[1] = wf_index_add(pool, filter, printer->first_filter);
    at[3] = wf_index_add(pool, at[3], wf_index_mod(pool, place, tile->run));
    wf_index real = wf_index_and(pool, sweep.inside, wf_index_below(pool, place, places));
    for (int axis = 0; axis < 4; axis++)
        real = wf_index_and(pool, real, wf_index_below(pool, at[axis], dims[axis]));
    const char *result = wf_declare(sweep.emitter, "f32", "result", WF_BY_STEP);
    wf_line(routine, "%s%s = %s ? %s[%s] : 0;", wf_loops(sweep.emitter, WF_BY_STEP), result,
            wf_code(sweep.emitter, real), printer->panels,
            wf_code(sweep.emitter, wf_index_scale_add(pool, filter, pitch, place)));
    wf_emit_epilogue(sweep.emitter, at, real, result);
    wf_close_sweep(&sweep);
}

/* As many as have registers for their sums, for what they multiply and for a trip's loads. */
static int32_t count_resident(const printer *printer) {
    enum { REGISTERS = 65536, OTHERS = 32 };
    const wf_correlation_tile *tile = &printer->tile;
    int64_t loads =
        tile->span * wf_div_up(LINES * tile->runs, THREADS) + printer->taps * tile->filters * LINES / THREADS;
    int64_t fit = REGISTERS / THREADS / wf_round_up(tile->run * tile->each + tile->span + loads + OTHERS, 8);
    return (int32_t)wf_within(fit, 1, wf_div_up(tile->blocks, printer->routine->codegen->target->processors));
}

void wf_schedule_cuda_correlation(wf_codegen *codegen, wf_part *part) {
    wf_indices *pool = codegen->pool;
    const wf_sliding *across = &part->anchor->as.correlate.across;
    wf_correlation_tile tile = wf_tile_correlation(&part->result.shape, across, codegen->target);
    wf_routine *routine =
        wf_routine_start(codegen, part, "correlation", (wf_grid){tile.blocks, .threads = THREADS});
    printer printer = {routine, tile, .taps = (int32_t)across->window,
                       .lines = part->operands[FILTERS].shape.dims[2] / across->window};
    int32_t stride = (int32_t)across->stride, result_pitch = tile.runs * tile.run + 1;

    printer.span_pitch = (int32_t)(wf_div_up(tile.span, QUAD) | 1) * QUAD;
    printer.line_pitch = printer.taps * tile.filters + QUAD;
    printer.image_size = LINES * tile.runs * printer.span_pitch;
    printer.panels_size = printer.image_size + LINES * printer.line_pitch;
    int64_t down = wf_div_up(part->result.shape.dims[1], tile.filters);
    printer.first_filter = wf_index_affine(pool, wf_index_mod(pool, routine->block, down), tile.filters, 0);
    printer.first_run = wf_index_affine(pool, wf_index_div(pool, routine->block, down), tile.runs, 0);

    routine->details = wf_phrase(routine, "tiles of %d filters x %d places, %d x %d a thread, %s",
                                 tile.filters, tile.runs * tile.run, tile.each, tile.run,
                                 wf_trips(routine, wf_div_up(printer.lines, LINES)));
    routine->operations =
        (double)wf_shape_count(&part->result.shape) * (double)(printer.lines * printer.taps);
    routine->resident_blocks = count_resident(&printer);
    wf_require_header(routine, wf_source_correlation_cuh);
    printer.panels = wf_shared_array(routine, "panels", "f32", 4,
                                     wf_most(2 * printer.panels_size, tile.filters * result_pitch));
    wf_line(routine, "window_tile<%d, %d, %d, %d, %d, %d, %d, %d> tile = {};", tile.filters, tile.each,
            tile.runs, tile.run, printer.taps, stride, printer.span_pitch, printer.line_pitch);
    wf_wait_for_predecessors(routine);
    print_trips(&printer);
    print_epilogue(&printer, result_pitch);
}
