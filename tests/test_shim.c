/* The shim itself: it runs a right kernel rightly, and stops each kind of wrong one. */
#include <signal.h>
#include <stdlib.h>

#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "runtime/cache.h"
#include "tests/shim/backend.h"
#include "tests/shim/grid.h"
#include "tests/support/program_check.h"
#include "tests/support/trial.h"

enum { THREADS = 64, BLOCKS = 3, COUNT = THREADS * BLOCKS };

static _Alignas(16) int in[COUNT], out[COUNT];

/* The body sees `in`, `out`, `shared` with an int for each thread, `thread`, and the global index `i`. */
static void run_kernel_with(const char *start, const char *body) {
    const wf_backend *shim = shim_backend();
    wf_device *device = wf_device_open_backend(shim, 0);
    wf_program program = {.target = gpu_target(80)};
    wf_arena *arena = &program.arena;
    const char *text = wf_format(arena,
                                 "extern \"C\" __global__ void probe(const arguments<2> given) {\n"
                                 "    int *in = (int *)given.at[0], *out = (int *)given.at[1];\n"
                                 "    int *shared = (int *)shared_memory();\n"
                                 "    int thread = threadIdx.x, i = blockIdx.x * blockDim.x + thread;\n"
                                 "    %s %s\n}\n",
                                 start, body);
    WF_PUSH(arena, program.kernels, (wf_kernel){.name = "probe", .source = text});
    wf_text source = {.arena = arena};
    shim->source(&program, (int32_t[]){0}, 1, &source);
    wf_compiler compiler = shim->compiler(device, &program.target, arena);
    wf_binary binary;
    cr_assert_eq(wf_cache_compile(&compiler, wf_text_string(&source), &binary), WF_OK, "%s", wf_last_error());
    void *module = shim->load(device, &binary);
    cr_assert_not_null(module, "%s", wf_last_error());

    for (int i = 0; i < COUNT; i++) in[i] = i;
    const shim_range ranges[] = {{(char *)in, (char *)(in + COUNT), .read = true},
                                 {(char *)out, (char *)(out + COUNT), .written = true}};
    shim_run(&(shim_grid){"probe", shim->find(device, module, "probe"), (void *[]){in, out}, ranges,
                          WF_COUNT(ranges), BLOCKS, THREADS, THREADS * sizeof(int), SHIM_MAX_SHARED});

    shim->unload(device, module);
    free(binary.bytes);
    wf_arena_free(arena);
    wf_device_close(device);
}

static void run_kernel(const char *body) { run_kernel_with("wait_for_predecessors();", body); }

Test(shim, barriers_and_shuffles) {
    run_kernel("shared[thread] = in[i]; __syncthreads();"
               "int sum = shared[63 - thread];"
               "for (int by = 1; by < 32; by *= 2) {"
               "    int below = __shfl_up_sync(~0u, sum, by);"
               "    if (thread % 32 >= by) sum += below;"
               "}"
               "out[i] = __shfl_xor_sync(~0u, sum, 1);");
    for (int i = 0; i < COUNT; i++) {
        int sum = 0;
        for (int j = i / 32 * 32; j <= (i ^ 1); j++) sum += j ^ 63;
        cr_assert_eq(out[i], sum, "element %d", i);
    }
}

Test(shim, warp_barriers) {
    run_kernel("shared[thread] = in[i]; __syncwarp(); out[i] = shared[thread ^ 1];");
    for (int i = 0; i < COUNT; i++) cr_assert_eq(out[i], i ^ 1, "element %d", i);
}

Test(shim, votes) {
    run_kernel("out[i] = __ballot_sync(~0u, in[i] % 2) & __match_any_sync(~0u, in[i] / 8);");
    for (int i = 0; i < COUNT; i++) cr_assert_eq((unsigned)out[i], 0xaau << i % 32 / 8 * 8, "element %d", i);
}

#define STOPS(name, body)                                                                                    \
    Test(shim, stops_##name, .signal = SIGABRT, .init = cr_redirect_stderr) { run_kernel(body); }

STOPS(a_read_past_the_end, "out[i] = in[i + 1];")
STOPS(a_write_to_an_input, "in[i] = 0;")
STOPS(a_misaligned_vector, "pack<int, 4> four; load<16>(four, in + 2);")
STOPS(a_write_past_shared_memory, "shared[thread + 1] = 0;")
STOPS(a_missing_barrier, "shared[thread] = i; __syncwarp(); out[i] = shared[thread ^ 32];")
STOPS(a_missing_warp_barrier, "shared[thread] = i; out[i] = shared[thread ^ 1];")
STOPS(a_divergent_shuffle, "if (thread % 2) __shfl_sync(~0u, i, 0); __syncthreads();")
STOPS(an_overflow, "out[i] = i * 0x7fffffff;")

#define STOPS_EARLY(name, start)                                                                             \
    Test(shim, stops_##name, .signal = SIGABRT, .init = cr_redirect_stderr) { run_kernel_with(start, ""); }

STOPS_EARLY(a_load_before_the_wait, "int early = in[i]; wait_for_predecessors(); out[i] = early;")
STOPS_EARLY(a_kernel_that_never_waits, "")
