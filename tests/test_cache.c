/* The kernel cache on disk, and the compilers behind it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/cache.h"
#include "tests/runtime_helpers.h"

static char root[] = "/tmp/weft-test-XXXXXX";

static void make_root(void) {
    cr_assert_not_null(mkdtemp(root));
    setenv("WEFT_CACHE_DIR", root, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_root(void) { nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

TestSuite(cache, .init = make_root, .fini = remove_root);

static struct {
    int files;
    size_t bytes;
    char last[PATH_MAX];
} census;

static int count_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)place;
    if (type != FTW_F) return 0;
    census.files++;
    census.bytes += (size_t)status->st_size;
    snprintf(census.last, sizeof census.last, "%s", path);
    return 0;
}

static void take_census(void) {
    census.files = 0;
    census.bytes = 0;
    nftw(root, count_entry, 8, FTW_PHYS);
}

static int compiles;
static size_t binary_size = 100;

/* The binary is the source, padded with zeros. */
static wf_status pad(const wf_compiler *compiler, const char *source, wf_binary *binary) {
    (void)compiler;
    compiles++;
    *binary = (wf_binary){strncpy(calloc(binary_size + 1, 1), source, binary_size), binary_size};
    return WF_OK;
}

static wf_compiler padder = {.identity = "padder 1", .compile = pad};

static bool gives_right_binary(const char *source) {
    wf_binary binary;
    if (wf_cache_compile(&padder, source, &binary)) return false;
    bool right = binary.size == binary_size && !strcmp(binary.bytes, source);
    free(binary.bytes);
    return right;
}

static bool hits(const char *source) {
    int before = compiles;
    cr_assert(gives_right_binary(source));
    return compiles == before;
}

Test(cache, the_key_is_source_compiler_and_arguments) {
    cr_assert(!hits("a") && hits("a") && !hits("b"));
    padder.identity = "padder 2";
    cr_assert(!hits("a") && hits("a"));
    padder.arguments.items = (const char *[]){"-O3"};
    padder.arguments.count = 1;
    cr_assert(!hits("a") && hits("a"));
}

Test(cache, a_damaged_entry_is_a_miss_and_is_mended) {
    cr_assert_not(hits("source"));
    take_census();
    for (off_t length = 0; length < (off_t)census.bytes; length += 13) {
        cr_assert_eq(truncate(census.last, length), 0);
        cr_assert(!hits("source") && hits("source"));

        int file = open(census.last, O_WRONLY);
        cr_assert_eq(pwrite(file, "XY", 2, length), 2);
        close(file);
        cr_assert(!hits("source") && hits("source"));
    }
}

Test(cache, what_others_can_write_is_not_trusted) {
    umask(0);
    cr_assert(!hits("source") && hits("source"));
    take_census();
    cr_assert_eq(chmod(census.last, 0660), 0);
    cr_assert(!hits("source") && hits("source"));
    *strrchr(census.last, '/') = '\0';
    cr_assert_eq(chmod(census.last, 0707), 0);
    cr_assert_not(hits("source"));
}

Test(cache, a_folder_that_cannot_be_made_is_a_miss) {
    setenv("WEFT_CACHE_DIR", "/dev/null/cache", 1);
    cr_assert(!hits("source") && !hits("source"));
}

Test(cache, is_bounded) {
    binary_size = WF_CACHE_FOLDER_BYTES / 3;
    char source[16];
    for (int number = 0, stored = 0; stored < 5; number++) {
        snprintf(source, sizeof source, "%d", number);
        if (wf_cache_key(&padder, source).low % WF_CACHE_FOLDERS) continue;
        cr_assert(!hits(source) && hits(source));
        stored++;
    }
    take_census();
    cr_assert_eq(census.files, 2);
}

Test(cache, processes_share_it) {
    enum { PROCESSES = 4, SOURCES = 40 };
    for (int process = 0; process < PROCESSES; process++) {
        if (fork()) continue;
        for (int number = 0; number < SOURCES; number++)
            if (!gives_right_binary((char[]){(char)('A' + number), '\0'})) _exit(1);
        _exit(0);
    }
    for (int process = 0, outcome; process < PROCESSES; process++) cr_assert(wait(&outcome) > 0 && !outcome);
    take_census();
    cr_assert(census.files == SOURCES && hits("A"));
}

static bool scales_on(const char *name) {
    wf_device *device = wf_device_open(name);
    wf_graph *graph = scaling(2, 7);
    wf_plan *plan = wf_compile(graph, device, NULL);
    bool made = plan;
    if (plan) {
        WRITE_INTS(wf_plan_tensor(plan, "x"), 1, 2);
        SUCCEEDS(wf_plan_run(plan));
        EXPECT_INTS(wf_plan_tensor(plan, "y"), 7, 14);
    }
    wf_plan_free(plan);
    wf_graph_free(graph);
    wf_device_close(device);
    return made;
}

Test(cache, a_plan_survives_a_damaged_kernel) {
    cr_assert(scales_on("cpu"), "%s", wf_last_error());
    take_census();
    cr_assert_eq(census.files, 1);
    cr_assert(scales_on("cpu"), "%s", wf_last_error());
    cr_assert_eq(truncate(census.last, (off_t)census.bytes / 2), 0);
    cr_assert(scales_on("cpu"), "%s", wf_last_error());
}

Test(cache, a_missing_or_failing_compiler_is_named) {
    setenv("PATH", root, 1);
    REFUSED(!scales_on("cpu"), "cc is not in PATH");

    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cc", root);
    int file = open(path, O_WRONLY | O_CREAT, 0700);
    dprintf(file, "#!/bin/sh\necho out of sorts >&2\nexit 1\n");
    close(file);
    REFUSED(!scales_on("cpu"), "out of sorts");
    cr_assert_eq(wf_last_status(), WF_ERROR_COMPILER);
}

#if WF_CUDA
#include "runtime/cuda/toolkit.h"

static bool nvrtc_makes_a_cubin(const char *source) {
    wf_arena arena = {0};
    wf_compiler compiler = wf_nvrtc_compiler(&arena, 90, false);
    wf_binary binary = {0};
    bool made = !wf_cache_compile(&compiler, source, &binary) && !memcmp(binary.bytes, "\177ELF", 4);
    free(binary.bytes);
    wf_arena_free(&arena);
    return made;
}

Test(cache, a_hit_does_not_load_nvrtc) {
    if (access(WF_TOOLKIT_PATH("libnvrtc"), F_OK)) cr_skip_test("NVRTC is not where it was at build time");
    const char *source = "extern \"C\" __global__ void fill(int *x) { *x = 1; }";
    if (!fork()) _exit(!nvrtc_makes_a_cubin(source));
    int outcome;
    cr_assert(wait(&outcome) > 0 && !outcome);
    cr_assert(nvrtc_makes_a_cubin(source));
    cr_assert_null(dlopen(WF_TOOLKIT_PATH("libnvrtc"), RTLD_LAZY | RTLD_NOLOAD));
    REFUSED(!nvrtc_makes_a_cubin("int x = undeclared;"), "undeclared");
}
#endif
