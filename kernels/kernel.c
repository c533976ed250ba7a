#include "kernels/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/library.h"
#include "kernels/spell.h"

/* Below this a CPU launch ends sooner on one thread. */
enum { PARALLEL_OPERATIONS = 1 << 20, LONGEST_NAME = 24, NAMED_OPS = 3 };

/* A routine's code, with its pointers named after the tensors of the first routine to have it. */
typedef struct function {
    int32_t serial;
    const wf_routine *model;
    const char *text; /* from the parameters on */
} function;

/* Routines of one kernel that have the same function. Their arguments and blocks are consecutive. */
typedef struct series {
    const function *function;
    wf_routines routines;
} series;

typedef WF_ARRAY(series) series_list;

static bool is_cuda(const wf_assembler *assembler) {
    return assembler->program->target.dialect == WF_DIALECT_CUDA;
}

static const char *pointer_type(const wf_assembler *assembler, const wf_argument *argument) {
    wf_dtype dtype = assembler->codegen->buffers->items[argument->buffer].dtype;
    return wf_format(assembler->codegen->pool->arena, "%s%s *", argument->written ? "" : "const ",
                     wf_memory_type(dtype));
}

/* A user's name lends only its letters and digits, between a prefix and a number that no other name has. */
static const char *pointer_name(const wf_assembler *assembler, const wf_routine *routine, int32_t position) {
    static const char *const prefixes[] = {"in", "out", "constant", "temporary", "fault"};
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const wf_buffer *buffer = &assembler->codegen->buffers->items[routine->arguments.items[position].buffer];
    wf_text name = {.arena = routine->pool->arena};
    wf_text_printf(&name, "%s%d_", prefixes[buffer->kind], position);
    for (const char *c = buffer->name; c && *c && name.length < LONGEST_NAME; c++)
        if (strchr(plain, *c) || name.chars[name.length - 1] != '_')
            wf_text_append(&name, strchr(plain, *c) ? c : "_", 1);
    if (name.chars[name.length - 1] == '_') name.chars[--name.length] = '\0';
    return name.chars;
}

static const char *print_function(const wf_assembler *assembler, const wf_routine *routine) {
    wf_text text = {.arena = routine->pool->arena};
    const char **names = WF_NEW(text.arena, const char *, routine->arguments.count);
    wf_text_printf(&text, "(%s",
                   is_cuda(assembler) ? "const int block, const int thread" : "const i64 block");
    for (int32_t i = 0; i < routine->arguments.count; i++) {
        names[i] = pointer_name(assembler, routine, i);
        wf_text_printf(&text, ",%s%s%s%s", i % 4 ? " " : "\n        ",
                       pointer_type(assembler, &routine->arguments.items[i]),
                       is_cuda(assembler) ? "" : "restrict ", names[i]);
    }
    wf_text_printf(&text, ") {\n");
    const char *rest = wf_text_string(&routine->body);
    for (char *marker; (marker = strpbrk(rest, "@$")); rest = marker) {
        wf_text_append(&text, rest, (size_t)(marker - rest));
        if (*marker++ == '$')
            wf_text_printf(&text, "shared_memory() + ");
        else
            wf_text_printf(&text, "%s", names[strtol(marker, &marker, 10)]);
    }
    wf_text_printf(&text, "%s}\n", rest);
    return wf_text_string(&text);
}

static const function *function_of(wf_assembler *assembler, const wf_routine *routine) {
    wf_text key = {.arena = routine->pool->arena};
    wf_digest body = wf_digest_of(wf_text_string(&routine->body), routine->body.length);
    wf_text_printf(&key, "%" PRIx64 " %" PRIx64 " %" PRId64 " %d %d", body.low, body.high,
                   routine->grid.blocks, routine->grid.threads, routine->grid.cluster);
    WF_EACH (argument, routine->arguments) wf_text_printf(&key, "%s", pointer_type(assembler, argument));
    void **slot = wf_table_slot(key.arena, &assembler->functions, key.chars, key.length);
    if (!*slot) {
        function made = {(int32_t)assembler->functions.count, routine, print_function(assembler, routine)};
        *slot = wf_arena_copy(key.arena, &made, sizeof made);
    }
    return *slot;
}

static series_list sort_into_series(wf_assembler *assembler, const wf_routines *routines) {
    wf_arena *arena = assembler->codegen->pool->arena;
    series_list list = {0};
    /* Clusters come first, so that each starts at a multiple of its size. */
    for (int clustered = 1; clustered >= 0; clustered--)
        WF_EACH (routine, *routines) {
            if (((*routine)->grid.cluster > 1) != clustered) continue;
            const function *function = function_of(assembler, *routine);
            int32_t at = 0;
            while (at < list.count && list.items[at].function != function) at++;
            if (at == list.count) (void)WF_PUSH(arena, list, (series){.function = function});
            (void)WF_PUSH(arena, list.items[at].routines, *routine);
        }
    return list;
}

/* The statements that hand each block to its routine, which is called `name` and a number. */
static void print_dispatch(const wf_assembler *assembler, const series_list *list, const wf_launch *launch,
                           const char *name, wf_text *text) {
    int64_t first_block = 0, first_argument = 0;
    for (int32_t number = 0; number < list->count; number++) {
        const wf_routine *model = list->items[number].function->model;
        int64_t copies = list->items[number].routines.count, blocks = model->grid.blocks;
        const char *block =
                       first_block ? wf_format(text->arena, "(block - %" PRId64 ")", first_block) : "block",
                   *copy = "";
        if (copies > 1) {
            copy = wf_format(text->arena, "%s / %" PRId64 " * %d + ", block, blocks, model->arguments.count);
            block = wf_format(text->arena, "%s %% %" PRId64, block, blocks);
        }
        first_block += copies * blocks;
        wf_text_printf(text, "    %s", number ? "else " : "");
        if (first_block < launch->blocks) wf_text_printf(text, "if (block < %" PRId64 ") ", first_block);
        wf_text_printf(text, "%s_%d(%s%s", name, number, block, is_cuda(assembler) ? ", threadIdx.x" : "");
        for (int32_t i = 0; i < model->arguments.count; i++)
            wf_text_printf(text, ",%s(%s)%s[%s%" PRId64 "]", i % 4 ? " " : "\n        ",
                           pointer_type(assembler, &model->arguments.items[i]),
                           is_cuda(assembler) ? "pointers.at" : "pointers", copy, first_argument + i);
        wf_text_printf(text, ");\n");
        first_argument += copies * model->arguments.count;
    }
}

/* How many blocks the assembler must leave registers for, or 0 to let it choose. Unless it is told how few
 * there are, it saves registers by loading late. */
static int32_t resident_blocks(const wf_assembler *assembler, const series_list *list,
                               const wf_launch *launch) {
    int64_t asked = 0;
    WF_EACH (series, *list) asked = wf_most(asked, series->function->model->resident_blocks);
    /* One routine's tight limit could make another spill. */
    if (asked && (list->count == 1 || asked * launch->threads <= 512)) return (int32_t)asked;
    int64_t needed =
        wf_most(wf_div_up(launch->blocks, assembler->program->target.processors), 512 / launch->threads);
    return needed * launch->threads <= 1024 ? (int32_t)needed : 0;
}

static const char *print_kernel(const wf_assembler *assembler, const series_list *list,
                                const wf_launch *launch, const char *name) {
    wf_text text = {.arena = assembler->codegen->pool->arena};
    for (int32_t number = 0; number < list->count; number++) {
        /* Compilers are slow on very large functions, and a CPU gains nothing from one. */
        wf_text_printf(&text, "%s void %s_%d%s\n",
                       is_cuda(assembler) ? "INLINE" : "static __attribute__((noinline))", name, number,
                       list->items[number].function->text);
    }
    if (is_cuda(assembler)) {
        int32_t resident = resident_blocks(assembler, list, launch);
        wf_text_printf(&text, "extern \"C\" __global__ void __launch_bounds__(%d%s)\n", launch->threads,
                       resident ? wf_format(text.arena, ", %d", resident) : "");
        wf_text_printf(&text, "%s(const __grid_constant__ arguments<%d> pointers) {\n", name,
                       launch->arguments.count);
        wf_text_printf(&text, "    const u32 block = blockIdx.x;\n");
    } else {
        wf_text_printf(&text, "void %s(void *const *pointers, i64 block) {\n", name);
    }
    print_dispatch(assembler, list, launch, name, &text);
    wf_text_printf(&text, "}\n");
    return wf_text_string(&text);
}

/* The last few calls that the part computes, each followed by an underscore. */
static const char *last_ops(wf_arena *arena, const wf_part *part) {
    const char *names = "", *latest = "";
    for (int32_t i = part->nodes.count - 1, count = 0; i >= 0 && count < NAMED_OPS; i--) {
        const wf_node *node = part->nodes.items[i];
        if (wf_ops[node->op].op_class == WF_CLASS_VIEW || !strcmp(node->call.name, latest)) continue;
        latest = node->call.name;
        names = wf_format(arena, "%s_%s", latest, names);
        count++;
    }
    return *names ? names : "copy_";
}

static int32_t kernel_of(wf_assembler *assembler, const series_list *list, const wf_launch *launch) {
    wf_program *program = assembler->program;
    wf_arena *scratch = assembler->codegen->pool->arena;
    wf_text key = {.arena = scratch};
    WF_EACH (series, *list) wf_text_printf(&key, "%d*%d ", series->function->serial, series->routines.count);
    void **slot = wf_table_slot(scratch, &assembler->kernels, key.chars, key.length);
    if (*slot) return *(int32_t *)*slot;
    *slot = wf_arena_copy(scratch, &program->kernels.count, sizeof(int32_t));

    /* The name tells apart kernels whose text is the same but whose grids are not. */
    const char *nameless = wf_format(scratch, "%" PRId64 " %d %s", launch->blocks, launch->shared_bytes,
                                     print_kernel(assembler, list, launch, ""));
    const wf_routine *first = list->items[0].function->model;
    const char *name = wf_format(scratch, "%s_%s%016" PRIx64, first->name, last_ops(scratch, first->part),
                                 wf_hash(nameless, strlen(nameless), 0));
    wf_kernel kernel = {.name = wf_arena_string(&program->arena, name),
                        .source =
                            wf_arena_string(&program->arena, print_kernel(assembler, list, launch, name))};
    WF_EACH (series, *list)
        WF_EACH (header, series->function->model->headers) {
            bool known = false;
            WF_EACH (other, kernel.headers) known |= *other == *header;
            if (!known) (void)WF_PUSH(&program->arena, kernel.headers, *header);
        }
    (void)WF_PUSH(&program->arena, program->kernels, kernel);
    return program->kernels.count - 1;
}

static void add_tasks(wf_program *program, wf_launch *launch, const wf_routine *routine, const char *role) {
    wf_arena *arena = &program->arena;
    if (routine->prelude) add_tasks(program, launch, routine->prelude, "a prelude in each block: ");
    wf_task task = {.schedule = wf_format(arena, "%s%s%s%s", role, routine->name,
                                          *routine->details ? ", " : "", routine->details)};
    if (!routine->pass) {
        task.bytes = routine->part->bytes;
        WF_EACH (stop, routine->part->stops)
            if (stop == routine->part->stops.items || strcmp(*stop, stop[-1]) != 0)
                (void)WF_PUSH(arena, task.stops, wf_arena_string(arena, *stop));
    }
    WF_EACH (node, routine->part->nodes) (void)WF_PUSH(arena, task.nodes, *node);
    (void)WF_PUSH(arena, launch->tasks, task);
}

static void add_routine(wf_program *program, wf_launch *launch, const wf_routine *routine) {
    launch->blocks += routine->grid.blocks;
    launch->shared_bytes = (int32_t)wf_most(launch->shared_bytes, routine->shared_bytes);
    WF_EACH (argument, routine->arguments) (void)WF_PUSH(&program->arena, launch->arguments, *argument);
    add_tasks(program, launch, routine, "");
}

/* A kernel that starts early takes whatever room is free, so two of its blocks may land on one processor and
 * none on another. Where that would cost time, each asks for so much shared memory that they must spread. */
static void spread_blocks(const wf_target *target, wf_launch *launch, double operations) {
    enum { NOTICEABLE_CYCLES = 1400, MOST_RESIDENT = 4 };
    int64_t resident = wf_div_up(launch->blocks, wf_usable_processors(target, launch->cluster));
    if (resident <= MOST_RESIDENT &&
        operations / (double)launch->blocks >= WF_PROCESSOR_LANES * NOTICEABLE_CYCLES)
        launch->shared_bytes =
            (int32_t)wf_most(launch->shared_bytes, wf_round_up(target->shared_bytes / (resident + 1), 1024));
}

void wf_add_launch(wf_assembler *assembler, const wf_routines *routines) {
    wf_program *program = assembler->program;
    series_list list = sort_into_series(assembler, routines);
    const wf_routine *first = list.items[0].routines.items[0];
    wf_launch launch = {.kernel = -1, .threads = first->grid.threads, .cluster = first->grid.cluster};
    double operations = 0;
    WF_EACH (series, list) {
        WF_EACH (routine, series->routines) {
            add_routine(program, &launch, *routine);
            operations += (*routine)->operations;
        }
    }
    launch.blocks = wf_round_up(launch.blocks, launch.cluster);
    launch.parallel = launch.blocks > 1 && operations >= PARALLEL_OPERATIONS;
    if (assembler->codegen->overlapped && !first->library)
        spread_blocks(&program->target, &launch, operations);
    if (first->library)
        launch.library = wf_arena_copy(&program->arena, first->library, sizeof *first->library);
    else
        launch.kernel = kernel_of(assembler, &list, &launch);
    (void)WF_PUSH(&program->arena, program->launches, launch);
}
