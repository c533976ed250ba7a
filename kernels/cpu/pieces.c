/* A vector pays for every branch of a choice, and for every guard. Most of those go by one digit of the
 * point, and so vanish when that digit is confined. A map is cut where a condition changes, into pieces that
 * each take one branch. A digit of very few values is unrolled instead, so that its points still share their
 * lines. */
#include "kernels/cpu/pieces.h"

#include <inttypes.h>

#include "base/integer.h"
#include "kernels/footprint.h"

enum {
    FEWEST_OPERATIONS = 1 << 18, /* that repay the compiler's time */
    SHORTEST_PIECE = 32,
    MOST_CUTS = 64,
    MOST_UNROLLED = 4,
    MOST_UNROLLED_IF_LITTLE = 7, /* from 8 on, a row is a strip */
    LITTLE_CODE = 16,
    MOST_GROWTH = 400, /* in instructions */
};

typedef WF_ARRAY(wf_part) part_list;

/* Copying code. */

typedef struct copier {
    wf_indices *pool;
    const wf_part *from;
    wf_part *to;
    wf_index point;   /* of `from`, in the terms of `to` */
    wf_value *values; /* likewise */
    wf_table known;
} copier;

static wf_index copy_leaf(const wf_atom *leaf, void *context) {
    const copier *copier = context;
    if (leaf->kind == WF_ATOM_VARIABLE) return copier->point;
    return wf_index_value(copier->pool, copier->values[leaf->value], leaf->is.low, leaf->is.high,
                          leaf->is.marks);
}

/* The value as an index, if it is a position or a modest whole number; else NULL. */
static wf_index as_index(wf_indices *pool, const wf_instruction *instruction) {
    if (instruction->dtype != WF_I64) return NULL;
    if (instruction->kind == WF_IR_INDEX) return instruction->index->is.has_value ? NULL : instruction->index;
    int64_t number = instruction->literal.integer;
    return instruction->kind == WF_IR_LITERAL && number == (int32_t)number ? wf_index_constant(pool, number)
                                                                           : NULL;
}

/* Makes a comparison of positions, as in a triangular mask, a condition that a cut can settle. */
static wf_instruction in_positions(wf_indices *pool, const wf_instruction *code, wf_instruction next) {
    if (next.kind != WF_IR_COMPUTE || next.operand_count != 2) return next;
    wf_index a = as_index(pool, &code[next.operands[0]]), b = as_index(pool, &code[next.operands[1]]), index;
    if (!a || !b) return next;
    if (next.op == WF_OP_LE || next.op == WF_OP_LT)
        index = wf_index_not_negative(
            pool, wf_index_affine(pool, wf_index_scale_add(pool, a, -1, b), 1, -(next.op == WF_OP_LT)));
    else if ((next.op == WF_OP_ADD || next.op == WF_OP_SUB) && !(a->count && b->count))
        index = wf_index_scale_add(pool, b, next.op == WF_OP_ADD ? 1 : -1, a);
    else
        return next;
    return (wf_instruction){WF_IR_INDEX, .dtype = next.dtype, .index = index, .marks = next.marks};
}

static wf_value copy_instruction(copier *copier, wf_instruction next) {
    wf_arena *arena = copier->pool->arena;
    wf_part *to = copier->to;
    for (int i = 0; i < next.operand_count; i++) next.operands[i] = copier->values[next.operands[i]];
    if (next.index) next.index = wf_index_replace(copier->pool, next.index, copy_leaf, copier);
    if (next.guard) next.guard = wf_index_replace(copier->pool, next.guard, copy_leaf, copier);
    next = in_positions(copier->pool, to->code.items, next);
    if (next.kind == WF_IR_LOAD && wf_index_is(next.guard, 0))
        next = (wf_instruction){WF_IR_LITERAL, .dtype = next.dtype};
    if (next.kind == WF_IR_COMPUTE && next.op == WF_OP_WHERE) {
        const wf_instruction *condition = &to->code.items[next.operands[0]];
        if (condition->kind == WF_IR_INDEX && !condition->index->count)
            return next.operands[condition->index->constant ? 1 : 2];
    }
    void **slot = wf_table_slot(arena, &copier->known, &next, sizeof next);
    if (*slot) return *(wf_value *)*slot;
    *slot = wf_arena_copy(arena, &to->code.count, sizeof(wf_value));
    if (next.kind == WF_IR_STORE) (void)WF_PUSH(arena, to->stores, to->code.count);
    (void)WF_PUSH(arena, to->code, next);
    return to->code.count - 1;
}

static void mark_needed(wf_value value, void *needed) { ((bool *)needed)[value] = true; }

/* Appends what the stores need, at `point`. */
static void copy_code(copier *copier, wf_index point) {
    const wf_part *from = copier->from;
    bool *needed = WF_NEW(copier->pool->arena, bool, from->code.count);
    WF_EACH (store, from->stores) needed[*store] = true;
    for (wf_value value = from->code.count - 1; value >= 0; value--)
        if (needed[value]) wf_instruction_needs(&from->code.items[value], mark_needed, needed);
    copier->point = point;
    copier->values = WF_NEW(copier->pool->arena, wf_value, from->code.count);
    for (wf_value value = 0; value < from->code.count; value++)
        if (needed[value]) copier->values[value] = copy_instruction(copier, from->code.items[value]);
}

/* Of each `period` points, a piece takes `length` from `start` on, and each of its own points does the work
 * of `copies` points that are `length` apart. */
static wf_part piece_of(wf_indices *pool, const wf_part *whole, int64_t period, int64_t start, int64_t length,
                        int64_t copies) {
    wf_part empty = *whole;
    empty.code.count = empty.code.capacity = empty.stores.count = empty.stores.capacity = 0;
    empty.points = whole->points / period * length;
    empty.point = wf_index_variable(pool, "axis", empty.points, WF_MARK_POINT);
    wf_index first = wf_index_scale_add(pool, wf_index_div(pool, empty.point, length), period,
                                        wf_index_mod(pool, empty.point, length));
    wf_part draft = empty, piece = empty;
    copier copying = {pool, whole, .to = &draft};
    for (int64_t copy = 0; copy < copies; copy++)
        copy_code(&copying, wf_index_affine(pool, first, 1, start + copy * length));
    copy_code(&(copier){pool, &draft, .to = &piece}, piece.point); /* drops the branches not taken */
    return piece;
}

/* Finding digits. */

typedef struct search {
    const wf_part *part;
    bool in_condition;
    wf_digit cut, unrolled;  /* with a stride of 0 if there is none */
    int64_t cuts[MOST_CUTS]; /* the values of `cut` at which a piece starts, in order, but for 0 */
    int32_t cut_count;
    int64_t copies;
    int64_t short_row; /* the extent of a finest digit that is too short to cut, or 0 */
    uint64_t joints_in_row;
} search;

static void add_cut(search *search, int64_t value) {
    int32_t at = 0;
    while (at < search->cut_count && search->cuts[at] < value) at++;
    if (search->cut_count == MOST_CUTS || (at < search->cut_count && search->cuts[at] == value)) return;
    for (int32_t i = search->cut_count++; i > at; i--) search->cuts[i] = search->cuts[i - 1];
    search->cuts[at] = value;
}

/* The coarsest digit is cut first. A slanting edge, such as a triangle's, repays a cut that settles more than
 * the edge spans. */
static void note_joint(const wf_joint *joint, void *context) {
    search *search = context;
    wf_digit digit = joint->digit;
    if (digit.stride == 1 && digit.extent < 2 * (int64_t)SHORTEST_PIECE && joint->first == joint->last) {
        search->short_row = digit.extent;
        search->joints_in_row |= UINT64_C(1) << joint->first;
    }
    int64_t unsettled = wf_least(joint->last, digit.extent) - wf_most(joint->first, 0);
    bool before = joint->first > unsettled, after = digit.extent - joint->last > unsettled;
    if (digit.stride * digit.extent < 2 * (int64_t)SHORTEST_PIECE || !(before || after)) return;
    if (digit.stride > search->cut.stride) search->cut = digit, search->cut_count = 0;
    if (digit.stride != search->cut.stride || digit.extent != search->cut.extent) return;
    if (before) add_cut(search, joint->first);
    if (after) add_cut(search, joint->last);
}

/* The finest digit is unrolled first. */
static void note_division(const wf_atom *atom, void *context) {
    search *search = context;
    int64_t most = search->part->code.count <= LITTLE_CODE ? MOST_UNROLLED_IF_LITTLE : MOST_UNROLLED;
    if ((atom->kind != WF_ATOM_DIV && atom->kind != WF_ATOM_MOD) || atom->by > most || atom->of->count != 1 ||
        imaxabs(atom->of->terms[0].coefficient) != 1)
        return;
    wf_digit digit = wf_digit_of(atom->of->terms[0].atom, search->part);
    if (digit.extent && (search->in_condition || digit.stride == 1) &&
        (!search->unrolled.stride || digit.stride < search->unrolled.stride)) {
        search->unrolled = digit;
        search->copies = atom->by;
    }
}

static void search_index(search *search, wf_index index, bool is_condition) {
    search->in_condition = is_condition;
    wf_visit_joints(search->part, index, note_joint, search);
    wf_index_visit(index, note_division, search);
}

static search search_in(const wf_part *part) {
    search search = {.part = part};
    WF_EACH (instruction, part->code) {
        bool is_condition = instruction->kind == WF_IR_INDEX && instruction->dtype == WF_BOOL;
        if (is_condition || wf_touches_memory(instruction))
            search_index(&search, instruction->index, is_condition);
        if (instruction->guard) search_index(&search, instruction->guard, true);
    }
    /* The values that are left over after unrolling are a piece of their own. */
    int64_t rest = search.unrolled.stride ? search.unrolled.extent % search.copies : 0;
    if (rest && search.unrolled.extent > rest) {
        search.cut = search.unrolled;
        search.cut_count = 0;
        add_cut(&search, search.cut.extent - rest);
    }
    if (rest) search.unrolled.stride = 0;
    /* Last come rows that are very short, or of short pieces, as in a stack. */
    int64_t pieces = wf_most(__builtin_popcountll(search.joints_in_row) + 1, 2);
    if (!search.unrolled.stride && !search.cut_count && search.short_row &&
        search.short_row <= MOST_UNROLLED * pieces) {
        search.unrolled = (wf_digit){1, part->points};
        search.copies = search.short_row;
    }
    return search;
}

/* No pieces, if it is best left whole. */
static part_list cut_once(wf_indices *pool, const wf_part *part) {
    part_list pieces = {0};
    bool has_positions = false;
    WF_EACH (instruction, part->code)
        has_positions |= instruction->kind == WF_IR_INDEX && instruction->dtype == WF_I64;
    wf_part searched = has_positions ? piece_of(pool, part, part->points, 0, part->points, 1) : *part;
    search search = search_in(&searched);
    if (search.unrolled.stride) {
        int64_t unit = search.unrolled.stride;
        (void)WF_PUSH(pool->arena, pieces,
                      piece_of(pool, part, unit * search.copies, 0, unit, search.copies));
        return pieces;
    }
    for (int32_t i = 0; search.cut_count && i <= search.cut_count; i++) {
        int64_t unit = search.cut.stride, start = i ? search.cuts[i - 1] : 0;
        int64_t length = (i < search.cut_count ? search.cuts[i] : search.cut.extent) - start;
        wf_part piece = piece_of(pool, part, unit * search.cut.extent, unit * start, unit * length, 1);
        piece.bytes = part->bytes / search.cut.extent * length;
        if (i) piece.stops.count = 0;
        (void)WF_PUSH(pool->arena, pieces, piece);
    }
    return pieces;
}

/* Each cut settles a condition or shortens a digit, so this goes only a few calls deep. */
static void add_pieces(wf_indices *pool, const wf_part *part, int32_t *room, part_list *list) {
    enum { OVERHEAD = 4 };
    part_list pieces = {0};
    if (part->kind == WF_PART_MAP && part->points >= FEWEST_OPERATIONS / wf_part_cost(part) &&
        part->code.count <= 2 * MOST_GROWTH)
        pieces = cut_once(pool, part);
    int32_t growth = -part->code.count;
    WF_EACH (piece, pieces) growth += piece->code.count + OVERHEAD;
    if (!pieces.count || growth > *room) {
        (void)WF_PUSH(pool->arena, *list, *part);
        return;
    }
    *room -= (int32_t)wf_most(growth, OVERHEAD);
    WF_EACH (piece, pieces) add_pieces(pool, piece, room, list);
}

void wf_cpu_cut_maps(wf_indices *pool, wf_fusion *fusion) {
    part_list list = {0};
    WF_EACH (part, fusion->parts) add_pieces(pool, part, &(int32_t){MOST_GROWTH}, &list);
    fusion->parts.items = list.items;
    fusion->parts.count = fusion->parts.capacity = list.count;
}
