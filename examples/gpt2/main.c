/* Continues a text with GPT-2.
 *
 * One plan reads the whole prompt, and another reads one token a run. They share the weights, the caches of
 * keys and values, and the text. Each samples the next token and appends it on the device, so the host only
 * prints. */
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "../example.h"
#include "model.h"
#include "tokenizer.h"

static const char usage[] =
    "usage: gpt2 MODEL PROMPT [OPTION...]\n"
    "  MODEL            a folder with config.json, model.safetensors and tokenizer.json\n"
    "  --device NAME    auto, cuda or cpu\n"
    "  --tokens N       the most tokens to add; 100 by default\n"
    "  --temperature T  0.8 by default; 0 always takes the likeliest token\n"
    "  --top-k K        sample among the K likeliest; 40 by default, and 0 for all\n"
    "  --seed N         0 by default\n"
    "  --ids            print the tokens' numbers, and not their text\n"
    "  --explain        at the end, describe and time the kernels of a decoding step\n";

enum { TOKENS_PER_UPDATE = 8 };

typedef struct settings {
    const char *folder, *prompt, *device;
    int64_t tokens, top_k, seed;
    double temperature;
    bool ids, explain;
} settings;

static wf_node *sample(const settings *s, wf_node *logits, wf_node *random, wf_node *temperature) {
    if (s->temperature == 0) return wf_argmax(logits, 0, false);
    if (!s->top_k || s->top_k >= wf_node_size(logits))
        return wf_categorical(random, wf_div(logits, temperature), 0);
    wf_node *likeliest = wf_arg_top_k(logits, s->top_k, 0, true);
    return wf_take(likeliest, wf_categorical(random, wf_div(wf_take(logits, likeliest, 0), temperature), 0),
                   0);
}

/* "text" has "length" tokens, of which the caches hold the first "cached". A run reads the rest, which are at
 * most `width`, and appends one. What it caches for any padding is replaced before a later token can see it.
 */
static wf_plan *compile_step(const settings *s, const model *m, int64_t width, wf_device *device) {
    wf_graph *g = wf_graph_new();
    wf_node *text = wf_input(g, "text", WF_I64, 1, (int64_t[]){m->context + 1});
    wf_node *length = wf_input(g, "length", WF_I64, 0, NULL),
            *cached = wf_input(g, "cached", WF_I64, 0, NULL);
    wf_node *one = wf_scalar_int(g, 1), *last = wf_sub(wf_sub(length, cached), one);
    wf_node *logits = model_logits(m, wf_slice_at(text, cached, width, 0), cached, last);
    wf_node *random = wf_random_state(g, "random");
    wf_node *next = sample(s, logits, random, wf_input_scalar(g, "temperature", WF_F64));

    wf_assign(text, wf_scatter(text, length, next, 0));
    wf_assign(cached, length);
    wf_assign(length, wf_add(length, one));
    wf_output(g, "unfinished", wf_ne(next, wf_scalar_int(g, m->end_token)));
    return compile_graph(g, device);
}

static void print_tokens(const settings *s, const tokenizer *t, const int64_t *ids, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (s->ids)
            printf("%" PRId64 " ", ids[i]);
        else
            tokenizer_print(t, ids[i], stdout);
    fflush(stdout);
}

#define WRITE(plan, name, value) check(wf_tensor_write(wf_plan_tensor(plan, name), &(value), sizeof(value)))
#define READ(plan, name, value) check(wf_tensor_read(wf_plan_tensor(plan, name), &(value), sizeof(value)))

static void generate(const settings *s, const model *m, const tokenizer *t, int64_t *text, int64_t prompt) {
    double start = seconds_now();
    wf_device *device = checked(wf_device_open(s->device));
    int64_t width = 16; /* a power of two, so that most prompts find their kernels in the cache */
    while (width < prompt) width *= 2;
    wf_plan *prefill = compile_step(s, m, width < m->context ? width : m->context, device);
    wf_plan *decode = compile_step(s, m, 1, device);
    model_load_weights(m, prefill, device);
    share_tensors(decode, prefill);

    size_t text_bytes = ((size_t)m->context + 1) * sizeof *text;
    uint64_t random[] = {(uint64_t)s->seed, 0};
    check(wf_tensor_write(wf_plan_tensor(prefill, "text"), text, text_bytes));
    WRITE(prefill, "length", prompt);
    WRITE(prefill, "random", random);
    WRITE(prefill, "temperature", s->temperature);

    int64_t length = prompt, end = prompt + s->tokens <= m->context ? prompt + s->tokens : m->context + 1;
    double ready = seconds_now(), first = 0;
    for (bool unfinished = true; unfinished && length < end;) {
        int64_t shown = length, most = end - length < TOKENS_PER_UPDATE ? end - length : TOKENS_PER_UPDATE;
        check(length == prompt ? wf_plan_run(prefill) : wf_plan_loop(decode, most, "unfinished"));
        READ(decode, "unfinished", unfinished);
        READ(decode, "length", length);
        check(wf_tensor_read(wf_plan_tensor(decode, "text"), text, text_bytes));
        if (shown == prompt) first = seconds_now();
        print_tokens(s, t, text + shown, length - shown - (!unfinished && !s->ids));
    }
    putchar('\n');
    fflush(stdout);
    fprintf(stderr,
            "%s: ready in %.2f s; %" PRId64 " tokens read in %.1f ms; %" PRId64 " added, at %.0f a second\n",
            wf_device_name(device), ready - start, prompt, 1e3 * (first - ready), length - prompt,
            (double)(length - prompt - 1) / (seconds_now() - first));
    if (s->explain) explain(decode);
    wf_plan_free(prefill);
    wf_plan_free(decode);
    wf_device_close(device);
}

static settings read_settings(int argc, char **argv) {
    static const struct option options[] = {
        {"device", 1, NULL, 'd'},  {"tokens", 1, NULL, 'n'}, {"temperature", 1, NULL, 't'},
        {"top-k", 1, NULL, 'k'},   {"seed", 1, NULL, 's'},   {"ids", 0, NULL, 'i'},
        {"explain", 0, NULL, 'x'}, {"help", 0, NULL, 'h'},   {0}};
    settings s = {.device = "auto", .tokens = 100, .top_k = 40, .temperature = 0.8};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) switch (option) {
        case 'd': s.device = optarg; break;
        case 'n': s.tokens = integer_between("--tokens", optarg, 0, INT32_MAX); break;
        case 't': s.temperature = number_between("--temperature", optarg, 0, 100); break;
        case 'k': s.top_k = integer_between("--top-k", optarg, 0, INT32_MAX); break;
        case 's': s.seed = integer_between("--seed", optarg, 0, UINT32_MAX); break;
        case 'i': s.ids = true; break;
        case 'x': s.explain = true; break;
        case 'h': fputs(usage, stdout), exit(EXIT_SUCCESS);
        default: fputs(usage, stderr), exit(2);
        }
    if (argc - optind != 2) fputs(usage, stderr), exit(2);
    s.folder = argv[optind];
    s.prompt = argv[optind + 1];
    return s;
}

int main(int argc, char **argv) {
    settings s = read_settings(argc, argv);
    model m = model_open(s.folder);
    tokenizer *t = tokenizer_load(s.folder);
    size_t room = (strlen(s.prompt) + (size_t)m.context + 1) * sizeof(int64_t);
    int64_t *text = memset(allocate(room), 0, room), length = tokenizer_encode(t, s.prompt, text);
    if (s.tokens && length > m.context)
        stop("the prompt has %" PRId64 " tokens, and the model reads at most %d", length, m.context);
    print_tokens(&s, t, text, length);
    if (!length) text[length++] = m.end_token; /* which also starts a document */
    if (s.tokens)
        generate(&s, &m, t, text, length);
    else
        putchar('\n');
    free(text);
    tokenizer_free(t);
    model_close(&m);
    return EXIT_SUCCESS;
}
