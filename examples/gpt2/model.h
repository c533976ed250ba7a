/* GPT-2, from the config.json and model.safetensors of a Hugging Face folder. */
#ifndef MODEL_H
#define MODEL_H

#include <weft/weft.h>

typedef struct model {
    int layers, heads, context, end_token;
    double epsilon;
    wf_safetensors *weights;
    const char *prefix; /* of their names */
} model;

model model_open(const char *folder);
void model_close(model *m);

/* Reads the tokens `ids` at the positions from `start` on, adds their keys and values to the caches, and
 * gives the logits for the token after the one at index `last`. Caches and weights are inputs, alike in every
 * graph. */
wf_node *model_logits(const model *m, wf_node *ids, wf_node *start, wf_node *last);

/* Binds a copy of each weight. */
void model_load_weights(const model *m, wf_plan *plan, wf_device *device);

#endif
