/* Losses and optimisers, against their formulas in plain C. */
#include "tests/support/building.h"

BUILDING_SUITE(train);

Test(train, losses) {
    wf_node *logits = wf_reshape(VECTOR(WF_F64, 900, 900 + log(3), NAN, 0, -INFINITY, 5), DIMS(3, 2));
    wf_node *labels = VECTOR(WF_I32, 0, -100, 1);
    EXPECT_NEAR(wf_cross_entropy(logits, labels, -100, WF_REDUCTION_NONE), 1e-12, log(4), 0, 0);
    EXPECT_NEAR(wf_cross_entropy(logits, labels, -100, WF_REDUCTION_MEAN), 1e-12, log(2));
    cr_expect_str_eq(fault_of(wf_cross_entropy(logits, VECTOR(WF_I32, 0, -1, 1), -100, WF_REDUCTION_SUM)),
                     "cross_entropy");
    EXPECT_REFUSED(wf_cross_entropy(logits, COUNTING(WF_I32, 2), -100, WF_REDUCTION_SUM),
                   "labels must have the shape");

    wf_node *targets = VECTOR(WF_F64, 1, 1, 1, 0.5);
    EXPECT_NEAR(wf_binary_cross_entropy(VECTOR(WF_F64, 50, -1000, INFINITY, 0), targets, WF_REDUCTION_NONE),
                1e-30, exp(-50), 1000, 0, log(2));
    EXPECT_VALUES(wf_mse(COUNTING(WF_F64, 4), targets, WF_REDUCTION_MEAN), 2.0625);
    EXPECT_REFUSED(wf_mse(COUNTING(WF_F64, 4, 1), targets, WF_REDUCTION_MEAN), "shapes must be the same");
}

Test(train, clipping) {
    wf_node *gradients[] = {VECTOR(WF_F16, 3), VECTOR(WF_F32, 0, -4)};
    EXPECT_VALUES(wf_clip_by_global_norm(2, gradients, REAL(10)), 5);
    EXPECT_VALUES(wf_clip_by_global_norm(2, gradients, REAL(2.5)), 5);
    EXPECT_TYPE(gradients[0], "f16[1]");
    EXPECT_VALUES(wf_concat(2, gradients, 0), 1.5, 0, -2);
    EXPECT_REFUSED(wf_clip_by_global_norm(2, gradients, gradients[1]), "limit must be one element");
    cr_expect_null(gradients[0]);
}

enum { SGD, ADAM, ADAMW, RMSPROP, ADAGRAD, OPTIMIZERS };

static wf_status add_step(int which, wf_node *w, wf_node *gradient) {
    switch (which) {
    case SGD: return wf_sgd(1, &w, &gradient, REAL(0.1), 0.9);
    case ADAM: return wf_adam(1, &w, &gradient, REAL(0.1), 0.9, 0.99, 0.01);
    case ADAMW: return wf_adamw(1, &w, &gradient, REAL(0.1), 0.9, 0.99, 0.01, 0.5);
    case RMSPROP: return wf_rmsprop(1, &w, &gradient, REAL(0.1), 0.99, 0.01);
    default: return wf_adagrad(1, &w, &gradient, REAL(0.1), 0.01);
    }
}

/* Minimises w^2 from 3. */
static double expected_after(int which, int steps) {
    double w = 3, mean = 0, square = 0;
    for (int t = 1; t <= steps; t++) {
        double g = 2 * w;
        mean = 0.9 * mean + (which == SGD ? g : 0.1 * g);
        square = which == ADAGRAD ? square + g * g : 0.99 * square + 0.01 * g * g;
        if (which == ADAMW) w *= 1 - 0.1 * 0.5;
        if (which == ADAM || which == ADAMW)
            w -= 0.1 * mean / (1 - pow(0.9, t)) / (sqrt(square / (1 - pow(0.99, t))) + 0.01);
        else
            w -= 0.1 * (which == SGD ? mean : g / (sqrt(square) + 0.01));
    }
    return w;
}

Test(train, optimizers) {
    for (int which = 0; which < OPTIMIZERS; which++) {
        wf_node *w = wf_input(built, "w", WF_F64, 0, NULL), *gradient;
        wf_grad(wf_square(w), 1, &w, &gradient);
        cr_assert_eq(add_step(which, w, gradient), WF_OK, "%s", wf_last_error());
        wf_element state[4] = {{.real = 3}};
        for (int step = 0; step < 4; step++)
            run_built((void *[]){&state[0], &state[1], &state[2], &state[3]}, NULL);
        cr_expect_float_eq(state[0].real, expected_after(which, 4), 1e-13, "optimiser %d", which);
        stop_building();
        start_building();
    }
}

Test(train, state_is_named_after_its_parameter_unless_given) {
    wf_node *w = wf_input(built, "w", WF_BF16, DIMS(2)), *own = wf_input(built, "own", WF_F32, DIMS(2));
    cr_assert_eq(wf_optimizer_state(w, "square", own), WF_OK);
    cr_assert_eq(add_step(ADAM, w, w), WF_OK);
    const char *const names[][2] = {
        {"w.step", "i64[]"}, {"w.momentum", "f32[2]"}, {"own", "f32[2]"}, {"w", "bf16[2]"}};
    cr_assert_eq(built->sinks.count, WF_COUNT(names));
    for (int i = 0; i < WF_COUNT(names); i++) {
        cr_expect_str_eq(built->sinks.items[i].name, names[i][0]);
        EXPECT_TYPE(built->sinks.items[i].input, names[i][1]);
    }
}

Test(train, a_step_that_fails_spoils_the_graph) {
    wf_node *w = INPUT(WF_F32, 2);
    EXPECT_FAILED(add_step(SGD, w, INPUT(WF_F32, 1)), "has the shape [1]");
    EXPECT_REFUSED(wf_graph_rewrite(built, NULL, NULL), "sgd(");
}
