/* From a command line's model and inputs to a plan. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* Loading a plan runs its machine code, so a file that calls itself ONNX is never taken for one. */
bool is_saved_plan(const char *path) {
    const char *suffix = strrchr(path, '.');
    if (suffix && !strcasecmp(suffix, ".onnx")) return false;
    static const char magic[8] = "weftplan";
    char start[sizeof magic];
    int file = open(path, O_RDONLY | O_NONBLOCK);
    bool saved = file >= 0 && pread(file, start, sizeof start, 0) == sizeof start &&
                 !memcmp(start, magic, sizeof magic);
    if (file >= 0) close(file);
    return saved;
}

static char *name_before(const char *assignment, const char *equals) {
    return memcpy(allocate((size_t)(equals - assignment), 1), assignment, (size_t)(equals - assignment));
}

/* Names and paths may both hold an equals sign. The name ends at the first one that a file follows. */
static named_tensor load_input(const model *self, const char *assignment) {
    const char *equals = strchr(assignment, '=');
    while (equals && access(equals + 1, F_OK)) equals = strchr(equals + 1, '=');
    if (!equals) equals = strchr(assignment, '=');
    wf_tensor *tensor = checked(wf_npy_load(equals + 1, self->host));
    return (named_tensor){name_before(assignment, equals), tensor};
}

static named_tensor *find_input(const model *self, const char *name) {
    for (int i = 0; i < self->input_count; i++)
        if (!strcmp(self->inputs[i].name, name)) return &self->inputs[i];
    return NULL;
}

static wf_node *as_constant(wf_graph *graph, const wf_tensor *tensor) {
    return wf_constant(graph, wf_tensor_dtype(tensor), wf_tensor_rank(tensor), wf_tensor_shape(tensor),
                       wf_tensor_data(tensor), (size_t)wf_tensor_bytes(tensor));
}

/* NumPy saves f64 and i64 unless told otherwise. Floats may round, but no other value may change. */
static void convert(const model *self, named_tensor *input, wf_dtype dtype) {
    wf_dtype given = wf_tensor_dtype(input->tensor);
    if (dtype < 0 || dtype == given) return;
    wf_graph *graph = checked(wf_graph_new());
    wf_node *old = as_constant(graph, input->tensor), *cast = wf_cast(old, dtype);
    bool rounds = wf_dtype_kind(given) == WF_KIND_FLOAT && wf_dtype_kind(dtype) == WF_KIND_FLOAT;
    wf_node *kept = rounds ? wf_eq(wf_isinf(old), wf_isinf(cast))
                           : wf_logical_and(wf_eq(old, cast), wf_eq(old, wf_cast(cast, given)));
    wf_tensor *verdict = checked(wf_eval(wf_all(kept, 0, NULL, false), self->host));
    if (!*(const bool *)wf_tensor_data(verdict))
        fail(EXIT_BAD_FILE, "\"%s\" must be %s, which cannot hold the file's %s values", input->name,
             wf_dtype_name(dtype), wf_dtype_name(given));
    wf_tensor_free(verdict);
    wf_tensor_free(input->tensor);
    input->tensor = checked(wf_eval(cast, self->host));
    wf_graph_free(graph);
}

/* ONNX files. */

static int32_t find_tensor(const wf_onnx_model *onnx, const char *name) {
    char names[1024] = "";
    for (int32_t i = 0; wf_onnx_tensor_role(onnx, i) != WF_ONNX_OUTPUT; i++) {
        if (!strcmp(wf_onnx_tensor_name(onnx, i), name)) return i;
        size_t used = strlen(names);
        if (wf_onnx_tensor_role(onnx, i) != WF_ONNX_WEIGHT)
            snprintf(names + used, sizeof names - used, "%s \"%s\"", i ? "," : "",
                     wf_onnx_tensor_name(onnx, i));
    }
    fail(EXIT_USAGE, "the model has no input called \"%s\". It has%s", name, *names ? names : " none");
}

static void give_file(model *self, const wf_onnx_model *onnx, wf_onnx_options *options, named_tensor *input) {
    int32_t index = find_tensor(onnx, input->name);
    convert(self, input, wf_onnx_tensor_dtype(onnx, index));
    const wf_tensor *tensor = input->tensor;
    bool fixed = wf_onnx_tensor_role(onnx, index) != WF_ONNX_INPUT;
    wf_node *node = fixed ? as_constant(self->graph, tensor)
                          : wf_input(self->graph, input->name, wf_tensor_dtype(tensor),
                                     wf_tensor_rank(tensor), wf_tensor_shape(tensor));
    check(wf_onnx_options_set_node(options, input->name, checked(node)));
    if (!fixed) return;
    wf_tensor_free(input->tensor);
    input->tensor = NULL;
}

static void give_shape(model *self, const wf_onnx_model *onnx, wf_onnx_options *options,
                       const char *assignment) {
    const char *equals = strrchr(assignment, '=');
    char *name = name_before(assignment, equals), *lengths = name_before(equals + 1, strchr(equals, '\0'));
    int64_t shape[WF_MAX_RANK];
    int32_t rank = 0;
    for (char *rest = *lengths ? lengths : NULL; rest;) {
        if (rank == WF_MAX_RANK) fail(EXIT_USAGE, "a shape has at most %d axes", WF_MAX_RANK);
        shape[rank++] = parse_count(strsep(&rest, "x,"), "a length in --shape");
    }
    wf_dtype dtype = wf_onnx_tensor_dtype(onnx, find_tensor(onnx, name));
    check(wf_onnx_options_set_node(options, name, checked(wf_input(self->graph, name, dtype, rank, shape))));
    free(lengths);
    free(name);
}

static void give_dim(wf_onnx_options *options, const char *assignment) {
    const char *equals = strrchr(assignment, '=');
    char *name = name_before(assignment, equals);
    check(wf_onnx_options_set_dim(options, name, parse_count(equals + 1, "the length in --dim")));
    free(name);
}

static void import(model *self, bool complete) {
    const request *asked = self->asked;
    wf_onnx_model *onnx = checked(wf_onnx_load(asked->model));
    wf_onnx_options *options = checked(wf_onnx_options_new());
    self->graph = checked(wf_graph_new());
    for (int i = 0; i < self->input_count; i++) give_file(self, onnx, options, &self->inputs[i]);
    for (int i = 0; i < asked->shapes.count; i++) give_shape(self, onnx, options, asked->shapes.items[i]);
    for (int i = 0; i < asked->dims.count; i++) give_dim(options, asked->dims.items[i]);
    for (int32_t i = 0; complete && wf_onnx_tensor_role(onnx, i) < WF_ONNX_WEIGHT; i++) {
        const char *name = wf_onnx_tensor_name(onnx, i);
        if (!find_input(self, name))
            fail(EXIT_USAGE, "the input \"%s\" needs a file: add %s=FILE.npy", name, name);
    }
    wf_status status = wf_onnx_import(self->graph, onnx, options, NULL);
    if (status && strstr(wf_last_error(), "need a length"))
        fail(EXIT_USAGE, "%s. Add --dim NAME=N or --shape INPUT=AxBxC", wf_last_error());
    check(status);
    wf_onnx_options_free(options);
    wf_onnx_free(onnx);
}

/* Both kinds. */

model open_model(const request *asked, bool complete) {
    model self = {asked, wf_device_open(asked->device),
                  .inputs = allocate((size_t)asked->files.count, sizeof(named_tensor))};
    if (!self.device)
        fail(wf_last_status() == WF_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_DEVICE, "%s", wf_last_error());
    self.host = checked(wf_device_open("reference"));
    start_progress(asked, "reading");
    for (int i = 0; i < asked->files.count; i++) {
        named_tensor input = load_input(&self, asked->files.items[i]);
        if (find_input(&self, input.name)) fail(EXIT_USAGE, "\"%s\" is given twice", input.name);
        self.inputs[self.input_count++] = input;
    }
    if (!is_saved_plan(asked->model))
        import(&self, complete);
    else if (asked->dims.count || asked->shapes.count)
        fail(EXIT_USAGE, "a saved plan's shapes are fixed, so --dim and --shape do not apply");
    stop_progress();
    return self;
}

void close_model(model *self) {
    for (int i = 0; i < self->input_count; i++) {
        wf_tensor_free(self->inputs[i].tensor);
        free(self->inputs[i].name);
    }
    free(self->inputs);
    wf_graph_free(self->graph);
    wf_device_close(self->host);
    wf_device_close(self->device);
}

static void fill_input(const model *self, wf_plan *plan, named_tensor *input) {
    int32_t index = wf_plan_tensor_index(plan, input->name);
    if (index < 0 || wf_plan_tensor_role(plan, index) == WF_ROLE_OUTPUT)
        fail(EXIT_USAGE, "the plan has no input called \"%s\"", input->name);
    wf_dtype dtype = wf_plan_tensor_dtype(plan, index);
    convert(self, input, dtype);
    label wanted = label_of(dtype, wf_plan_tensor_rank(plan, index), wf_plan_tensor_shape(plan, index)),
          given = label_of(dtype, wf_tensor_rank(input->tensor), wf_tensor_shape(input->tensor));
    if (strcmp(wanted.text, given.text) != 0)
        fail(EXIT_BAD_FILE, "\"%s\" must be %s, not %s", input->name, wanted.text, given.text);
    check(wf_tensor_write(checked(wf_plan_tensor_at(plan, index)), wf_tensor_data(input->tensor),
                          (size_t)wf_tensor_bytes(input->tensor)));
}

wf_plan *make_plan(model *self, bool fuse, bool replay) {
    const request *asked = self->asked;
    wf_options *options = NULL; /* a saved plan has its own */
    if (!fuse || !replay || asked->fast_math || asked->threads) {
        options = checked(wf_options_new());
        check(wf_options_set_fuse(options, fuse));
        check(wf_options_set_replay(options, replay));
        check(wf_options_set_fast_math(options, asked->fast_math));
        check(wf_options_set_threads(options, asked->threads));
    }
    start_progress(asked, fuse ? "compiling" : "compiling without fusion");
    wf_plan *plan = checked(self->graph ? wf_compile(self->graph, self->device, options)
                                        : wf_plan_load(asked->model, self->device, options));
    stop_progress();
    wf_options_free(options);
    for (int i = 0; i < self->input_count; i++)
        if (self->inputs[i].tensor) fill_input(self, plan, &self->inputs[i]);
    return plan;
}
