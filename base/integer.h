/* Small integer arithmetic. Divisors are positive. */
#ifndef WF_BASE_INTEGER_H
#define WF_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t wf_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wf_most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t wf_within(int64_t x, int64_t low, int64_t high) {
    return wf_most(low, wf_least(x, high));
}
static inline int64_t wf_div_down(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0); }
static inline int64_t wf_div_up(int64_t a, int64_t divisor) { return a / divisor + (a % divisor > 0); }
static inline int64_t wf_round_up(int64_t a, int64_t multiple) { return wf_div_up(a, multiple) * multiple; }

/* Powers of two; at least 1. */
static inline int64_t wf_power_below(int64_t a) {
    return a <= 1 ? 1 : INT64_C(1) << (63 - __builtin_clzll((uint64_t)a));
}
static inline int64_t wf_power_above(int64_t a) { return a <= 1 ? 1 : 2 * wf_power_below(a - 1); }

static inline int64_t wf_gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

#endif
