/* Seeded random graphs against the reference evaluator, and fused against unfused.
 *
 * A failure is shrunk, and prints its seed, its graph and its plan. WEFT_TEST_SEED is the first seed, and
 * WEFT_TEST_GRAPHS how many to run. tests/campaign.sh runs many thousands. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/device.h"
#include "tests/support/shrink.h"
#include "tests/support/steps.h"

#define STEPS(...) LIST_OF(generator_step *const, __VA_ARGS__)
#define ARITHMETIC step_elementwise, step_elementwise, step_elementwise, step_where, step_cast
#define SIMPLE_VIEWS step_reshape, step_permute, step_broadcast, step_slice
#define VIEWS SIMPLE_VIEWS, step_select, step_windows, step_pad, step_concat, step_replace_slice
#define REDUCTIONS                                                                                           \
    step_reduce, step_reduce, step_reduce_and_reuse, step_reduce_and_reuse, step_reduce_both_ways,           \
        step_normalise
#define INDEXING                                                                                             \
    step_take, step_take, step_scatter, step_scatter, step_slice_at, step_one_hot, step_scan,                \
        step_short_scan, step_sort
#define LAYERS step_matmul, step_matmul, step_convolve, step_convolve, step_pool, step_resize, step_attend
#define CELLS step_matmul, step_project, step_gates, step_stencil, step_write_into
#define GRADIENTS step_gradient, step_gradient, step_gradient, step_gradient

/* A seed's last digit chooses its mix. */
static const generator_mix mixes[] = {
    {STEPS(ARITHMETIC, ARITHMETIC, ARITHMETIC, SIMPLE_VIEWS, step_draw), false},
    {STEPS(ARITHMETIC, VIEWS), false},
    {STEPS(VIEWS, step_elementwise, step_stencil), false},
    {STEPS(ARITHMETIC, VIEWS, REDUCTIONS), false},
    {STEPS(step_elementwise, SIMPLE_VIEWS, REDUCTIONS, CELLS), false},
    {STEPS(ARITHMETIC, SIMPLE_VIEWS, INDEXING, step_reduce, step_write_into), false},
    {STEPS(ARITHMETIC, SIMPLE_VIEWS, step_pad, LAYERS, step_attend, step_take, step_write_into, CELLS),
     false},
    {STEPS(ARITHMETIC, VIEWS, REDUCTIONS, INDEXING, LAYERS, CELLS, step_draw, step_gradient), false},
    {STEPS(ARITHMETIC, step_elementwise, VIEWS, GRADIENTS, GRADIENTS), true},
    {STEPS(ARITHMETIC, REDUCTIONS, INDEXING, LAYERS, GRADIENTS, GRADIENTS, GRADIENTS), true},
};

enum { NARROW_PROCESSORS = 2, MOST_SECONDS = 300 };

static int64_t setting(const char *name, int64_t otherwise) {
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

/* What a whole plan must share goes by the number of the batch, so that a seed alone is the same graph. */
static uint64_t number_of(const batch *graphs) { return graphs->graphs[0].seed / BATCH_GRAPHS; }

static trial *build(batch *graphs) {
    trial *t = trial_new(graphs->graphs[0].seed);
    t->fused_only = number_of(graphs) % 25 != 0;
    t->any_index = number_of(graphs) % 3 == 1;
    for (recipe *each = graphs->graphs; each < graphs->graphs + graphs->count; each++) {
        trial_note(t, "seed %" PRIu64 ":", each->seed);
        *each = generate(t, *each, &mixes[each->seed % WF_COUNT(mixes)]);
    }
    return t;
}

static bool fails_here(batch graphs, wf_device *device, bool aloud) {
    int32_t processors = device->target.processors;
    if (device->target.dialect == WF_DIALECT_CUDA && number_of(&graphs) % 2)
        device->target.processors = NARROW_PROCESSORS;
    trial *t = build(&graphs);
    if (aloud) fputs(wf_text_string(&t->notes), stderr);
    const char *problems = trial_problems(t, device);
    if (aloud && problems) fputs(problems, stderr);
    trial_free(t);
    device->target.processors = processors;
    return problems;
}

/* In a process of its own, so that a crash or a hang shrinks too. CUDA does not survive a fork. */
static bool fails_apart(const batch *graphs, wf_device *device, bool aloud) {
    if (wf_device_get_kind(device) == WF_DEVICE_CUDA)
        return (aloud || !wf_device_wait(device)) && fails_here(*graphs, device, aloud);
    pid_t child = fork();
    if (!child) {

        alarm(MOST_SECONDS);
        _exit(fails_here(*graphs, device, aloud));
    }
    int outcome = 0;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    if (aloud && WIFSIGNALED(outcome)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(outcome)));
    return outcome != 0;
}

static bool fails(const batch *graphs, void *device) { return fails_apart(graphs, device, false); }

static void check_batch(batch graphs, wf_device *device) {
    if (!fails(&graphs, device)) {
        if (getenv("WEFT_TEST_GRAPHS"))
            fprintf(stderr, "%d graphs from seed %" PRIu64 " passed\n", graphs.count, graphs.graphs[0].seed);
        return;
    }
    trial_free(build(&graphs));
    graphs = shrink(graphs, fails, device);
    fails_apart(&graphs, device, true);
    cr_expect_fail("seed %" PRIu64 " fails", graphs.graphs[0].seed);
}

static void check_seeds(wf_device *device, int64_t first, int64_t count) {
    int64_t seed = setting("WEFT_TEST_SEED", first);
    int64_t end = seed + setting("WEFT_TEST_GRAPHS", getenv("WEFT_TEST_SEED") ? 1 : count * test_effort());
    while (seed < end) {
        batch graphs = {0};
        do graphs.graphs[graphs.count++].seed = (uint64_t)seed++;
        while (seed < end && seed % BATCH_GRAPHS);
        check_batch(graphs, device);
    }
}

/* The first batch runs unfused too, and the second has bad indices and a narrow GPU. */
KERNEL_TEST(random_graphs, seeds) {
    check_seeds(device, 40, wf_device_get_kind(device) == WF_DEVICE_CUDA ? 110 : 30);
}

static wf_compiler unoptimising_compiler(const wf_device *device, const wf_target *target, wf_arena *arena) {
    wf_compiler compiler = wf_cpu_backend.compiler(device, target, arena);
    WF_PUSH(arena, compiler.arguments, "-O0");
    return compiler;
}

/* The same source without the C compiler's optimiser, which takes most of the time. */
Test(random_graphs, seeds_unoptimised) {
    wf_backend backend = wf_cpu_backend;
    backend.compiler = unoptimising_compiler;
    wf_device *device = wf_device_open_backend(&backend, 0);
    check_seeds(device, 150, 150);
    wf_device_close(device);
}
