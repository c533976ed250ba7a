#include "model.h"

#include <string.h>

#include "folder.h"

static void read_config(model *m, const char *folder) {
    json_t *config = load_json(folder, "config.json");
    json_error_t error;
    const char *type, *activation;
    int scaled = true, scaled_by_layer = false, tied = true;
    if (json_unpack_ex(config, &error, 0, "{s:s, s:s, s:i, s:i, s:i, s:i, s:F, s?b, s?b, s?b}", "model_type",
                       &type, "activation_function", &activation, "n_layer", &m->layers, "n_head", &m->heads,
                       "n_positions", &m->context, "eos_token_id", &m->end_token, "layer_norm_epsilon",
                       &m->epsilon, "scale_attn_weights", &scaled, "scale_attn_by_inverse_layer_idx",
                       &scaled_by_layer, "tie_word_embeddings", &tied))
        stop("config.json is not that of a GPT-2: %s", error.text);
    if (strcmp(type, "gpt2") != 0 || strcmp(activation, "gelu_new") != 0 || !scaled || scaled_by_layer ||
        !tied)
        stop("config.json differs from GPT-2's in its type, activation, attention scale or tied embeddings");
    json_decref(config);
}

model model_open(const char *folder) {
    model m;
    read_config(&m, folder);
    m.weights = checked(wf_safetensors_open(path_in(folder, "model.safetensors").text));
    m.prefix = wf_safetensors_index(m.weights, "wte.weight") >= 0 ? "" : "transformer.";
    return m;
}

void model_close(model *m) { wf_safetensors_close(m->weights); }

void model_load_weights(const model *m, wf_plan *plan, wf_device *device) {
    for (int32_t i = 0; i < wf_plan_tensor_count(plan); i++) {
        const char *name = wf_plan_tensor_name(plan, i);
        if (wf_safetensors_index(m->weights, name) < 0) continue;
        wf_tensor *tensor = checked(wf_safetensors_load(m->weights, name, device));
        check(wf_plan_bind_at(plan, i, tensor));
        wf_tensor_free(tensor);
    }
}

/* A part of the model, such as "h.3.", in one graph. */
typedef struct scope {
    const model *m;
    wf_graph *g;
    char name[32];
} scope;

/* An input of the name, type and shape that the file has. Arithmetic is in f32. */
static wf_node *weight(const scope *s, const char *module, const char *kind) {
    char name[128];
    snprintf(name, sizeof name, "%s%s%s.%s", s->m->prefix, s->name, module, kind);
    const wf_safetensors *file = s->m->weights;
    int32_t i = wf_safetensors_index(file, name);
    if (i < 0 || wf_safetensors_dtype(file, i) < 0) fail();
    return wf_cast(wf_input(s->g, name, wf_safetensors_dtype(file, i), wf_safetensors_rank(file, i),
                            wf_safetensors_shape(file, i)),
                   WF_F32);
}

static wf_node *linear(const scope *s, const char *module, wf_node *x) {
    wf_node *product = wf_matmul(x, weight(s, module, "weight"));
    return wf_add(product, weight(s, module, "bias"));
}

static wf_node *normalize(const scope *s, const char *module, wf_node *x) {
    wf_node *gain = weight(s, module, "weight");
    return wf_layer_norm(x, gain, weight(s, module, "bias"), -1, s->m->epsilon);
}

/* Writes [heads, tokens, depth] into a cache of [heads, context, depth], in place, and gives the cache. */
static wf_node *remember(const scope *s, const char *kind, wf_node *fresh, wf_node *start) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", s->name, kind);
    int64_t shape[] = {s->m->heads, s->m->context, wf_node_dim(fresh, 2)};
    wf_node *cache = wf_input(s->g, name, WF_F32, 3, shape);
    wf_node *updated = wf_replace_slice_at(cache, start, fresh, 1);
    wf_assign(cache, updated);
    return updated;
}

static wf_node *attend(const scope *s, wf_node *x, wf_node *start) {
    int64_t tokens = wf_node_dim(x, 0);
    wf_node *qkv = wf_reshape(linear(s, "attn.c_attn", x), 4, (int64_t[]){tokens, 3, s->m->heads, -1});
    qkv = wf_permute(qkv, 4, (int32_t[]){1, 2, 0, 3});
    wf_node *keys = remember(s, "keys", wf_select(qkv, 0, 1), start);
    wf_node *values = remember(s, "values", wf_select(qkv, 0, 2), start);
    wf_node *filled = wf_add(start, wf_scalar_int(s->g, tokens));
    wf_node *heads = wf_attention(wf_select(qkv, 0, 0), keys, values, NULL, start, filled, 0, true);
    return linear(s, "attn.c_proj", wf_reshape(wf_transpose(heads, 0, 1), 2, (int64_t[]){tokens, -1}));
}

wf_node *model_logits(const model *m, wf_node *ids, wf_node *start, wf_node *last) {
    scope top = {m, wf_node_graph(ids), ""};
    wf_node *embeddings = weight(&top, "wte", "weight");
    wf_node *places = wf_slice_at(weight(&top, "wpe", "weight"), start, wf_node_dim(ids, 0), 0);
    wf_node *x = wf_add(wf_take(embeddings, ids, 0), places);
    for (int layer = 0; layer < m->layers; layer++) {
        scope s = top;
        snprintf(s.name, sizeof s.name, "h.%d.", layer);
        x = wf_add(x, attend(&s, normalize(&s, "ln_1", x), start));
        wf_node *hidden = wf_gelu_tanh(linear(&s, "mlp.c_fc", normalize(&s, "ln_2", x)));
        x = wf_add(x, linear(&s, "mlp.c_proj", hidden));
    }
    return wf_matmul(embeddings, normalize(&top, "ln_f", wf_take(x, last, 0)));
}
