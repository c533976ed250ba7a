#include "fusion/cost.h"

#include "base/integer.h"

/* The first bounds the time spent on one decision; both bound the growth of a kernel's code. */
enum { MAX_RECIPE_NODES = 48, MAX_COPIES = 32 };

/* Each further instruction in a thread lengthens even a kernel that leaves the device idle. */
static const double INSTRUCTION_NS = 1.0;

/* What one element of a node takes to compute, from values that will be in memory anyway. */
typedef struct recipe {
    wf_grouping *grouping;
    int32_t level;
    bool has_kernel;
    int nodes;
    double operations, bytes;
} recipe;

static bool will_be_in_memory(const recipe *recipe, const wf_node *node) {
    if (node->op == WF_OP_INPUT || node->op == WF_OP_CONSTANT) return true;
    if (wf_ops[node->op].op_class == WF_CLASS_VIEW || wf_ops[node->op].op_class == WF_CLASS_SOURCE)
        return false;
    const wf_node_plan *plan = &recipe->grouping->nodes[node->id];
    if (recipe->has_kernel && plan->sinks.count) return true;
    for (int i = plan->uses.count - 1; i >= 0 && i >= plan->uses.count - MAX_COPIES; i--) {
        int32_t level = plan->uses.items[i].group->level;
        if (level > recipe->level || (recipe->has_kernel && level < recipe->level)) return true;
    }
    return false;
}

/* False if the node is better computed by a kernel that has to run anyway, or is too far from memory. */
static bool add_to_recipe(recipe *recipe, const wf_node *node) {
    wf_op_class op_class = wf_ops[node->op].op_class;
    if (op_class == WF_CLASS_REDUCTION || op_class == WF_CLASS_ANCHOR || node->op == WF_OP_SCATTER)
        return false;
    if (++recipe->nodes > MAX_RECIPE_NODES) return false;
    recipe->operations += wf_ops[node->op].cost * (node->dtype == WF_F64 ? 3 : 1);
    /* A broadcast's operand is small, and makes its own choice later. */
    if (node->op == WF_OP_AFFINE &&
        wf_shape_count(&node->operands[0]->shape) < wf_shape_count(&node->shape)) {
        recipe->operations++;
        return true;
    }
    for (int i = 0; i < node->operand_count; i++) {
        const wf_node *operand = node->operands[i];
        int32_t *visit = &recipe->grouping->nodes[operand->id].visit;
        if (*visit == recipe->grouping->visits || operand->op == WF_OP_LITERAL) continue;
        *visit = recipe->grouping->visits;
        if (will_be_in_memory(recipe, operand)) {
            recipe->operations++;
            recipe->bytes += wf_dtype_size(operand->dtype);
        } else if (!add_to_recipe(recipe, operand)) {
            return false;
        }
    }
    return true;
}

bool wf_is_worth_recomputing(wf_grouping *grouping, const wf_node *node, bool has_kernel) {
    const wf_node_plan *plan = &grouping->nodes[node->id];
    const wf_target *target = grouping->target;
    recipe recipe = {grouping, .level = plan->uses.items[0].group->level, .has_kernel = has_kernel};
    grouping->visits++;
    if (plan->uses.count > MAX_COPIES || !add_to_recipe(&recipe, node)) return false;

    /* Repeated reads of an element, by one use, come from a cache. */
    double count = (double)wf_shape_count(&node->shape), size = wf_dtype_size(node->dtype);
    double evaluations = 0, reads = 0;
    WF_EACH (use, plan->uses) {
        evaluations += use->evaluations;
        reads += use->evaluations < count ? use->evaluations : count;
    }
    double recomputing = (evaluations - count) * (recipe.operations - 1) / target->operations_per_ns +
                         (plan->uses.count - 1) * recipe.operations * INSTRUCTION_NS * !has_kernel +
                         reads * recipe.bytes / target->bytes_per_ns;
    double storing =
        (has_kernel ? 0 : target->launch_ns) +
        (count * recipe.bytes + (has_kernel ? reads : count + reads) * size) / target->bytes_per_ns;
    return recomputing <= storing;
}

int64_t wf_row_sharing_chunks(const wf_fold *fold, const wf_target *target) {
    enum { WIDEST = 8192, NARROWEST = 256, ROWS_PER_CHUNK = 32 };
    int64_t width = fold->rows, processors = target->processors;
    if (target->dialect != WF_DIALECT_CUDA || fold->shape.rank != 2 || fold->axes != 1) return 0;
    int64_t chunks = wf_least(fold->columns / ROWS_PER_CHUNK, processors * WIDEST / width);
    return width >= NARROWEST && width <= WIDEST && chunks > 1 && chunks * width >= processors * 1024 ? chunks
                                                                                                      : 0;
}

int64_t wf_reduction_chunks(const wf_fold *fold, const wf_target *target) {
    int64_t sharing = wf_row_sharing_chunks(fold, target);
    if (sharing) return sharing;
    bool along_memory = fold->axes >> (fold->shape.rank - 1) & 1, cuda = target->dialect == WF_DIALECT_CUDA;
    /* Across memory, a block takes enough neighbouring rows to use whole cache lines. */
    int64_t blocks = along_memory ? fold->rows : wf_div_up(fold->rows, cuda ? 64 : 512);
    int64_t least_elements = cuda ? 8192 : 32768, per_processor = cuda ? 8 : 1;
    int64_t wanted =
        wf_least(fold->rows * fold->columns / least_elements, per_processor * target->processors);
    /* A split costs a launch, and parts a reduction from its readers, so it has to gain much. */
    int64_t chunks = wf_least(wanted / blocks, fold->columns / 32);
    return chunks > 2 * (int64_t)target->cluster && blocks * target->cluster < target->processors ? chunks
                                                                                                  : 0;
}
