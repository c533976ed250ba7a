/* What the files of the weft command share. A failure prints one message and exits. */
#ifndef WEFT_CLI_H
#define WEFT_CLI_H

#include <stdio.h>
#include <stdlib.h>

#include <weft/formats.h>
#include <weft/onnx.h>
#include <weft/weft.h>

enum { EXIT_BAD_FILE = 1, EXIT_USAGE = 2, EXIT_DEVICE = 3 };

/* Arguments of the form NAME=TEXT. */
typedef struct assignments {
    const char **items;
    int count;
} assignments;

/* The command line. */
typedef struct request {
    const char *model, *device, *output;
    assignments files, dims, shapes;
    int32_t threads;
    double seconds;
    bool unfused, fast_math, quiet, json, dot, source, times;
} request;

/* main.c */

_Noreturn void fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These fail with the library's error. */
void check(wf_status status);
void *checked(void *result);

void *allocate(size_t count, size_t size);
int64_t parse_count(const char *text, const char *meaning);

/* print.c */

/* Prints text that may come from a file. Control characters could drive the terminal, so they become '?'. */
void print_plain(FILE *stream, const char *text);

typedef struct label {
    char text[24 * WF_MAX_RANK];
} label;

/* Such as "f32[1, 3]". */
label label_of(wf_dtype dtype, int32_t rank, const int64_t *shape);

/* Says on standard error what is going on, once that has taken a second. */
void start_progress(const request *asked, const char *activity);
void stop_progress(void);

/* model.c */

typedef struct named_tensor {
    char *name;
    wf_tensor *tensor;
} named_tensor;

/* An ONNX file or a saved plan, with the inputs that the command line gives it. */
typedef struct model {
    const request *asked;
    wf_device *device, *host;
    wf_graph *graph; /* NULL for a saved plan */
    named_tensor *inputs;
    int input_count;
} model;

bool is_saved_plan(const char *path);

/* With `complete`, each of an ONNX model's inputs must have a file. */
model open_model(const request *asked, bool complete);
void close_model(model *self);

/* A plan with the given inputs in it. */
wf_plan *make_plan(model *self, bool fuse, bool replay);

/* The commands. */

void run_model(const request *asked);
void bench_model(const request *asked);
void explain_model(const request *asked);
void compile_model(const request *asked);
void show_info(const request *asked);

#endif
