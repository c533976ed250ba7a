/* Counts the allocations that weft and the tests make, but not those of shared libraries. */
#ifndef WF_TESTS_ALLOCATIONS_H
#define WF_TESTS_ALLOCATIONS_H

#include <stdint.h>

int64_t allocation_count(void);

#endif
