#include "networks.h"

#include <stdio.h>

enum { CLASSES = 10 };

static wf_node *parameter(network *net, wf_graph *g, int32_t rank, const int64_t *shape, int64_t fan_in) {
    char name[32];
    snprintf(name, sizeof name, "layer%d.%s", net->count / 2, fan_in ? "weight" : "bias");
    net->fan_ins[net->count] = fan_in;
    return net->parameters[net->count++] = wf_input(g, name, WF_F32, rank, shape);
}

static wf_node *dense(network *net, wf_node *x, int64_t outputs) {
    x = wf_reshape(x, 2, (int64_t[]){wf_node_dim(x, 0), -1});
    int64_t inputs = wf_node_dim(x, 1);
    wf_node *weight = parameter(net, wf_node_graph(x), 2, (int64_t[]){inputs, outputs}, inputs);
    return wf_add(wf_matmul(x, weight), parameter(net, wf_node_graph(x), 1, &outputs, 0));
}

/* A convolution that keeps the image's size, and a pool that halves it. */
static wf_node *convolve_and_pool(network *net, wf_node *x, int64_t outputs, int64_t window) {
    int64_t inputs = wf_node_dim(x, 1), shape[] = {outputs, inputs, window, window};
    wf_node *weight = parameter(net, wf_node_graph(x), 4, shape, inputs * window * window);
    wf_node *bias = parameter(net, wf_node_graph(x), 1, &outputs, 0);
    return wf_relu(wf_max_pool2d(wf_conv2d(x, weight, bias, 1, window / 2), 2));
}

static wf_node *dropout(network *net, wf_node *x, double rate) {
    return net->random ? wf_dropout(net->random, x, wf_scalar(wf_node_graph(x), rate)) : x;
}

wf_node *mlp(network *net, wf_node *images) {
    wf_node *x = dropout(net, wf_relu(dense(net, images, 256)), 0.1);
    x = wf_relu(dense(net, x, 128));
    return dense(net, x, CLASSES);
}

wf_node *convnet(network *net, wf_node *images) {
    wf_node *x = convolve_and_pool(net, wf_unsqueeze(images, 1), 16, 5);
    x = convolve_and_pool(net, x, 32, 3);
    x = dropout(net, wf_relu(dense(net, x, 128)), 0.3);
    return dense(net, x, CLASSES);
}
