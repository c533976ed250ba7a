/* The linker sends each of these calls here: tests/CMakeLists.txt has the same list. */
#include "tests/support/allocations.h"

#include <stdatomic.h>
#include <stddef.h>

static _Atomic int64_t count;

int64_t allocation_count(void) { return count; }

#define COUNTED(type, name, parameters, arguments)                                                           \
    type real_##name parameters __asm__("__real_" #name);                                                    \
    type counted_##name parameters __asm__("__wrap_" #name);                                                 \
    type counted_##name parameters { return (void)count++, real_##name arguments; }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t items, size_t size), (items, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(int, posix_memalign, (void **result, size_t alignment, size_t size), (result, alignment, size))
COUNTED(char *, strdup, (const char *text), (text))
