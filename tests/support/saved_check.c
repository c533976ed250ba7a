#include "tests/support/saved_check.h"

#include <criterion/criterion.h>

#include "graph/shape.h"
#include "runtime/saved_graph.h"

typedef struct reading {
    wf_reader reader;
    wf_graph *graph;
} reading;

static void read_back(void *context) {
    reading *self = context;
    wf_read_graph(&self->reader, self->graph);
}

static bool same_attributes(const wf_node *a, const wf_node *b) {
    if (a->op == WF_OP_INPUT)
        return !strcmp(a->as.input.name, b->as.input.name) &&
               !memcmp(a->as.input.strides, b->as.input.strides, sizeof a->as.input.strides);
    if (a->op == WF_OP_CONSTANT)
        return !memcmp(&a->as.constant.digest, &b->as.constant.digest, sizeof(wf_digest));
    return !memcmp((const char *)&a->as, (const char *)&b->as, sizeof a->as);
}

static bool same_node(const wf_node *a, const wf_node *b) {
    bool same = a->op == b->op && a->dtype == b->dtype && a->weak == b->weak &&
                wf_shape_equal(&a->shape, &b->shape) && a->operand_count == b->operand_count &&
                !strcmp(a->call.name, b->call.name) && a->call.serial == b->call.serial;
    for (int i = 0; same && i < a->operand_count; i++) same = a->operands[i]->id == b->operands[i]->id;
    return same && same_attributes(a, b);
}

void check_saved_form(const wf_graph *graph) {
    wf_graph *written = wf_graph_rewrite(graph, NULL, NULL);
    char *bytes;
    size_t size;
    FILE *file = open_memstream(&bytes, &size);
    cr_assert_eq(wf_write_graph(file, written), WF_OK, "%s", wf_last_error());
    fclose(file);

    reading back = {{.next = (uint8_t *)bytes, .end = (uint8_t *)bytes + size}, wf_graph_new()};
    cr_assert_eq(wf_arena_try(&back.reader.arena, read_back, &back), WF_OK, "%s", wf_last_error());
    cr_assert(back.graph->nodes.count == written->nodes.count &&
              back.graph->sinks.count == written->sinks.count);
    WF_EACH (node, written->nodes)
        if (!same_node(*node, back.graph->nodes.items[(*node)->id]))
            cr_assert_fail("saving changed a %s", wf_ops[(*node)->op].name);
    for (int32_t i = 0; i < written->sinks.count; i++) {
        const wf_sink *a = &written->sinks.items[i], *b = &back.graph->sinks.items[i];
        if (strcmp(a->name, b->name) != 0 || a->value->id != b->value->id || !a->input != !b->input)
            cr_assert_fail("saving changed %s", a->name);
    }
    wf_arena_free(&back.reader.arena);
    wf_graph_free(back.graph);
    wf_graph_free(written);
    free(bytes);
}
