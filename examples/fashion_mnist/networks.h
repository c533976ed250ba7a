/* The two classifiers. */
#ifndef NETWORKS_H
#define NETWORKS_H

#include <weft/weft.h>

enum { MOST_PARAMETERS = 16 };

/* A network in one graph. Its parameters are inputs, with the same names in every graph. */
typedef struct network {
    wf_node *random; /* for dropout; NULL when evaluating */
    int32_t count;
    wf_node *parameters[MOST_PARAMETERS];
    int64_t fan_ins[MOST_PARAMETERS]; /* 0 for a bias */
} network;

/* From f32 [batch, height, width] to logits [batch, 10]. */
typedef wf_node *architecture(network *net, wf_node *images);

architecture mlp, convnet;

#endif
