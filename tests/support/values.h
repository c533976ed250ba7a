/* Seeded test data, and the comparison of one element with another. */
#ifndef WF_TESTS_VALUES_H
#define WF_TESTS_VALUES_H

#include <math.h>

#include "graph/element.h"

/* Any seed is a valid state. */
typedef uint64_t random_state;

uint64_t random_bits(random_state *state);
int64_t random_between(random_state *state, int64_t low, int64_t high); /* both included */
static inline bool one_in(random_state *state, int64_t n) { return random_between(state, 1, n) == 1; }

#define PICK(state, choices) ((choices)[random_between(state, 0, WF_COUNT(choices) - 1)])

typedef struct values {
    double low, high; /* a type that cannot hold them saturates */
    bool whole;
    int special_in; /* one value in so many is a NaN, a zero, a limit of the type or the like; 0 for none */
} values;

#define BETWEEN(low, high) ((values){low, high, false, 0})
#define ANY_VALUES ((values){-4, 4, false, 3})

/* Sums of small whole numbers are exact in any order, so they can be compared bit for bit. */
#define WHOLE(low, high) ((values){low, high, true, 0})

void store_random(random_state *state, values kind, wf_dtype dtype, void *bytes);

/* Stores a number as wf_cast would convert it. */
void store_number(double number, wf_dtype dtype, void *bytes);
double load_number(wf_dtype dtype, const void *bytes);

/* A float may be off by `ulps` units in the last place of the right value or, if that is larger, of
 * `scale`. With no ulps the bits must match, NaN payloads aside. Integers must always match. */
typedef struct tolerance {
    double ulps, scale;
    bool reordered; /* it holds an inexact sum, so even fused and unfused runs differ */
} tolerance;

#define EXACT ((tolerance){0, 0, false})
#define ULPS(ulps) ((tolerance){ulps, 0, false})
#define SUMMED(ulps, scale) ((tolerance){ulps, scale, true})

/* Nothing is asked but that fused and unfused runs agree. */
#define SELF_CONSISTENT ULPS(INFINITY)

bool elements_agree(wf_dtype dtype, const void *actual, const void *right, tolerance allowed);

/* For messages. */
typedef struct element_text {
    char chars[32];
} element_text;

element_text show_element(wf_dtype dtype, const void *bytes);

#endif
