/* The emitter prints a part's instructions for the points that one thread handles.
 *
 * A schedule says which points those are, by binding each of the part's variables to an index in its own
 * terms. A thread has steps x lanes points. Lanes are neighbours, which share wide accesses on a GPU and
 * vector instructions on a CPU. Steps, on a GPU only, are further points whose loads are in flight at the
 * same time. Each value is computed at the coarsest level that it varies at, and only once. */
#ifndef WF_KERNELS_EMIT_H
#define WF_KERNELS_EMIT_H

#include "kernels/routine.h"
#include "kernels/spell.h"

typedef struct wf_binding {
    wf_index variable, index;
    wf_index guard; /* false past the variable's range */
} wf_binding;

typedef struct wf_emitted {
    enum { WF_ABSENT, WF_PLANNED, WF_PRINTED } state;
    uint64_t varies;
    const char *element; /* its bits as in memory, where the code has them; else NULL */
    const char *entry;   /* its entry in an array, if it has one; an f16 there may be yet to round */
    wf_index index, guard;
    int32_t users, users_nearby, slot;
    bool bits_used;    /* by a store or a bitcast */
    bool used_by_lane; /* by anything but a fold, a check or a math function, which take whole arrays */
} wf_emitted;

/* Loads that are yet to print, each in two ways, of which one condition chooses. */
typedef struct wf_ragged_loads {
    wf_index whole;
    const char *steps;
    WF_ARRAY(const char *) together, by_lane;
} wf_ragged_loads;

typedef struct wf_emitter {
    wf_routine *routine;
    const wf_part *part;
    int32_t lanes, steps;
    wf_index lane, step;
    const char *lane_count; /* C: how many of the lanes to run, if it may be fewer than all */
    WF_ARRAY(wf_binding) bindings;
    WF_ARRAY(wf_binding) digits; /* C: variables that stand for arrays; see kernels/cpu/digits.h */
    wf_ragged_loads ragged;
    wf_emitted *values;
    const char **names; /* by value: an expression, valid inside loops over what it varies by */
} wf_emitter;

/* Emitters know nothing of each other, so a schedule can run one for each operand of an anchor. */
wf_emitter *wf_emitter_new(wf_routine *routine, int32_t lanes, int32_t steps);

/* Loads are skipped where `index` is out of the variable's range. Binding again replaces. */
void wf_bind(wf_emitter *emitter, wf_index variable, wf_index index);
/* For an index that the schedule itself keeps in range, or has a guard of its own for. */
void wf_bind_guarded(wf_emitter *emitter, wf_index variable, wf_index index, wf_index guard);

/* An index of the part, in the schedule's terms. */
wf_index wf_bound_index(wf_emitter *emitter, wf_index index);

/* Puts an instruction's index and guard in the schedule's terms, as printing it does. */
void wf_bind_indices(wf_emitter *emitter, wf_value value, wf_index store_guard);

/* Gives the name of a reduction or an anchor's result, in its register type and rounded to its dtype. */
void wf_supply(wf_emitter *emitter, wf_value value, const char *name, uint64_t varies);
/* Gives a value's bits as in memory, such as a load's that went through shared memory. */
void wf_supply_element(wf_emitter *emitter, wf_value value, const char *element, uint64_t varies);

/* Prints what the values need. They can then be named, until the scope closes. Where a guard is false
 * they are defined but meaningless. */
void wf_emit(wf_emitter *emitter, const wf_value *values, int32_t count);

/* Prints the stores, for the points where `guard` holds, after all the loads that they need. */
void wf_emit_stores(wf_emitter *emitter, const wf_value *stores, int32_t count, wf_index guard);

/* Of what the values need, prints only the loads that can come before the wait for predecessors. */
void wf_emit_steady_loads(wf_emitter *emitter, const wf_value *values, int32_t count);

/* Likewise for after the wait: prints the loads that need no other value, as far as registers allow. A
 * compiler moves no load above a division, so they would otherwise go out one after another. */
void wf_emit_ready_loads(wf_emitter *emitter, const wf_value *values, int32_t count);

/* CUDA: has the cache fetch what the part's loads that depend on all of `marks` will read, if `variable` is
 * further on by so much. */
void wf_emit_prefetches(const wf_emitter *emitter, uint64_t marks, wf_index variable, int64_t ahead);

/* Of what the values need, prints all that does not depend on the marks and needs nothing still to be
 * supplied. This is for the front of a loop over the marked variables. */
void wf_emit_invariants(wf_emitter *emitter, const wf_value *values, int32_t count, uint64_t marks);
/* This is for the top of the loop, which will print only those values. Nothing is then kept for other users.
 */
void wf_limit_users(wf_emitter *emitter, uint64_t marks, const wf_value *values, int32_t count);
/* This is for after the loop: what depends on the marks has gone out of scope. */
void wf_forget(wf_emitter *emitter, uint64_t marks);

/* A printed value's bits as in memory. */
const char *wf_element_of(const wf_emitter *emitter, wf_value value);

/* An index in the schedule's terms, as code. */
const char *wf_code(const wf_emitter *emitter, wf_index index);

/* The heads of the loops over what `varies` names, such as "EACH(step, 2) EACH(lane, 4) ". */
const char *wf_loops(const wf_emitter *emitter, uint64_t varies);

/* "if (guard) ", or nothing if the guard always holds. */
const char *wf_if(const wf_emitter *emitter, wf_index guard);

/* Declares an array with an entry for each step or lane that `varies` names, and gives the entry. */
const char *wf_declare(wf_emitter *emitter, const char *type, const char *stem, uint64_t varies);

#endif
