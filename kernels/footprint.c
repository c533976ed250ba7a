#include "kernels/footprint.h"

#include <inttypes.h>

#include "base/integer.h"

static bool is_variable(const wf_atom *atom, wf_index variable) {
    return variable->count && atom == variable->terms[0].atom;
}

int64_t wf_origin_of(const wf_part *part, int32_t buffer) {
    WF_EACH (origin, part->origins)
        if (origin->buffer == buffer) return origin->element;
    return 0;
}

/* The lowest element that the part may touch, rounded down so that every access stays as aligned. */
static int64_t find_origin(const wf_part *part, int32_t buffer, wf_dtype dtype) {
    int64_t lowest = INT64_MAX;
    WF_EACH (access, part->code)
        if (wf_touches_memory(access) && access->buffer == buffer)
            lowest = wf_least(lowest, access->index->is.low);
    return lowest - lowest % (WF_VECTOR_BYTES / wf_dtype_size(dtype));
}

void wf_move_origins(wf_indices *pool, wf_part *part) {
    WF_EACH (access, part->code) {
        if (!wf_touches_memory(access) || access->index->is.low < WF_VECTOR_BYTES ||
            wf_origin_of(part, access->buffer))
            continue;
        int64_t element = find_origin(part, access->buffer, access->dtype);
        if (element > 0) (void)WF_PUSH(pool->arena, part->origins, (wf_origin){access->buffer, element});
    }
    if (!part->origins.count) return;
    WF_EACH (access, part->code)
        if (wf_touches_memory(access))
            access->index = wf_index_affine(pool, access->index, 1, -wf_origin_of(part, access->buffer));
}

int64_t wf_stride_along(wf_index index, wf_index variable) {
    int64_t stride = 0;
    for (const wf_term *term = index->terms; term < index->terms + index->count; term++) {
        if (is_variable(term->atom, variable)) stride += term->coefficient;
        if (term->atom->kind == WF_ATOM_MOD)
            stride += term->coefficient * wf_stride_along(term->atom->of, variable);
    }
    return stride;
}

typedef struct run_search {
    wf_index variable;
    int64_t length;
} run_search;

static void shorten_run(const wf_atom *atom, void *context) {
    run_search *search = context;
    if (atom->kind != WF_ATOM_DIV && atom->kind != WF_ATOM_MOD) return;
    for (const wf_term *term = atom->of->terms; term < atom->of->terms + atom->of->count; term++)
        if (is_variable(term->atom, search->variable)) search->length = wf_gcd(search->length, atom->by);
}

int64_t wf_run_length(wf_index index, wf_index variable) {
    run_search search = {variable, variable->is.high + 1};
    wf_index_visit(index, shorten_run, &search);
    return search.length;
}

int64_t wf_part_run_length(const wf_part *part, wf_index variable) {
    int64_t length = variable->is.high + 1;
    WF_EACH (instruction, part->code) {
        if (instruction->index) length = wf_gcd(length, wf_run_length(instruction->index, variable));
        if (instruction->guard) length = wf_gcd(length, wf_run_length(instruction->guard, variable));
    }
    return length;
}

wf_streams wf_streams_along(const wf_part *part, wf_index variable, uint64_t marks) {
    wf_streams streams = {0};
    WF_EACH (instruction, part->code) {
        if (!wf_touches_memory(instruction) || (instruction->marks & marks) != marks) continue;
        if (imaxabs(wf_stride_along(instruction->index, variable)) != 1) continue;
        int32_t size = wf_dtype_size(instruction->dtype);
        streams.count++;
        streams.bytes += size;
        streams.loaded_bytes += instruction->kind == WF_IR_LOAD ? size : 0;
        streams.widest = (int32_t)wf_most(streams.widest, size);
    }
    return streams;
}

wf_digit wf_digit_of(const wf_atom *atom, const wf_part *part) {
    wf_digit digit = {.stride = 1}, none = {0};
    if (atom->kind == WF_ATOM_MOD && atom->of->count == 1 && atom->of->terms[0].coefficient == 1 &&
        !atom->of->constant) {
        digit.extent = atom->by;
        atom = atom->of->terms[0].atom;
    }
    if (atom->kind == WF_ATOM_DIV && atom->of == part->point)
        digit.stride = atom->by;
    else if (!is_variable(atom, part->point))
        return none;
    if (part->points % digit.stride) return none;
    if (!digit.extent) digit.extent = part->points / digit.stride;
    return part->points / digit.stride % digit.extent ? none : digit;
}

typedef struct joint_search {
    const wf_part *part;
    wf_joint_visitor *visit;
    void *context;
} joint_search;

static void visit_comparison(const wf_atom *atom, void *context) {
    const joint_search *search = context;
    if (atom->kind != WF_ATOM_NOT_NEGATIVE) return;
    for (const wf_term *term = atom->of->terms; term < atom->of->terms + atom->of->count; term++) {
        wf_digit digit = wf_digit_of(term->atom, search->part);
        if (!digit.extent || imaxabs(term->coefficient) != 1) continue;
        int64_t low = atom->of->constant, high = low; /* of the other terms */
        for (const wf_term *other = atom->of->terms; other < atom->of->terms + atom->of->count; other++) {
            if (other == term) continue;
            low +=
                wf_least(other->coefficient * other->atom->is.low, other->coefficient * other->atom->is.high);
            high +=
                wf_most(other->coefficient * other->atom->is.low, other->coefficient * other->atom->is.high);
        }
        wf_joint joint =
            term->coefficient > 0 ? (wf_joint){digit, -high, -low} : (wf_joint){digit, low + 1, high + 1};
        search->visit(&joint, search->context);
    }
}

void wf_visit_joints(const wf_part *part, wf_index index, wf_joint_visitor *visit, void *context) {
    wf_index_visit(index, visit_comparison, &(joint_search){part, visit, context});
}

bool wf_find_crossing(const wf_part *part, wf_crossing *crossing) {
    WF_EACH (instruction, part->code) {
        wf_index index = instruction->index;
        if (!wf_touches_memory(instruction) || imaxabs(wf_stride_along(index, part->point)) <= 1) continue;
        for (const wf_term *term = index->terms; term < index->terms + index->count; term++) {
            wf_digit digit = wf_digit_of(term->atom, part);
            if (imaxabs(term->coefficient) != 1 || digit.stride <= 1) continue;
            *crossing = (wf_crossing){wf_run_length(index, part->point), digit.extent, digit.stride};
            return true;
        }
    }
    return false;
}

void wf_split_at_crossing(wf_indices *pool, wf_part *part, const wf_crossing *crossing, wf_index *x,
                          wf_index *y, wf_index *outer) {
    int64_t between = crossing->y_stride / crossing->x_extent;
    *x = wf_index_variable(pool, "x", crossing->x_extent, WF_MARK_POINT);
    *y = wf_index_variable(pool, "y", crossing->y_extent, WF_MARK_POINT);
    *outer = wf_index_variable(pool, "outer", part->points / crossing->x_extent / crossing->y_extent,
                               WF_MARK_POINT);
    wf_index point = wf_index_scale_add(pool, wf_index_div(pool, *outer, between), crossing->y_extent, *y);
    point = wf_index_scale_add(pool, point, between, wf_index_mod(pool, *outer, between));
    wf_part_substitute(pool, part, part->point, wf_index_scale_add(pool, point, crossing->x_extent, *x));
}

typedef struct straightener {
    wf_indices *pool;
    wf_index lane;
    wf_index condition; /* under which the results hold */
} straightener;

static wf_index at_lane(const straightener *straightener, wf_index index, int64_t lane) {
    return wf_index_substitute(straightener->pool, index, straightener->lane,
                               wf_index_constant(straightener->pool, lane));
}

/* Where a straight index is lowest. */
static wf_index at_lowest_lane(const straightener *straightener, wf_index index) {
    return at_lane(straightener, index,
                   wf_stride_along(index, straightener->lane) < 0 ? straightener->lane->is.high : 0);
}

static wf_index straighten(straightener *straightener, wf_index index);

/* A quotient stands still, and a remainder moves with its numerator, unless the lanes cross a multiple. */
static wf_index straighten_division(straightener *straightener, const wf_atom *atom) {
    wf_indices *pool = straightener->pool;
    wf_index of = straighten(straightener, atom->of);
    if (!of) return NULL;
    int64_t span = imaxabs(wf_stride_along(of, straightener->lane)) * straightener->lane->is.high;
    if (atom->by < 8 * span) return NULL;
    wf_index lowest = at_lowest_lane(straightener, of), remainder = wf_index_mod(pool, lowest, atom->by);
    straightener->condition =
        wf_index_and(pool, straightener->condition, wf_index_below(pool, remainder, atom->by - span));
    if (atom->kind == WF_ATOM_DIV) return wf_index_div(pool, lowest, atom->by);
    return wf_index_add(pool, wf_index_scale_add(pool, lowest, -1, of), remainder);
}

/* The index with the lane as a term of its own and nowhere else, or NULL. */
static wf_index straighten(straightener *straightener, wf_index index) {
    wf_indices *pool = straightener->pool;
    wf_index result = wf_index_constant(pool, index->constant);
    for (const wf_term *term = index->terms; term < index->terms + index->count; term++) {
        const wf_atom *atom = term->atom;
        wf_index straight = NULL;
        if (!(atom->is.marks & straightener->lane->is.marks) || is_variable(atom, straightener->lane))
            straight = wf_index_of_atom(pool, atom);
        else if (atom->kind == WF_ATOM_DIV || atom->kind == WF_ATOM_MOD)
            straight = straighten_division(straightener, atom);
        if (!straight) return NULL;
        result = wf_index_scale_add(pool, straight, term->coefficient, result);
    }
    return result;
}

/* The condition that the guard holds for every lane, or NULL. */
static wf_index for_every_lane(straightener *straightener, wf_index guard) {
    if (!(guard->is.marks & straightener->lane->is.marks)) return guard;
    const wf_atom *atom = guard->terms[0].atom;
    if (atom->kind == WF_ATOM_AND) {
        wf_index first = for_every_lane(straightener, atom->of),
                 second = for_every_lane(straightener, atom->other);
        return first && second ? wf_index_and(straightener->pool, first, second) : NULL;
    }
    wf_index of = straighten(straightener, atom->of);
    return of ? wf_index_not_negative(straightener->pool, at_lowest_lane(straightener, of)) : NULL;
}

bool wf_find_run(wf_indices *pool, wf_index index, wf_index guard, wf_index lane, wf_run *run) {
    straightener straightener = {pool, lane, wf_index_constant(pool, 1)};
    wf_index straight = straighten(&straightener, index), guarded = for_every_lane(&straightener, guard);
    if (!straight || !guarded) return false;
    *run = (wf_run){at_lane(&straightener, straight, 0), wf_stride_along(straight, lane),
                    straightener.condition, wf_index_and(pool, straightener.condition, guarded)};
    return !wf_index_is(run->whole, 0);
}
