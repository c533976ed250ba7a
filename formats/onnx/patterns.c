/* The matcher. It recurses on a pattern's depth, never on the model's. */
#include "formats/onnx/patterns.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static wf_node *node_of(const wf_step *step, int32_t symbol) {
    return wf_importer_node(step->importer, symbol);
}

/* Looks through operations that change nothing, such as Identity, Dropout and a Cast to the same type. */
static const wf_onnx_operation *producer_of(const wf_step *step, int32_t symbol) {
    const wf_onnx_model *model = step->importer->model;
    while (symbol != WF_NONE && model->symbols[symbol].producer != WF_NONE) {
        const wf_onnx_operation *operation = &model->operations[model->symbols[symbol].producer];
        wf_node *node = step->importer->values[symbol].node;
        if (operation->outputs[0] != symbol || !operation->proto->n_inputs) return NULL;
        if (!node || operation->inputs[0] == WF_NONE ||
            node != step->importer->values[operation->inputs[0]].node || operation->mapping->binary)
            return operation;
        symbol = operation->inputs[0];
    }
    return NULL;
}

bool wf_step_is_number(const wf_step *step, int32_t symbol, double *value) {
    if (symbol == WF_NONE || !step->importer->values[symbol].known) return false;
    wf_node *node = node_of(step, symbol);
    return wf_node_size(node) == 1 && wf_step_read(step, wf_cast(node, WF_F64), value);
}

/* strtod would follow the locale. */
static double read_number(const char *text) {
    double value = 0, unit = 1;
    for (; isdigit(*text); text++) value = 10 * value + (*text - '0');
    if (*text == '.')
        while (isdigit(*++text)) value += (unit /= 10) * (*text - '0');
    return value;
}

static bool match_number(const wf_step *step, int32_t symbol, double wanted) {
    double value;
    if (!wf_step_is_number(step, symbol, &value)) return false;
    wf_dtype dtype = wf_node_dtype(node_of(step, symbol));
    double rounding = dtype == WF_BF16  ? 0x1p-8
                      : dtype == WF_F16 ? 0x1p-11
                      : dtype == WF_F32 ? 0x1p-22
                                        : 0x1p-48;
    return fabs(value - wanted) <= (2 * wanted == floor(2 * wanted) ? 0 : wanted * rounding);
}

/* The text after a term's comma, or NULL if it is its operator's last. */
static const char *next_term(const char *term) {
    for (int depth = 0; depth || *term != ','; term++)
        if ((depth += (*term == '(') - (*term == ')')) < 0) return NULL;
    return term + 1;
}

static bool match_operation(const wf_step *step, int32_t symbol, const char *pattern, wf_bindings *found) {
    const wf_onnx_operation *operation = producer_of(step, symbol);
    size_t length = strcspn(pattern, "(");
    const char *name = operation ? operation->mapping->name : "";
    if (strncmp(name, pattern, length) != 0 || name[length]) return false;
    bool commutes = (!strcmp(name, "Add") || !strcmp(name, "Mul")) && operation->proto->n_inputs == 2;
    for (size_t swap = 0; swap <= commutes; swap++) {
        wf_bindings trial = *found;
        const char *term = pattern + length + 1;
        for (size_t i = 0; term && i < operation->proto->n_inputs &&
                           wf_step_match(step, operation->inputs[i ^ swap], term, &trial);
             i++)
            term = next_term(term);
        if (!term) return *found = trial, true;
    }
    return false;
}

bool wf_step_match(const wf_step *step, int32_t symbol, const char *pattern, wf_bindings *found) {
    if (symbol == WF_NONE) return false;
    if (isdigit(*pattern)) return match_number(step, symbol, read_number(pattern));
    if (isupper(*pattern)) return match_operation(step, symbol, pattern, found);
    if (pattern[1] == '=' && !match_operation(step, symbol, pattern + 2, found)) return false;
    if (WF_BOUND(*found, *pattern)) return WF_BOUND(*found, *pattern) == node_of(step, symbol);
    WF_BOUND_SYMBOL(*found, *pattern) = pattern[1] == '=' ? producer_of(step, symbol)->outputs[0] : symbol;
    return (WF_BOUND(*found, *pattern) = node_of(step, symbol)) != NULL;
}

void wf_step_recognize(wf_step *step) {
    static wf_node *(*const recognizers[])(wf_step *, int32_t) = {
        wf_recognize_gelu,        wf_recognize_layer_norm,  wf_recognize_attention,
        wf_recognize_normed_conv, wf_recognize_projections,
    };
    int32_t symbol = step->operation->outputs[0];
    if (symbol == WF_NONE || step->importer->values[symbol].node || !wf_node_is_float(step->outputs[0]) ||
        !wf_node_size(step->outputs[0]))
        return;
    for (size_t i = 0; i < sizeof recognizers / sizeof *recognizers; i++) {
        wf_node *better = recognizers[i](step, symbol);
        if (wf_graph_error(step->graph)) wf_step_need(step, NULL);
        /* A constant of higher rank, say, would have changed the shape. */
        if (wf_nodes_alike(better, step->outputs[0])) step->outputs[0] = better;
    }
}
