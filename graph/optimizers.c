/* Optimisers and gradient clipping. A step that cannot be built spoils the graph, as a failed wf_assign does.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/train.h>

#include "graph/reduction.h"

typedef struct settings {
    double momentum, smoothing, epsilon, weight_decay; /* Adam's betas are the first two */
    wf_node *steps;                                    /* Adam's count, this step included */
} settings;

/* One parameter's step. All but the input itself are in the type that it computes in. */
typedef struct step {
    wf_node *parameter, *value, *gradient, *rate;
} step;

/* Gives the parameter's next value. */
typedef wf_node *update_rule(const step *job, settings *options);

static bool check_parameter(const wf_node *parameter) {
    if (parameter->op != WF_OP_INPUT) return wf_refuse(parameter->graph, "a parameter must be an input");
    return wf_check_dtype(parameter->graph, parameter->dtype, WF_KIND_FLOAT);
}

wf_status wf_optimizer_state(wf_node *parameter, const char *role, wf_node *input) {
    WF_CALL(parameter, input);
    bool known = role && (!strcmp(role, "momentum") || !strcmp(role, "square") || !strcmp(role, "step"));
    if (graph && !known) wf_refuse(graph, "the role must be \"momentum\", \"square\" or \"step\"");
    void **slot = graph && known && check_parameter(parameter) ? wf_note(parameter, role) : NULL;
    if (!slot) return wf_graph_spoil(graph);
    *slot = input;
    return WF_OK;
}

static wf_node *state_of(const wf_node *parameter, const char *role, wf_dtype dtype, const wf_shape *shape) {
    wf_graph *graph = parameter->graph;
    void **slot = wf_note(parameter, role);
    if (!slot) return NULL;
    wf_node *given = *slot;
    if (given &&
        (!wf_shape_equal(&given->shape, shape) || (wf_is_float(dtype) && !wf_is_float(given->dtype))))
        return wf_refuse(graph, "%s cannot be the %s of %s", wf_node_label(given).text, role,
                         wf_node_label(parameter).text);
    if (given) return given;

    char *name;
    if (asprintf(&name, "%s.%s", parameter->as.input.name, role) < 0) {
        wf_fail_out_of_memory();
        return wf_call_fail(graph);
    }
    wf_node *state = wf_input(graph, name, dtype, shape->rank, shape->dims);
    free(name);
    return state;
}

/* Assigns `keep` times a state plus `term` to it, and gives that. */
static wf_node *advance(const step *job, const char *role, double keep, wf_node *term) {
    wf_node *state = state_of(job->parameter, role, job->value->dtype, &job->value->shape);
    wf_node *next = wf_add(wf_times(wf_cast(state, job->value->dtype), keep), term);
    return next && wf_assign(state, wf_cast(next, state->dtype)) == WF_OK ? next : NULL;
}

static wf_node *descend(const step *job, wf_node *direction) {
    return wf_sub(job->value, wf_mul(job->rate, direction));
}

static wf_node *sgd(const step *job, settings *options) {
    return descend(job, options->momentum ? advance(job, "momentum", options->momentum, job->gradient)
                                          : job->gradient);
}

static wf_node *mean_square(const step *job, double smoothing) {
    return advance(job, "square", smoothing, wf_times(wf_square(job->gradient), 1 - smoothing));
}

static wf_node *rmsprop(const step *job, settings *options) {
    return descend(
        job, wf_div(job->gradient, wf_plus(wf_sqrt(mean_square(job, options->smoothing)), options->epsilon)));
}

static wf_node *adagrad(const step *job, settings *options) {
    wf_node *squares = advance(job, "square", 1, wf_square(job->gradient));
    return descend(job, wf_div(job->gradient, wf_plus(wf_sqrt(squares), options->epsilon)));
}

/* 1 - beta^steps, which as written would cancel in the first steps. */
static wf_node *correction(const step *job, wf_node *steps, double beta) {
    return wf_neg(wf_expm1(wf_times(wf_cast(steps, job->value->dtype), log(beta))));
}

static wf_node *adam(const step *job, settings *options) {
    if (!options->steps) {
        wf_node *count = state_of(job->parameter, "step", WF_I64, &(wf_shape){0});
        options->steps = wf_add(count, wf_whole(count, 1));
        if (!options->steps || wf_assign(count, options->steps)) return NULL;
    }
    wf_node *mean =
        advance(job, "momentum", options->momentum, wf_times(job->gradient, 1 - options->momentum));
    wf_node *spread = wf_sqrt(mean_square(job, options->smoothing));
    spread = wf_mul(spread, wf_rsqrt(correction(job, options->steps, options->smoothing)));

    step corrected = *job;
    corrected.rate = wf_div(job->rate, correction(job, options->steps, options->momentum));
    if (options->weight_decay)
        corrected.value = wf_mul(job->value, wf_one_minus(wf_times(job->rate, options->weight_decay)));
    return descend(&corrected, wf_div(mean, wf_plus(spread, options->epsilon)));
}

static bool check_settings(wf_graph *graph, const settings *options) {
    if (!(options->momentum >= 0 && options->momentum < 1 && options->smoothing >= 0 &&
          options->smoothing < 1))
        return wf_refuse(graph, "a momentum, beta or alpha must be at least 0 and below 1");
    return (options->epsilon >= 0 && options->weight_decay >= 0) ||
           wf_refuse(graph, "epsilon and the weight decay must be zero or more");
}

static wf_node *one_number(wf_node *x, const char *what) {
    return wf_node_size(x) == 1 ? wf_make_reshape(x, &(wf_shape){0})
                                : wf_refuse(x->graph, "the %s must be one element", what);
}

static bool update(wf_node *parameter, wf_node *gradient, wf_node *rate, update_rule *rule,
                   settings *options) {
    if (!check_parameter(parameter)) return false;
    if (!wf_shape_equal(&gradient->shape, &parameter->shape))
        return wf_refuse(parameter->graph, "the gradient of \"%s\" has the shape %s",
                         parameter->as.input.name, wf_shape_label(&gradient->shape).text);
    wf_dtype wide = wf_compute_dtype(parameter->dtype);
    step job = {parameter, wf_cast(parameter, wide), wf_cast(gradient, wide),
                wf_cast(one_number(rate, "rate"), wide)};
    return job.value && wf_assign(parameter, wf_narrow(rule(&job, options), parameter)) == WF_OK;
}

static wf_status optimize(const char *name, update_rule *rule, settings options, int32_t count,
                          wf_node *const *parameters, wf_node *const *gradients, wf_node *rate) {
    WF_CALL_SCOPE = wf_call_begin(name, count, parameters);
    bool built = graph && wf_check_operands(graph, count, gradients) && wf_check_operands(graph, 1, &rate) &&
                 check_settings(graph, &options);
    for (int i = 0; built && i < count; i++)
        built = update(parameters[i], gradients[i], rate, rule, &options);
    return built ? WF_OK : wf_graph_spoil(graph);
}

wf_status wf_sgd(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                 double momentum) {
    return optimize("sgd", sgd, (settings){.momentum = momentum}, count, parameters, gradients, rate);
}

wf_status wf_adam(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                  double beta1, double beta2, double epsilon) {
    return optimize("adam", adam, (settings){beta1, beta2, epsilon, 0, NULL}, count, parameters, gradients,
                    rate);
}

wf_status wf_adamw(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                   double beta1, double beta2, double epsilon, double weight_decay) {
    return optimize("adamw", adam, (settings){beta1, beta2, epsilon, weight_decay, NULL}, count, parameters,
                    gradients, rate);
}

wf_status wf_rmsprop(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                     double alpha, double epsilon) {
    return optimize("rmsprop", rmsprop, (settings){.smoothing = alpha, .epsilon = epsilon}, count, parameters,
                    gradients, rate);
}

wf_status wf_adagrad(int32_t count, wf_node *const *parameters, wf_node *const *gradients, wf_node *rate,
                     double epsilon) {
    return optimize("adagrad", adagrad, (settings){.epsilon = epsilon}, count, parameters, gradients, rate);
}

static wf_node *global_norm(int32_t count, wf_node *const *gradients) {
    wf_node *squares = NULL;
    for (int i = 0; i < count; i++) {
        wf_node *part = wf_total(wf_square(wf_widen(gradients[i])), UINT32_MAX);
        squares = i ? wf_add(squares, part) : part;
    }
    return wf_sqrt(squares);
}

wf_node *wf_clip_by_global_norm(int32_t count, wf_node **gradients, wf_node *limit) {
    WF_CALL_ALL(count, gradients);
    wf_node *norm = NULL, *scale = NULL;
    if (graph && wf_check_operands(graph, 1, &limit)) {
        norm = global_norm(count, gradients);
        limit = one_number(limit, "limit");
        scale = wf_where(wf_gt(norm, limit), wf_div(limit, norm), wf_scalar(graph, 1));
    }
    /* On failure the gradients become NULL, so that no step is taken with them unclipped. */
    for (int i = 0; gradients && i < count; i++)
        gradients[i] = scale ? wf_narrow(wf_mul(wf_widen(gradients[i]), scale), gradients[i]) : NULL;
    return scale && !graph->builder->call_failed ? norm : NULL;
}
