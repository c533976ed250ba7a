/* Chooses the form of an attention from its sizes, and tells the planner what follows from that. */
#include "fusion/attention.h"

#include <weft/graph.h>

#include "base/integer.h"
#include "fusion/buffer.h"

enum {
    WARP = 32,
    TURN_BYTES = 256,        /* of keys and values in a thread's registers, when they are not staged */
    STAGE_BYTES = 40 * 1024, /* of a tile's keys and values; there are two, and every GPU has room */
    MERGE_BYTES = 72 * 1024, /* of the splits' partial results */
    MOST_SHARES = 32,
};

typedef struct sizes {
    int64_t depth, width, element, processors;
} sizes;

int64_t wf_attention_units(const wf_attention_form *form) {
    return form->problems * wf_div_up(form->rows, wf_attention_block_rows(form)) * form->width.parts;
}

static wf_attention_axis divide(int64_t extent, int64_t most, int64_t multiple, int64_t lanes) {
    int64_t parts = wf_div_up(extent, most);
    return (wf_attention_axis){parts, (int32_t)wf_round_up(wf_div_up(extent, parts), multiple),
                               (int32_t)lanes};
}

static int64_t key_bytes(const wf_attention_form *form, const sizes *size) {
    return (form->depth.part + form->width.part) * size->element;
}

/* Splits the keys within a block, as far as there are keys and the device lacks threads. */
static void split_keys(wf_attention_form *form, const sizes *size, int64_t most) {
    int64_t threads = form->slices * form->lines,
            idle = size->processors * 512 / (wf_attention_units(form) * threads),
            record = wf_attention_block_rows(form) * (form->width.part + 4) * wf_most(size->element, 4);
    most = wf_least(wf_least(most, 256 / threads), MERGE_BYTES / (form->staged ? 4 : 1) / record);
    form->splits = (int32_t)wf_least(wf_power_above(wf_div_up(form->keys, form->turn_keys)),
                                     wf_power_below(wf_least(wf_most(idle, WARP / threads), most)));
}

static void choose_for_tensor_cores(wf_attention_form *form, const sizes *size) {
    form->depth = divide(size->depth, size->depth <= 256 ? 256 : 128, 16, 0);
    form->width = divide(size->width, 128, 16, 0);
    form->depth.lanes = (int32_t)wf_gcd(form->depth.part / 4, 8);
    form->width.lanes = (int32_t)wf_gcd(form->width.part / 8, 8);
    form->slices = 4;
    form->lines = 8;
    form->own_rows = form->rows <= 8 ? 1 : 2;

    int64_t bytes = key_bytes(form, size), warps = form->problems * wf_div_up(form->rows, 16);
    form->staged =
        form->depth.parts == 1 && form->rows > 32 && form->keys > 64 && warps >= 2 * size->processors;
    int64_t fitting = (form->staged ? STAGE_BYTES - 4096 : TURN_BYTES * WARP) / bytes;
    form->turn_keys =
        (int32_t)wf_within(wf_least(wf_power_below(fitting), wf_power_above(form->keys)), 16, 64);
    if (!form->staged) return split_keys(form, size, 8);

    /* With twice the rows, each key that a warp fetches does twice the work. */
    form->lines = 32;
    if (bytes <= 256 && form->rows >= 128 && warps >= 16 * size->processors) form->own_rows = 4;
}

/* Two stages of keys and values, and each group's queries. */
int64_t wf_attention_group_bytes(const wf_attention_form *form) {
    int64_t columns = (2 + form->groups) * wf_round_up(form->depth.part, WF_PANEL_COLUMNS) +
                      2 * wf_round_up(form->width.part, WF_PANEL_COLUMNS);
    return WF_GROUP_ROWS * columns * 2 + WF_PANEL_ALIGNMENT;
}

/* Groups never split their keys, so there must be rows for most of the device. */
static bool suits_groups(const wf_attention_form *form, const sizes *size, const wf_target *target) {
    return target->group_products && form->tensor_cores && size->depth <= 256 && form->rows > 32 &&
           form->keys > 64 && 2 * form->problems * wf_div_up(form->rows, WF_GROUP_ROWS) > size->processors;
}

static void choose_for_groups(wf_attention_form *form, const sizes *size) {
    form->depth = divide(size->depth, 256, 16, 0);
    form->depth.lanes = (int32_t)wf_gcd(form->depth.part / 4, 8);
    form->width = divide(size->width, 256, 16, 2);
    form->staged = true;
    /* A second group halves the keys and values that are fetched, but lone ones keep out of each other's way.
     */
    int64_t resident = wf_most(form->depth.part, form->width.part) > 2 * WF_PANEL_COLUMNS ? 1 : 3;
    form->groups = 1 + (form->rows > WF_GROUP_ROWS &&
                        form->problems * wf_div_up(form->rows, WF_GROUP_ROWS) > resident * size->processors);
    form->slices = 4;
    form->lines = 32 * form->groups;
    form->own_rows = 2;
    form->turn_keys = WF_GROUP_ROWS;
}

static void choose_for_scalars(wf_attention_form *form, const sizes *size) {
    int64_t lanes = WF_VECTOR_BYTES / size->element,
            vectors = wf_div_up(wf_most(size->depth, size->width), lanes);
    int64_t loads = form->problems * form->rows * vectors;
    bool few_rows = form->rows <= 8, plenty = loads >= size->processors * 1024;
    form->slices =
        (int32_t)wf_within(wf_power_above(wf_div_up(vectors, plenty && !few_rows ? 4 : 2)), 2, WARP);
    int64_t across = form->slices * lanes;
    form->depth = divide(size->depth, 4 * across, across, lanes);
    form->width = divide(size->width, 4 * across, across, lanes);
    /* More rows load less from shared memory, which a deep head's many slices also use to exchange scores. */
    bool deep = size->element == 4 && form->slices >= 8 && loads >= size->processors * 4096;
    form->own_rows = (int32_t)wf_least(form->rows, few_rows || deep ? 4 : 2);
    form->lines = (int32_t)wf_least(wf_power_above(wf_div_up(form->rows, form->own_rows)),
                                    wf_most((plenty ? 128 : WARP) / form->slices, 4));

    int64_t bytes = key_bytes(form, size);
    form->staged = form->depth.parts == 1 && !few_rows;
    form->turn_keys = (int32_t)wf_least(
        wf_power_below(wf_least(TURN_BYTES * form->slices / bytes * (form->staged ? 4 : 1), 8)),
        wf_power_above(form->keys));
    int64_t turns = STAGE_BYTES / 2 / (bytes * form->turn_keys);
    split_keys(form, size, form->staged ? wf_least(turns, 4) : 16);
    if (form->staged)
        form->turns = (int32_t)wf_within(wf_least(turns / form->splits, 64 / form->turn_keys / form->splits),
                                         1, wf_div_up(form->keys, form->splits * form->turn_keys));
    form->lines = (int32_t)wf_most(form->lines, WARP / (form->slices * form->splits));
}

/* Shares the keys among blocks, where there are too few blocks and each would loop. */
static void share_keys(wf_attention_form *form, const wf_target *target) {
    int64_t tiles = wf_div_up(form->keys, wf_attention_tile_keys(form)),
            shares = wf_power_below(wf_least(target->processors / wf_attention_units(form), tiles));
    /* A cluster's barrier costs about as much as a tile, and a second kernel as much as two. */
    form->clustered = target->cluster > 1 && tiles > 2 && (shares <= 2 * target->cluster || tiles <= 64);
    if (form->clustered || tiles > 4)
        form->shares = (int32_t)wf_least(shares, form->clustered ? target->cluster : MOST_SHARES);
    form->clustered &= form->shares > 1;
}

wf_attention_form wf_attention_form_of(const wf_node *anchor, const wf_target *target) {
    const int64_t *queries = anchor->operands[WF_QUERIES]->shape.dims,
                  *values = anchor->operands[WF_VALUES]->shape.dims;
    sizes size = {queries[3], values[3], wf_dtype_size(anchor->dtype), target->processors};
    wf_attention_form form = {.problems = values[0] * values[1],
                              .group = queries[1] / values[1],
                              .rows = queries[1] / values[1] * queries[2],
                              .keys = values[2],
                              .tensor_cores = size.element == 2,
                              .splits = 1,
                              .turns = 1,
                              .shares = 1};
    if (suits_groups(&form, &size, target)) {
        choose_for_groups(&form, &size);
        return form;
    }
    (form.tensor_cores ? choose_for_tensor_cores : choose_for_scalars)(&form, &size);
    share_keys(&form, target);
    return form;
}

wf_anchor_policy wf_attention_policy(const wf_node *anchor, const wf_target *target) {
    if (target->dialect == WF_DIALECT_C)
        return (wf_anchor_policy){.epilogue = true, .rereads = {1, 1, 1, 1, 1, 1}};
    wf_attention_form form = wf_attention_form_of(anchor, target);
    double parts = (double)form.width.parts, sharers = form.tensor_cores ? 1 : form.slices,
           blocks = (double)wf_div_up(form.rows, wf_attention_block_rows(&form)),
           readers = blocks * (form.staged         ? 1
                               : form.tensor_cores ? form.lines / 8
                                                   : form.lines),
           passes = form.depth.parts > 1 ? (double)wf_div_up(form.keys, form.turn_keys)
                                         : form.splits * form.shares,
           threads = parts * blocks * form.slices * form.lines * form.splits * form.shares;
    return (wf_anchor_policy){
        .epilogue = true,
        .rereads = {parts * passes, parts * readers, readers, parts * sharers, threads, threads}};
}

wf_node *wf_prepare_attention(wf_graph *graph, const wf_node *model, const wf_target *target) {
    (void)target;
    return wf_node_intern(graph, model);
}
