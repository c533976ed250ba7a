#include "kernels/routine.h"

#include <inttypes.h>

#include "base/integer.h"
#include "fusion/storage.h"
#include "kernels/footprint.h"
#include "kernels/spell.h"

wf_routine *wf_routine_start(wf_codegen *codegen, const wf_part *part, const char *name, wf_grid grid) {
    wf_indices *pool = codegen->pool;
    const wf_routine *previous =
        codegen->routines.count ? codegen->routines.items[codegen->routines.count - 1] : NULL;
    grid.threads = (int32_t)wf_most(grid.threads, 1);
    grid.cluster = (int32_t)wf_most(grid.cluster, 1);
    if (grid.blocks > INT32_MAX)
        wf_arena_throw(pool->arena,
                       wf_fail(WF_ERROR_ARGUMENT, "compile: a tensor is too large for one kernel"));

    wf_routine *routine = WF_NEW(pool->arena, wf_routine, 1);
    *routine = (wf_routine){codegen,
                            pool,
                            part,
                            .pass = previous && previous->part == part ? previous->pass + 1 : 0,
                            .name = name,
                            .details = "",
                            .grid = grid,
                            .block = wf_index_variable(pool, "block", grid.blocks, 0),
                            .thread = wf_index_variable(pool, "thread", grid.threads, 0),
                            .body = {.arena = pool->arena},
                            .indent = 1};
    (void)WF_PUSH(pool->arena, codegen->routines, routine);
    return routine;
}

const char *wf_phrase(wf_routine *routine, const char *format, ...) {
    wf_text text = {.arena = routine->pool->arena};
    va_list arguments;
    va_start(arguments, format);
    wf_text_vprintf(&text, format, arguments);
    va_end(arguments);
    return wf_text_string(&text);
}

const char *wf_trips(wf_routine *routine, int64_t count) {
    return wf_phrase(routine, "%" PRId64 " trip%s", count, count == 1 ? "" : "s");
}

WF_PRINTF(3, 0)
static void print_line(wf_routine *routine, const char *end, const char *format, va_list arguments) {
    for (int i = 0; i < routine->indent; i++) wf_text_append(&routine->body, "    ", 4);
    wf_text_vprintf(&routine->body, format, arguments);
    wf_text_printf(&routine->body, "%s\n", end);
}

void wf_line(wf_routine *routine, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(routine, "", format, arguments);
    va_end(arguments);
}

void wf_open(wf_routine *routine, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(routine, " {", format, arguments);
    va_end(arguments);
    routine->indent++;
}

void wf_open_scope(wf_routine *routine, const char *head) {
    wf_line(routine, "%s{", head);
    routine->indent++;
}

void wf_close(wf_routine *routine) {
    routine->indent--;
    wf_line(routine, "}");
}

void wf_else(wf_routine *routine) {
    routine->indent--;
    wf_open(routine, "} else");
}

const char *wf_fresh_name(wf_routine *routine, const char *stem) {
    return wf_phrase(routine, "%s%d", stem, routine->names++);
}

wf_index wf_open_loop(wf_routine *routine, const char *stem, int64_t trips) {
    const char *name = wf_fresh_name(routine, stem);
    if (wf_is_cuda(routine)) wf_line(routine, "#pragma unroll 1");
    wf_open(routine, "for (%s %s = 0; %s < %" PRId64 "; %s++)", trips > INT32_MAX ? "i64" : "int", name, name,
            trips, name);
    return wf_index_variable(routine->pool, name, trips, 0);
}

/* Names come last, in kernels/kernel.c, so that routines which differ only in them are equal. */
const char *wf_add_pointer(wf_routine *routine, wf_argument wanted) {
    const wf_argument *known = routine->arguments.items;
    int32_t at = routine->arguments.count - 1;
    while (at >= 0 && (known[at].buffer != wanted.buffer || known[at].offset != wanted.offset)) at--;
    if (at < 0) {
        at = routine->arguments.count;
        (void)WF_PUSH(routine->pool->arena, routine->arguments, wanted);
    }
    routine->arguments.items[at].read |= wanted.read;
    routine->arguments.items[at].written |= wanted.written;
    return wf_phrase(routine, "@%d", at);
}

const char *wf_pointer(wf_routine *routine, int32_t buffer, bool written) {
    int64_t size = wf_dtype_size(routine->codegen->buffers->items[buffer].dtype);
    return wf_add_pointer(
        routine, (wf_argument){buffer, !written, written, wf_origin_of(routine->part, buffer) * size});
}

int32_t wf_scratch_buffer(wf_codegen *codegen, wf_dtype dtype, int64_t count) {
    return wf_add_buffer(codegen->pool->arena, codegen->buffers, WF_BUFFER_TEMPORARY, dtype, count);
}

const char *wf_shared_array(wf_routine *routine, const char *stem, const char *type, int32_t size,
                            int64_t count) {
    const char *name = wf_fresh_name(routine, stem);
    wf_line(routine, "%s *const %s = (%s *)($%d);", type, name, type, routine->shared_bytes);
    routine->shared_bytes += (int32_t)wf_round_up(count * size, WF_VECTOR_BYTES);
    return name;
}

const char *wf_open_mailbox(wf_routine *routine, int64_t bytes) {
    extern const char wf_source_mailbox_cuh[];
    wf_require_header(routine, wf_source_mailbox_cuh);
    const char *arrived = wf_shared_array(routine, "arrived", "u64", 8, 1),
               *name = wf_fresh_name(routine, "mail");
    wf_line(routine, "const mailbox<%" PRId64 "> %s = {%s};", bytes, name, arrived);
    wf_line(routine, "%s.open();", name);
    return name;
}

void wf_require_header(wf_routine *routine, const char *header) {
    (void)WF_PUSH(routine->pool->arena, routine->headers, header);
}

void wf_wait_for_predecessors(wf_routine *routine) {
    enum { FEW_THREADS = 4096 };
    routine->wait.start = routine->wait.end = routine->body.length;
    if (!routine->codegen->overlapped) return;
    /* Released before the wait, kernels further on start too, and crowd those that have work. */
    bool early = routine->leads || routine->grid.blocks * routine->grid.threads <= FEW_THREADS;
    if (early) wf_line(routine, "release_dependents();");
    wf_line(routine, "wait_for_predecessors();");
    if (!early) wf_line(routine, "release_dependents();");
    routine->wait.end = routine->body.length;
}

bool wf_is_steady(const wf_codegen *codegen, int32_t buffer) {
    wf_buffer_kind kind = codegen->buffers->items[buffer].kind;
    return kind == WF_BUFFER_CONSTANT || (kind == WF_BUFFER_INPUT && !codegen->assigned[buffer]);
}
