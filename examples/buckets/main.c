/* Serves a text encoder such as all-MiniLM-L6-v2 for requests of any batch size and length.
 *
 * A plan has one shape. So the model is compiled for 36 buckets, and a request is padded to the smallest that
 * holds it. Equal constants are stored once, so each further bucket costs its kernels and its arena, but no
 * weights. */
#include <malloc.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include <weft/onnx.h>

#include "../example.h"

enum { SIZES = 6, MOST_ROWS = 32, MOST_TOKENS = 128, REQUESTS = 24 };
static const int64_t batch_sizes[SIZES] = {1, 2, 4, 8, 16, MOST_ROWS},
                     lengths[SIZES] = {16, 32, 48, 64, 96, MOST_TOKENS};

/* Sequences of tokens, all of one length. */
typedef struct request {
    int64_t rows, length;
    int64_t tokens[MOST_ROWS][MOST_TOKENS];
} request;

/* The model, and after it the mean over each sequence's tokens: an imported graph can be built on. */
static wf_plan *compile(const wf_onnx_model *model, wf_device *device, int64_t rows, int64_t length) {
    wf_graph *graph = checked(wf_graph_new());
    const int64_t shape[] = {rows, length};
    wf_node *mask = wf_input(graph, "mask", WF_I64, 2, shape);
    wf_onnx_options *options = checked(wf_onnx_options_new());
    check(wf_onnx_options_set_node(options, "input_ids", wf_input(graph, "tokens", WF_I64, 2, shape)));
    check(wf_onnx_options_set_node(options, "attention_mask", mask));
    check(wf_onnx_options_set_node(options, "token_type_ids", wf_full(graph, WF_I64, 2, shape, 0)));

    wf_node **nodes = allocate((size_t)wf_onnx_tensor_count(model) * sizeof *nodes);
    check(wf_onnx_import(graph, model, options, nodes));
    int32_t first_output = 0;
    while (wf_onnx_tensor_role(model, first_output) != WF_ONNX_OUTPUT) first_output++;
    wf_node *counted = wf_unsqueeze(mask, 2),
            *states = wf_where(counted, nodes[first_output], wf_scalar(graph, 0));
    const int32_t tokens[] = {1};
    wf_output(graph, "embeddings",
              wf_div(wf_sum(states, 1, tokens, false), wf_sum(counted, 1, tokens, false)));

    wf_plan *plan = checked(wf_compile(graph, device, NULL));
    free(nodes);
    wf_onnx_options_free(options);
    wf_graph_free(graph);
    return plan;
}

/* Gives the embeddings of the plan's rows, which begin with the request's. The caller frees them. */
static float *serve(wf_plan *plan, const request *asked) {
    static int64_t tokens[MOST_ROWS * MOST_TOKENS], mask[MOST_ROWS * MOST_TOKENS];
    const int64_t *shape = wf_tensor_shape(checked(wf_plan_tensor(plan, "tokens")));
    for (int64_t row = 0, at = 0; row < shape[0]; row++)
        for (int64_t column = 0; column < shape[1]; column++, at++) {
            mask[at] = row < asked->rows && column < asked->length;
            tokens[at] = mask[at] ? asked->tokens[row][column] : 0;
        }
    size_t bytes = (size_t)(shape[0] * shape[1]) * sizeof *tokens;
    check(wf_tensor_write(wf_plan_tensor(plan, "tokens"), tokens, bytes));
    check(wf_tensor_write(wf_plan_tensor(plan, "mask"), mask, bytes));
    check(wf_plan_run(plan));

    const wf_tensor *result = checked(wf_plan_tensor(plan, "embeddings"));
    float *embeddings = allocate((size_t)wf_tensor_bytes(result));
    check(wf_tensor_read(result, embeddings, (size_t)wf_tensor_bytes(result)));
    return embeddings;
}

static int smallest_fit(const int64_t *sizes, int64_t needed) {
    int i = 0;
    while (sizes[i] < needed) i++;
    return i;
}

static void make_request(request *asked, uint64_t *seed) {
    asked->rows = 1 + (int64_t)(powf(fabsf(next_random(seed)), 4) * (MOST_ROWS - 1)); /* mostly few */
    asked->length = 1 + (int64_t)(fabsf(next_random(seed)) * (MOST_TOKENS - 1));
    for (int64_t row = 0; row < asked->rows; row++)
        for (int64_t i = 0; i < asked->length; i++)
            asked->tokens[row][i] = 2000 + (int64_t)(1000 * next_random(seed));
}

/* How far a bucket's answer is from that of a plan for the request's own shape. */
static float padding_error(const wf_onnx_model *model, wf_device *device, wf_plan *bucket) {
    static request asked = {
        3, 5, {{101, 7592, 2088, 999, 102}, {101, 2023, 2003, 2009, 102}, {101, 1037, 4937, 1012, 102}}};
    wf_plan *exact = compile(model, device, asked.rows, asked.length);
    float *expected = serve(exact, &asked), *padded = serve(bucket, &asked), worst = 0;
    for (int64_t i = 0; i < wf_tensor_bytes(wf_plan_tensor(exact, "embeddings")) / (int64_t)sizeof(float);
         i++)
        if (!(fabsf(expected[i] - padded[i]) <= worst) && !isnan(worst))
            worst = fabsf(expected[i] - padded[i]);
    free(expected);
    free(padded);
    wf_plan_free(exact);
    return worst;
}

static double resident_megabytes(void) {
    malloc_trim(0); /* or what has been freed would count */
    char pages[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    const char *resident = file && fgets(pages, sizeof pages, file) ? strchr(pages, ' ') : NULL;
    if (file) fclose(file);
    return resident ? strtod(resident, NULL) * getpagesize() / 1e6 : NAN;
}

int main(int argc, char **argv) {
    if (argc < 2) return fputs("usage: buckets MODEL.onnx [DEVICE]\n", stderr), 2;
    wf_device *device = open_device(argc - 1, argv + 1);
    wf_onnx_model *model = checked(wf_onnx_load(argv[1]));

    wf_plan *buckets[SIZES][SIZES];
    double start = seconds_now(), before = resident_megabytes(), arenas = 0;
    for (int i = 0; i < SIZES * SIZES; i++) {
        wf_plan *plan = buckets[i / SIZES][i % SIZES] =
            compile(model, device, batch_sizes[i / SIZES], lengths[i % SIZES]);
        arenas += (double)wf_plan_arena_bytes(plan) / 1e6;
        if (i == 0 || i == SIZES * SIZES - 1)
            printf("%2d compiled in %4.1f s: %4.0f MB more host memory in use, and %.0f MB of arenas\n",
                   i + 1, seconds_now() - start, resident_megabytes() - before, arenas);
    }
    float error = padding_error(model, device, buckets[smallest_fit(batch_sizes, 3)][0]);
    printf("padding changes an embedding by %.1e\n", error);
    wf_onnx_free(model); /* the plans do not need it */

    static request asked;
    uint64_t seed = 1;
    start = seconds_now();
    for (int i = 0; i < REQUESTS; i++) {
        make_request(&asked, &seed);
        free(serve(buckets[smallest_fit(batch_sizes, asked.rows)][smallest_fit(lengths, asked.length)],
                   &asked));
    }
    printf("%d requests of mixed shapes took %.2f ms each\n", REQUESTS,
           (seconds_now() - start) / REQUESTS * 1e3);

    for (int i = 0; i < SIZES * SIZES; i++) wf_plan_free(buckets[i / SIZES][i % SIZES]);
    wf_device_close(device);
    return error <= 1e-4 ? EXIT_SUCCESS : EXIT_FAILURE;
}
