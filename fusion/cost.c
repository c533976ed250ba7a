#include "fusion/cost.h"

#include "base/integer.h"

/* The first bounds the time spent on one decision; both bound the growth of a kernel's code. */
enum { MAX_RECIPE_NODES = 48, MAX_COPIES = 32 };

/* Of a short reduction. Partial results are already in memory, so each costs only a load. */
enum { MAX_TERMS = 4, MAX_PARTIAL_TERMS = 32 };

/* Each further instruction in a thread lengthens even a kernel that leaves the device idle. */
static const double INSTRUCTION_NS = 2.0;

/* An anchor runs few threads, so it hides little of the latency of what its loads compute. */
static const double PROLOGUE_SLOWDOWN = 4;

/* A CPU gathers along the last axis element by element, in the time of so many operations on its vectors'
 * lanes. */
static const double SCALAR_LOAD_OPERATIONS = 24;

/* What one element of a node takes to compute, from values that will be in memory anyway. */
typedef struct recipe {
    wf_grouping *grouping;
    int32_t uses, level, stage;
    bool has_kernel;
    bool repeats_little; /* no element is wanted more than a few times */
    bool joins_rows;     /* a reduction's kernel could store it */
    int64_t count;
    int nodes;
    double operations, bytes;
} recipe;

static bool is_partial(const wf_node *node) { return node->op == WF_OP_REDUCE && node->as.reduce.chunks; }

static bool is_anchor(const wf_node *node) {
    return wf_ops[(node->op == WF_OP_RESHAPE ? node->operands[0] : node)->op].op_class == WF_CLASS_ANCHOR;
}

int64_t wf_terms_if_short(const wf_node *node) {
    if (node->op != WF_OP_REDUCE || is_partial(node)) return 0;
    int64_t terms = wf_fold_of(node).columns;
    return terms <= (is_partial(node->operands[0]) ? MAX_PARTIAL_TERMS : MAX_TERMS) ? terms : 0;
}

static bool will_be_in_memory(const recipe *recipe, const wf_node *node) {
    if (node->op == WF_OP_INPUT || node->op == WF_OP_CONSTANT || is_partial(node)) return true;
    if (wf_ops[node->op].op_class == WF_CLASS_VIEW || wf_ops[node->op].op_class == WF_CLASS_SOURCE)
        return false;
    const wf_node_plan *plan = &recipe->grouping->nodes[node->id];
    if (recipe->has_kernel && plan->sinks.count) return true;
    /* A reduction lies between, and is likely to be what its other reader leads to. */
    if (plan->readers > 1 && plan->stage < recipe->stage) return true;
    for (int i = plan->uses.count - 1; i >= 0 && i >= plan->uses.count - MAX_COPIES; i--) {
        int32_t level = plan->uses.items[i].group->level;
        if (level > recipe->level || (recipe->has_kernel && level < recipe->level)) return true;
    }
    return false;
}

/* False if the node is better computed by a kernel that has to run anyway, or is too far from memory. */
static bool add_to_recipe(recipe *recipe, const wf_node *node, double times) {
    wf_op_class op_class = wf_ops[node->op].op_class;
    if (op_class == WF_CLASS_ANCHOR || node->op == WF_OP_SCATTER ||
        recipe->grouping->nodes[node->id].adds_bias || ++recipe->nodes > MAX_RECIPE_NODES)
        return false;
    if (op_class == WF_CLASS_REDUCTION) {
        times *= (double)wf_terms_if_short(node);
        if (!times || (times * recipe->uses > MAX_COPIES && !is_partial(node->operands[0]))) return false;
    }
    wf_op op = op_class == WF_CLASS_REDUCTION ? node->as.reduce.combine : node->op;
    /* A half type is widened whenever it is loaded. */
    bool widens = op == WF_OP_CAST && wf_compute_dtype(node->operands[0]->dtype) == node->dtype;
    recipe->operations += times * !widens * wf_ops[op].cost * (node->dtype == WF_F64 ? 3 : 1);
    if (op == WF_OP_GATHER && node->as.axis == node->shape.rank - 1 &&
        recipe->grouping->target->dialect == WF_DIALECT_C)
        recipe->operations += times * SCALAR_LOAD_OPERATIONS;
    /* A broadcast's operand is small, and makes its own choice later. */
    if (wf_is_broadcast(node)) {
        const wf_fold *fold = recipe->grouping->nodes[node->operands[0]->id].fold;
        recipe->joins_rows |= fold && fold->rows * fold->columns == recipe->count &&
                              fold->rows == wf_shape_count(&node->operands[0]->shape);
        recipe->operations += times;
        return true;
    }
    for (int i = 0; i < node->operand_count; i++) {
        const wf_node *operand = node->operands[i];
        int32_t *visit = &recipe->grouping->nodes[operand->id].visit;
        if (*visit == recipe->grouping->visits || operand->op == WF_OP_LITERAL) continue;
        *visit = recipe->grouping->visits;
        /* Part of an anchor cannot be its epilogue, unless it is a product and that takes the other parts
         * too. */
        bool slices_anchor =
            node->op == WF_OP_AFFINE && !wf_covers_operand(node, i) &&
            (recipe->grouping->nodes[operand->id].product ? recipe->repeats_little : is_anchor(operand));
        if (slices_anchor || will_be_in_memory(recipe, operand)) {
            recipe->operations += times;
            recipe->bytes += times * wf_dtype_size(operand->dtype);
        } else if (!add_to_recipe(recipe, operand, times)) {
            return false;
        }
    }
    return true;
}

static bool are_in_separate_kernels(const wf_use *uses, int32_t count) {
    for (int32_t i = 1; i < count; i++)
        if (uses[i].group->level == uses[i - 1].group->level) return false;
    return true;
}

bool wf_is_worth_recomputing(wf_grouping *grouping, const wf_node *node, int32_t uses, bool has_kernel) {
    const wf_node_plan *plan = &grouping->nodes[node->id];
    const wf_target *target = grouping->target;
    if (uses > MAX_COPIES && !are_in_separate_kernels(plan->uses.items, uses)) return false;

    /* Repeated reads of an element, by one use, come from a cache. */
    double count = (double)wf_shape_count(&node->shape), size = wf_dtype_size(node->dtype);
    double evaluations = 0, reads = 0;
    for (const wf_use *use = plan->uses.items; use < plan->uses.items + uses; use++) {
        evaluations +=
            use->evaluations * (use->operand && target->dialect == WF_DIALECT_CUDA ? PROLOGUE_SLOWDOWN : 1);
        reads += use->evaluations < count ? use->evaluations : count;
    }
    recipe recipe = {grouping,
                     uses,
                     .level = plan->uses.items[0].group->level,
                     .stage = plan->stage,
                     .has_kernel = has_kernel || uses < plan->uses.count,
                     .repeats_little = uses == 1 && evaluations <= 4 * count,
                     .count = wf_shape_count(&node->shape)};
    grouping->visits++;
    /* What comes of positions alone, as a causal mask does, is treated alike however many layers want it. */
    if (!add_to_recipe(&recipe, node, 1) || (uses > MAX_COPIES && recipe.bytes > 0)) return false;

    double recomputing = (evaluations - count) * (recipe.operations - 1) / target->operations_per_ns +
                         (uses - 1) * recipe.operations * INSTRUCTION_NS * !has_kernel +
                         reads * recipe.bytes / target->bytes_per_ns;
    double storing_bytes =
        (recipe.joins_rows ? 0 : count * recipe.bytes) + (has_kernel ? reads : count + reads) * size;
    /* A CPU reads a cache line before it writes it. */
    if (target->dialect == WF_DIALECT_C) storing_bytes += count * size;
    double storing =
        (has_kernel || recipe.joins_rows ? 0 : target->launch_ns) + storing_bytes / target->bytes_per_ns;
    return recomputing <= storing;
}

int64_t wf_row_sharing_chunks(const wf_fold *fold, const wf_target *target) {
    enum { WIDEST = 8192, NARROWEST = 256, ROWS_PER_CHUNK = 32 };
    enum { CPU_WIDEST = 4096, CPU_NARROWEST = 32, CPU_FEWEST_CHUNKS = 8, CPU_CHUNK = 32768 };
    int64_t width = fold->rows, processors = target->processors;
    if (fold->shape.rank != 2 || fold->axes != WF_DOWN_COLUMNS) return 0;
    int64_t chunks = fold->columns / ROWS_PER_CHUNK;
    if (target->dialect == WF_DIALECT_C) {
        /* The chunks are all that threads will have to share. */
        chunks = wf_least(wf_least(chunks / 2, fold->columns * width / CPU_CHUNK), 2 * processors);
        return width >= CPU_NARROWEST && width <= CPU_WIDEST && chunks >= CPU_FEWEST_CHUNKS ? chunks : 0;
    }
    chunks = wf_least(chunks, processors * WIDEST / width);
    return width >= NARROWEST && width <= WIDEST && chunks > 1 && chunks * width >= processors * 1024 ? chunks
                                                                                                      : 0;
}

int64_t wf_reduction_chunks(const wf_fold *fold, bool along_memory, const wf_target *target) {
    enum { SHORTEST_CHUNK = 32, SHORTEST_FREE_CHUNK = 512 };
    static const struct block_sizes {
        int64_t abreast; /* neighbouring rows that a block takes across memory, to use whole cache lines */
        int64_t least_elements, per_processor;
    } cpu_blocks = {1024, 32768, 1}, gpu_blocks = {64, 8192, 8};

    int64_t sharing = along_memory ? 0 : wf_row_sharing_chunks(fold, target);
    if (sharing) return sharing;
    bool cuda = target->dialect == WF_DIALECT_CUDA;
    struct block_sizes block = cuda ? gpu_blocks : cpu_blocks;
    int64_t blocks = along_memory ? fold->rows : wf_div_up(fold->rows, block.abreast);
    int64_t wanted =
        wf_least(fold->rows * fold->columns / block.least_elements, block.per_processor * target->processors);
    int64_t chunks = wf_least(wanted / blocks, fold->columns / SHORTEST_CHUNK);
    /* One total's readers can add up a few partial results themselves, so that split costs no launch. */
    if (cuda && fold->rows == 1 && fold->columns >= block.least_elements && chunks <= 2 * MAX_PARTIAL_TERMS)
        return wf_least(fold->columns / SHORTEST_FREE_CHUNK, MAX_PARTIAL_TERMS);
    /* Any other does, and parts a reduction from its readers, so it has to gain much. */
    return chunks > 2 * (int64_t)target->cluster && blocks * target->cluster < target->processors ? chunks
                                                                                                  : 0;
}
