/* Trains a classifier on Fashion-MNIST.
 *
 * A step is one plan: it picks its own batch from the images on the device, and does the forward pass, the
 * backward pass and AdamW. All that changes is that plan's state, so a checkpoint resumes bit for bit. */
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "../example.h"
#include "idx.h"
#include "networks.h"
#include "report.h"

static const char usage[] =
    "usage: fashion_mnist mlp|convnet [OPTION...]\n"
    "  --device NAME   auto, cuda or cpu\n"
    "  --data FOLDER   where the four IDX files are\n"
    "  --output STEM   resume from and save to STEM.safetensors, and plot to STEM.svg; by default the model\n"
    "  --epochs N      how long the learning rate takes to fall to zero; 10 by default\n"
    "  --until N       stop after this epoch, to resume later\n"
    "  --explain       at the end, describe and time the kernels of a step\n";

enum { BATCH = 128, MOST_EPOCHS = 100, STEPS_PER_UPDATE = 36 };
enum { SEED_OF_WEIGHTS = 1, SEED_OF_ORDER, SEED_OF_DROPOUT };
static const double peak_rate = 3e-3;

typedef struct settings {
    const char *device, *data, *output;
    architecture *model;
    int64_t epochs, until;
    bool explain;
} settings;

/* Graphs. */

static wf_node *pick(wf_graph *g, const char *name, const wf_tensor *rows, wf_node *picks) {
    return wf_take(wf_input(g, name, WF_U8, wf_tensor_rank(rows), wf_tensor_shape(rows)), picks, 0);
}

static wf_node *batch_of_images(wf_graph *g, const dataset *data, wf_node *picks) {
    wf_node *bytes = pick(g, data->images_name, data->images, picks);
    return wf_mul(wf_sub(bytes, wf_scalar(g, 72.9)), wf_scalar(g, 1 / 90.0)); /* mean 0 and variance 1 */
}

static wf_plan *compile_with_data(wf_graph *g, const dataset *data) {
    wf_plan *plan = compile_graph(g, wf_tensor_device(data->images));
    check(wf_plan_bind(plan, data->images_name, data->images));
    check(wf_plan_bind(plan, data->labels_name, data->labels));
    return plan;
}

static wf_plan *compile_training(const settings *s, const dataset *data) {
    int64_t epoch_steps = data->count / BATCH;
    wf_graph *g = wf_graph_new();
    wf_node *step = wf_input(g, "step", WF_I64, 0, NULL);
    wf_node *first = wf_mul(wf_mod(step, wf_scalar_int(g, epoch_steps)), wf_scalar_int(g, BATCH));
    wf_node *picks = wf_slice_at(wf_input(g, "order", WF_I64, 1, &data->count), first, BATCH, 0);

    network net = {.random = wf_random_state(g, "dropout")};
    wf_node *logits = s->model(&net, batch_of_images(g, data, picks));
    wf_node *labels = pick(g, data->labels_name, data->labels, picks);
    wf_node *loss = wf_cross_entropy(logits, labels, WF_IGNORE_NONE, WF_REDUCTION_MEAN);

    wf_node *angle = wf_mul(step, wf_scalar(g, M_PI_2 / (double)(s->epochs * epoch_steps)));
    wf_node *rate = wf_mul(wf_square(wf_cos(angle)), wf_scalar(g, peak_rate));
    wf_node *gradients[MOST_PARAMETERS];
    check(wf_grad(loss, net.count, net.parameters, gradients));
    check(wf_adamw(net.count, net.parameters, gradients, rate, 0.9, 0.999, 1e-8, 0.05));

    wf_node *losses = wf_input(g, "losses", WF_F32, 1, (int64_t[]){MOST_EPOCHS * epoch_steps});
    wf_assign(losses, wf_scatter(losses, step, loss, 0));
    wf_assign(step, wf_add(step, wf_scalar_int(g, 1)));
    return compile_with_data(g, data);
}

/* Each run scores the next `batch` images. The tally is how many were seen, and how many were right. */
static wf_plan *compile_evaluation(const settings *s, const dataset *data, int64_t batch) {
    wf_graph *g = wf_graph_new();
    wf_node *tally = wf_input(g, "tally", WF_I64, 1, (int64_t[]){2});
    wf_node *picks = wf_add(wf_arange(g, WF_I64, 0, batch, 1), wf_select(tally, 0, 0));
    wf_node *guesses = wf_argmax(s->model(&(network){0}, batch_of_images(g, data, picks)), 1, false);
    wf_node *right = wf_eq(guesses, pick(g, data->labels_name, data->labels, picks));
    wf_node *scored[] = {wf_scalar_int(g, batch), wf_sum(right, 0, NULL, false)};
    wf_assign(tally, wf_add(tally, wf_stack(2, scored, 0)));
    return compile_with_data(g, data);
}

static wf_plan *compile_shuffle(const dataset *data) {
    wf_graph *g = wf_graph_new();
    wf_node *keys = wf_uniform(wf_random_state(g, "random"), WF_F32, 1, &data->count);
    wf_output(g, "order", wf_argsort(keys, 0, false));
    return compile_graph(g, wf_tensor_device(data->images));
}

/* Runs. */

static void seed(wf_plan *plan, const char *state, uint64_t seed, uint64_t count) {
    check(wf_tensor_write(wf_plan_tensor(plan, state), (uint64_t[]){seed, count}, 2 * sizeof(uint64_t)));
}

/* Draws the weights. Biases, the optimiser's state and the step start at zero. */
static void start_afresh(const settings *s, wf_plan *training, const dataset *data) {
    wf_graph *g = wf_graph_new();
    network net = {0};
    s->model(&net, batch_of_images(g, data, wf_arange(g, WF_I64, 0, 1, 1))); /* declares the parameters */
    wf_node *random = wf_random_state(g, "random");
    for (int32_t i = 0; i < net.count; i++) {
        wf_node *p = net.parameters[i];
        if (net.fan_ins[i])
            wf_assign(p, wf_he_normal(random, WF_F32, wf_node_rank(p), wf_node_shape(p), net.fan_ins[i]));
    }
    wf_plan *plan = compile_graph(g, wf_tensor_device(data->images));
    share_tensors(plan, training);
    seed(plan, "random", SEED_OF_WEIGHTS, 0);
    check(wf_plan_run(plan));
    wf_plan_free(plan);

    for (int32_t i = 0; i < wf_plan_tensor_count(training); i++) checked(wf_plan_tensor_at(training, i));
    seed(training, "dropout", SEED_OF_DROPOUT, 0);
}

/* Fills `losses` with every step's so far, and gives the mean of this epoch's. */
static double train_epoch(wf_plan *training, int64_t epoch, int64_t steps, float *losses) {
    double sum = 0;
    for (int64_t done = 0; done < steps;) {
        int64_t count = steps - done < STEPS_PER_UPDATE ? steps - done : STEPS_PER_UPDATE;
        check(wf_plan_loop(training, count, NULL));
        check(
            wf_tensor_read(wf_plan_tensor(training, "losses"), losses, MOST_EPOCHS * steps * sizeof *losses));
        while (count--) sum += losses[epoch * steps + done++];
        show_progress(epoch + 1, done, steps, sum / (double)done);
    }
    return sum / (double)steps;
}

static double accuracy(wf_plan *evaluation, int64_t batches) {
    int64_t tally[2] = {0, 0};
    check(wf_tensor_write(wf_plan_tensor(evaluation, "tally"), tally, sizeof tally));
    check(wf_plan_loop(evaluation, batches, NULL));
    check(wf_tensor_read(wf_plan_tensor(evaluation, "tally"), tally, sizeof tally));
    return 100.0 * (double)tally[1] / (double)tally[0];
}

static void train(const settings *s, const dataset *examples, const dataset *tests) {
    int64_t epoch_steps = examples->count / BATCH, test_batch = 250, step;
    while (tests->count % test_batch) test_batch--;
    wf_plan *training = compile_training(s, examples), *shuffle = compile_shuffle(examples);
    wf_plan *evaluation = compile_evaluation(s, tests, test_batch);
    share_tensors(evaluation, training);
    share_tensors(shuffle, training);

    char checkpoint[PATH_MAX], plot[PATH_MAX];
    snprintf(checkpoint, sizeof checkpoint, "%s.safetensors", s->output);
    snprintf(plot, sizeof plot, "%s.svg", s->output);
    if (access(checkpoint, F_OK) == 0)
        check(wf_checkpoint_load(checkpoint, training));
    else
        start_afresh(s, training, examples);
    check(wf_tensor_read(wf_plan_tensor(training, "step"), &step, sizeof step));
    if (step)
        printf("%s has %" PRId64 " epochs, and test accuracy %.2f%%\n", checkpoint, step / epoch_steps,
               accuracy(evaluation, tests->count / test_batch));

    float *losses = allocate(MOST_EPOCHS * epoch_steps * sizeof *losses);
    for (int64_t epoch = step / epoch_steps; epoch < s->epochs && epoch < s->until; epoch++) {
        double start = seconds_now();
        seed(shuffle, "random", SEED_OF_ORDER, (uint64_t)epoch);
        check(wf_plan_run(shuffle));
        double loss = train_epoch(training, epoch, epoch_steps, losses), seconds = seconds_now() - start;
        printf("epoch %2" PRId64 "  %7.3f s  loss %.4f  test accuracy %.2f%%\n", epoch + 1, seconds, loss,
               accuracy(evaluation, tests->count / test_batch));
        check(wf_checkpoint_save(checkpoint, training));
        plot_losses(plot, losses, (epoch + 1) * epoch_steps, epoch_steps);
    }
    printf("the checkpoint is %s, and the plot %s\n", checkpoint, plot);
    if (s->explain) explain(training);
    free(losses);
    wf_plan_free(training);
    wf_plan_free(evaluation);
    wf_plan_free(shuffle);
}

static settings read_settings(int argc, char **argv) {
    static const struct option options[] = {{"device", 1, NULL, 'd'}, {"data", 1, NULL, 'f'},
                                            {"output", 1, NULL, 'o'}, {"epochs", 1, NULL, 'e'},
                                            {"until", 1, NULL, 'u'},  {"explain", 0, NULL, 'x'},
                                            {"help", 0, NULL, 'h'},   {0}};
    settings s = {"auto", "/usr/share/datasets/fashion-mnist", .epochs = 10, .until = MOST_EPOCHS};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) switch (option) {
        case 'd': s.device = optarg; break;
        case 'f': s.data = optarg; break;
        case 'o': s.output = optarg; break;
        case 'e': s.epochs = integer_between("--epochs", optarg, 1, MOST_EPOCHS); break;
        case 'u': s.until = integer_between("--until", optarg, 1, MOST_EPOCHS); break;
        case 'x': s.explain = true; break;
        case 'h': fputs(usage, stdout), exit(EXIT_SUCCESS);
        default: fputs(usage, stderr), exit(2);
        }
    const char *name = optind == argc - 1 ? argv[optind] : "";
    s.model = !strcmp(name, "mlp") ? mlp : !strcmp(name, "convnet") ? convnet : NULL;
    if (!s.model) fputs(usage, stderr), exit(2);
    if (!s.output) s.output = name;
    return s;
}

int main(int argc, char **argv) {
    settings s = read_settings(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a log shows each epoch as it ends */
    wf_device *device = checked(wf_device_open(s.device));
    printf("%s: %s\n", wf_device_name(device), wf_device_description(device));
    dataset examples = dataset_load(s.data, "train", device), tests = dataset_load(s.data, "t10k", device);
    if (examples.count < BATCH) stop("%s has fewer than %d training images", s.data, BATCH);
    train(&s, &examples, &tests);
    dataset_free(&examples);
    dataset_free(&tests);
    wf_device_close(device);
    return EXIT_SUCCESS;
}
