/* Grows a random graph inside a trial, step by step, noting each step for failure reports.
 *
 * A value is exact if no approximate op led to it, and must then match the reference bit for bit. The
 * other values must still be the same fused and unfused. */
#ifndef WF_TESTS_GENERATOR_H
#define WF_TESTS_GENERATOR_H

#include "tests/support/trial.h"

typedef struct generated {
    wf_node *node;
    bool exact, used, assignable;
} generated;

typedef struct generator {
    trial *trial;
    wf_graph *graph;
    random_state *random;
    WF_ARRAY(generated) pool;
    bool approximate;      /* steps may use approximate ops */
    bool exact;            /* all that the present step has used is exact */
    wf_node *random_state; /* NULL until a step draws */
} generator;

/* A step builds on `x`, which has elements. If x does not suit it, it does nothing. */
typedef void generator_step(generator *g, wf_node *x);

/* Takes so many steps from the list, then declares outputs and assignments. */
void generate(trial *t, int length, int32_t count, generator_step *const *steps);

/* Notes a step's result, and offers it to later steps. */
void emit(generator *g, wf_node *result, const char *format, ...) WF_PRINTF(3, 4);

/* An earlier value or a new input, of this shape or of one that broadcasts to it. */
wf_node *value_of_shape(generator *g, wf_shape shape);
wf_node *value_within_shape(generator *g, wf_shape shape);

/* Lengths favour the edges of vectors, warps and blocks. */
int64_t random_length(generator *g, int64_t most);
wf_dtype random_dtype(generator *g, wf_kind kinds);
int32_t random_axis(generator *g, const wf_node *x);

/* The longest that another axis can be without making a value too large. */
int64_t room_beside(const wf_node *x);

/* x if it is of one of these kinds, and otherwise x cast to one. */
wf_node *of_kind(generator *g, wf_node *x, wf_kind kinds);

/* x without NaNs, whose payloads are not specified and which would swamp a sum. */
wf_node *without_nan(generator *g, wf_node *x);

enum { KIND_INTEGER = WF_KIND_SIGNED | WF_KIND_UNSIGNED, KIND_NUMBER = KIND_INTEGER | WF_KIND_FLOAT };

#endif
