/* The arena and the edges, on made-up programs. */
#include "base/integer.h"
#include "tests/runtime_helpers.h"
#include "tests/support/program_check.h"
#include "tests/support/values.h"

static wf_program program;
static wf_layout layout;

static void forget_program(void) {
    wf_arena_free(&program.arena);
    program = (wf_program){0};
}

TestSuite(layout, .fini = forget_program);

static int32_t add_buffer(wf_buffer_kind kind, int64_t bytes) {
    WF_PUSH(&program.arena, program.buffers, (wf_buffer){.kind = kind, .dtype = WF_U8, .count = bytes});
    return program.buffers.count - 1;
}

static void add_launch(int32_t written, int32_t read, int32_t also_read) {
    wf_launch launch = {0};
    WF_PUSH(&program.arena, launch.arguments, (wf_argument){.buffer = read, .read = true});
    WF_PUSH(&program.arena, launch.arguments, (wf_argument){.buffer = written, .written = true});
    WF_PUSH(&program.arena, launch.arguments, (wf_argument){.buffer = also_read, .read = true});
    WF_PUSH(&program.arena, program.launches, launch);
}

static void lay_out(wf_dialect dialect) {
    program.target.dialect = dialect;
    SUCCEEDS(wf_layout_make(&program, &program.arena, &layout));
}

/* Two chains, one after the other. */
static void add_chains(int32_t length, int64_t bytes) {
    int32_t input = add_buffer(WF_BUFFER_INPUT, bytes);
    for (int32_t i = 0; i < 2 * length; i++) {
        int32_t made = add_buffer(WF_BUFFER_TEMPORARY, bytes);
        add_launch(made, i % length ? made - 1 : input, input);
    }
}

Test(layout, a_long_chain_needs_two_buffers) {
    add_chains(50000, 1024);
    lay_out(WF_DIALECT_C);
    cr_assert_eq(layout.arena_bytes, 2048);
    for (int32_t i = 1; i < program.launches.count; i++)
        if (layout.after[i].count != 1 || layout.after[i].items[0] != i - 1) cr_assert_fail("launch %d", i);
}

Test(layout, a_gpu_shares_bytes_where_that_orders_nothing_more) {
    int32_t last = add_buffer(WF_BUFFER_INPUT, 1024);
    for (int i = 0; i < 8; i++, last++) add_launch(add_buffer(WF_BUFFER_TEMPORARY, 1024), last, last);
    lay_out(WF_DIALECT_CUDA);
    cr_assert_eq(layout.arena_bytes, 2048);
    cr_assert_eq(layout.live_bytes, 2048);
}

Test(layout, a_gpu_keeps_small_branches_independent) {
    add_chains(4, 1024);
    lay_out(WF_DIALECT_CUDA);
    cr_assert_eq(layout.after[4].count, 0);
    cr_assert_eq(layout.arena_bytes, 4 * 1024);

    forget_program();
    add_chains(4, 1 << 26);
    lay_out(WF_DIALECT_CUDA);
    cr_assert_eq(layout.arena_bytes, 2 << 26);
    cr_assert_eq(layout.after[4].count, 1);
}

Test(layout, a_small_value_does_not_split_the_room_for_a_large_one) {
    int32_t input = add_buffer(WF_BUFFER_INPUT, 64), first = add_buffer(WF_BUFFER_TEMPORARY, 960);
    int32_t small = add_buffer(WF_BUFFER_TEMPORARY, 64), large = add_buffer(WF_BUFFER_TEMPORARY, 1024);
    add_launch(first, input, input);
    add_launch(small, first, first);
    add_launch(large, small, small);
    lay_out(WF_DIALECT_C);
    cr_assert_eq(layout.arena_bytes, 1024 + 64);
}

/* The values of a transformer's layers, for which neither a sweep nor the largest first is enough. */
Test(layout, what_does_not_fit_is_placed_sooner) {
    int32_t residual = add_buffer(WF_BUFFER_INPUT, 64), last = residual;
    for (int i = 0; i < 24; i++) {
        static const int64_t sizes[] = {64, 3 * 64, 64, 64, 64, 4 * 64, 64};
        int32_t step = i % 7, made = add_buffer(WF_BUFFER_TEMPORARY, sizes[step]);
        add_launch(made, last, step % 4 ? last : residual);
        last = made;
        if (step % 4) continue;
        residual = add_buffer(WF_BUFFER_TEMPORARY, 64);
        WF_PUSH(&program.arena, program.launches.items[i].arguments,
                (wf_argument){.buffer = residual, .written = true});
    }
    lay_out(WF_DIALECT_C);
    cr_assert_eq(layout.live_bytes, 6 * 64);
    cr_assert_eq(layout.arena_bytes, 6 * 64);
}

Test(layout, the_fault_word_orders_nothing) {
    int32_t input = add_buffer(WF_BUFFER_INPUT, 4), fault = add_buffer(WF_BUFFER_FAULT, 4);
    add_launch(fault, input, input);
    add_launch(fault, input, input);
    lay_out(WF_DIALECT_CUDA);
    cr_assert_eq(layout.after[1].count, 0);
}

enum { LAUNCHES = 150, STATES = 3 };

static void add_random_launches(random_state *state) {
    for (int i = 0; i < STATES; i++) add_buffer(WF_BUFFER_INPUT, 64);
    for (int i = 0; i < LAUNCHES; i++) {
        int32_t known[3], last = program.buffers.count - 1;
        for (int j = 0; j < 3; j++)
            known[j] = (int32_t)random_between(state, one_in(state, 4) ? 0 : wf_most(0, last - 4), last);
        if (!one_in(state, 5)) known[0] = add_buffer(WF_BUFFER_TEMPORARY, random_between(state, 1, 2000));
        add_launch(known[0], known[1], known[2]);
    }
}

static bool has_needless_edge(void) {
    static bool ancestors[LAUNCHES][LAUNCHES];
    memset(ancestors, 0, sizeof ancestors);
    for (int32_t i = 0; i < LAUNCHES; i++)
        WF_EACH (parent, layout.after[i]) {
            if (ancestors[i][*parent]) return true;
            ancestors[i][*parent] = true;
            for (int32_t j = 0; j < *parent; j++) ancestors[i][j] |= ancestors[*parent][j];
        }
    return false;
}

Test(layout, random_programs_have_every_edge_they_need_and_no_other) {
    for (random_state seed = 0; seed < 60; seed++) {
        random_state state = seed;
        add_random_launches(&state);
        lay_out(seed % 3 ? WF_DIALECT_C : WF_DIALECT_CUDA);
        const char *hazard = find_hazard(&program, &layout, &program.arena);
        cr_assert_null(hazard, "seed %d: %s", (int)seed, hazard);
        cr_assert_not(has_needless_edge(), "seed %d", (int)seed);
        forget_program();
    }
}

Test(layout, sharing_adds_no_edge_to_a_small_gpu_program) {
    for (random_state seed = 0; seed < 30; seed++) {
        random_state state = seed;
        add_random_launches(&state);
        lay_out(WF_DIALECT_CUDA);
        wf_layout apart = {.offsets = WF_NEW(&program.arena, int64_t, program.buffers.count),
                           .after = WF_NEW(&program.arena, wf_edges, LAUNCHES)};
        for (int32_t i = 0; i < program.buffers.count; i++) {
            apart.offsets[i] = i < STATES ? -1 : apart.arena_bytes;
            if (i >= STATES) apart.arena_bytes += wf_round_up(program.buffers.items[i].count, 256);
        }
        SUCCEEDS(wf_layout_find_edges(&program, &program.arena, &apart));
        cr_assert_lt(layout.arena_bytes, apart.arena_bytes, "seed %d", (int)seed);
        for (int32_t i = 0; i < LAUNCHES; i++) {
            cr_assert_eq(layout.after[i].count, apart.after[i].count, "seed %d", (int)seed);
            for (int32_t j = 0; j < apart.after[i].count; j++)
                cr_assert_eq(layout.after[i].items[j], apart.after[i].items[j], "seed %d", (int)seed);
        }
        forget_program();
    }
}
