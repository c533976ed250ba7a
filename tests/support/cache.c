/* Keeps the tests' kernels beside the test program: shared by all tests, and out of the user's cache. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void choose_cache(void) {
    char program[PATH_MAX], folder[PATH_MAX + sizeof "/kernel-cache"];
    if (!realpath("/proc/self/exe", program)) return;
    *strrchr(program, '/') = '\0';
    snprintf(folder, sizeof folder, "%s/kernel-cache", program);
    setenv("WEFT_CACHE_DIR", folder, 0);
}
