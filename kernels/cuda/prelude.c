/* A prelude's code goes where its host waits for predecessors, so both keep their early loads. */
#include "kernels/cuda/prelude.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "fusion/legality.h"
#include "kernels/spell.h"

enum {
    MOST_NESTED = 2,        /* preludes of a prelude */
    MOST_HOSTS = 4,         /* each compiles a copy */
    MOST_TEXT = 16 << 10,   /* likewise */
    MOST_KEPT = 32 << 10,   /* bytes of results */
    MOST_TRAFFIC = 4 << 20, /* over all the blocks; the cache moves this in the time that a launch takes */
};

typedef struct usage {
    int32_t writers, readers; /* routines */
} usage;

/* Neighbours in the list of routines. */
typedef struct stage {
    wf_routine **items;
    int32_t count;
} stage;

static const wf_buffer *buffer_of(const wf_routine *routine, const wf_argument *argument) {
    return &routine->codegen->buffers->items[argument->buffer];
}

static bool is_result(const wf_routine *routine, const wf_argument *argument) {
    return argument->written && buffer_of(routine, argument)->kind != WF_BUFFER_FAULT;
}

static const wf_argument *find_argument(const wf_routine *routine, int32_t buffer) {
    WF_EACH (argument, routine->arguments)
        if (argument->buffer == buffer) return argument;
    return NULL;
}

/* Choosing. */

/* The routine that the next stage would alone be waiting for, if it can be repeated. */
static wf_routine *find_prelude(stage stage, const usage *usages) {
    wf_routine *prelude = NULL;
    WF_EACH (routine, stage) {
        if ((*routine)->part->has_slack) continue;
        if (prelude) return NULL;
        prelude = *routine;
    }
    if (!prelude || prelude->library || prelude->grid.blocks > 1 || prelude->body.length > MOST_TEXT)
        return NULL;
    int64_t nested = 0, kept = 0;
    for (const wf_routine *inner = prelude->prelude; inner; inner = inner->prelude) nested++;
    WF_EACH (argument, prelude->arguments) {
        if (!is_result(prelude, argument)) continue;
        const wf_buffer *buffer = buffer_of(prelude, argument);
        if (buffer->kind == WF_BUFFER_INPUT || argument->read || usages[argument->buffer].writers > 1)
            return NULL;
        kept += wf_buffer_bytes(buffer);
    }
    return nested <= MOST_NESTED && kept <= MOST_KEPT ? prelude : NULL;
}

static bool reads_results(const wf_routine *routine, const wf_routine *prelude) {
    WF_EACH (argument, prelude->arguments)
        if (is_result(prelude, argument) && find_argument(routine, argument->buffer)) return true;
    return false;
}

static bool overwrites_operands(const wf_routine *routine, const wf_routine *prelude) {
    WF_EACH (argument, routine->arguments)
        if (is_result(routine, argument) && find_argument(prelude, argument->buffer)) return true;
    return false;
}

static bool has_room(const wf_routine *host, const wf_routine *prelude) {
    return !host->library && host->grid.threads == prelude->grid.threads &&
           host->arguments.count + prelude->arguments.count <= WF_MAX_GROUP_BUFFERS &&
           host->shared_bytes + prelude->shared_bytes + MOST_KEPT <= host->codegen->target->shared_bytes / 2;
}

/* The stage's readers of the prelude's results, or none unless all of them can take it. */
static wf_routines find_hosts(stage stage, const wf_routine *prelude) {
    wf_routines hosts = {0}, none = {0};
    int64_t blocks = 0, bytes = prelude->part->bytes;
    WF_EACH (routine, stage) {
        if (overwrites_operands(*routine, prelude)) return none;
        if (!reads_results(*routine, prelude)) continue;
        if (!has_room(*routine, prelude)) return none;
        (void)WF_PUSH(prelude->pool->arena, hosts, *routine);
        blocks += (*routine)->grid.blocks;
    }
    for (const wf_routine *inner = prelude->prelude; inner; inner = inner->prelude)
        bytes += inner->part->bytes;
    bool affordable = hosts.count <= MOST_HOSTS &&
                      blocks <= 3 * (int64_t)prelude->codegen->target->processors &&
                      blocks * bytes <= MOST_TRAFFIC;
    return affordable ? hosts : none;
}

/* Splicing. */

/* A routine's code as it was, and what stands for its pointers and shared memory in the host's new code. */
typedef struct source {
    const char *text;
    const char **pointers;
    int32_t shared_offset, indent;
} source;

static void copy_code(wf_text *to, const source *from, size_t start, size_t end) {
    for (const char *at = from->text + start; at < from->text + end;) {
        if (at == from->text || at[-1] == '\n') wf_text_printf(to, "%*s", 4 * from->indent, "");
        size_t plain = strcspn(at, "@$\n");
        bool is_marker = at[plain] != '\n';
        wf_text_append(to, at, plain + !is_marker);
        at += plain + 1;
        if (!is_marker) continue;
        char *rest;
        long number = strtol(at, &rest, 10);
        if (at[-1] == '@')
            wf_text_printf(to, "%s", from->pointers[number]);
        else
            wf_text_printf(to, "$%ld", number + from->shared_offset);
        at = rest;
    }
}

/* `kept` names the prelude's results in shared memory, by its arguments. */
static const char **repoint(wf_routine *host, const wf_routine *old, const wf_routine *prelude,
                            const char *const *kept) {
    const char **pointers = WF_NEW(host->pool->arena, const char *, old->arguments.count);
    WF_EACH (argument, old->arguments) {
        const char **pointer = &pointers[argument - old->arguments.items];
        const wf_argument *shared = find_argument(prelude, argument->buffer);
        if (!shared || !is_result(prelude, shared)) {
            *pointer = wf_add_pointer(host, *argument);
            continue;
        }
        int64_t origin = argument->offset / wf_dtype_size(buffer_of(host, argument)->dtype);
        *pointer = kept[shared - prelude->arguments.items];
        if (origin) *pointer = wf_phrase(host, "(%s + %" PRId64 ")", *pointer, origin);
    }
    return pointers;
}

/* Writes out the results that the caller or a later stage wants. */
static void publish(wf_routine *host, const wf_routine *prelude, const char *const *kept,
                    const usage *usages) {
    WF_EACH (argument, prelude->arguments) {
        const wf_buffer *buffer = buffer_of(host, argument);
        if (!is_result(prelude, argument) ||
            (buffer->kind == WF_BUFFER_TEMPORARY && !usages[argument->buffer].readers))
            continue;
        wf_line(host, "if (block == 0) publish<%" PRId64 ", %d>(%s, %s);", buffer->count, host->grid.threads,
                wf_add_pointer(host, (wf_argument){argument->buffer, .written = true}),
                kept[argument - prelude->arguments.items]);
    }
}

static void splice(wf_routine *host, const wf_routine *prelude, const usage *usages, bool publishes) {
    const wf_routine old = *host;
    host->body = (wf_text){.arena = host->pool->arena};
    host->arguments = (wf_arguments){0};
    host->prelude = prelude;
    host->light = false;
    host->names = (int32_t)wf_most(host->names, prelude->names);
    host->headers.count = host->headers.capacity = 0; /* a repeated routine shares its arrays */
    WF_EACH (header, old.headers) wf_require_header(host, *header);
    WF_EACH (header, prelude->headers) wf_require_header(host, *header);

    const char **kept = WF_NEW(host->pool->arena, const char *, prelude->arguments.count);
    WF_EACH (argument, prelude->arguments) {
        const wf_buffer *buffer = buffer_of(host, argument);
        if (is_result(prelude, argument))
            kept[argument - prelude->arguments.items] = wf_shared_array(
                host, "kept", wf_memory_type(buffer->dtype), wf_dtype_size(buffer->dtype), buffer->count);
    }
    source outer = {wf_text_string(&old.body), .pointers = repoint(host, &old, prelude, kept)},
           inner = {wf_text_string(&prelude->body), repoint(host, prelude, prelude, kept), host->shared_bytes,
                    .indent = 1};
    host->shared_bytes += prelude->shared_bytes;

    copy_code(&host->body, &outer, 0, old.wait.start);
    wf_line(host, "[&](const int block) { /* a prelude, which every block repeats */");
    copy_code(&host->body, &inner, 0, prelude->wait.start);
    host->wait.start = host->body.length;
    copy_code(&host->body, &(source){outer.text, .indent = 1}, old.wait.start, old.wait.end);
    host->wait.end = host->body.length;
    copy_code(&host->body, &inner, prelude->wait.end, prelude->body.length);
    wf_line(host, "}(0);");
    wf_line(host, "__syncthreads();");
    if (publishes) publish(host, prelude, kept, usages);
    copy_code(&host->body, &outer, old.wait.end, old.body.length);
}

static void count_uses(usage *usages, const wf_routine *routine, int32_t sign) {
    WF_EACH (argument, routine->arguments) {
        usages[argument->buffer].readers += sign * argument->read;
        usages[argument->buffer].writers += sign * argument->written;
    }
}

static void absorb(const wf_routine *prelude, const wf_routines *hosts, usage *usages) {
    const wf_routine *publisher = hosts->items[0];
    count_uses(usages, prelude, -1);
    WF_EACH (host, *hosts) {
        count_uses(usages, *host, -1);
        if (publisher->part->has_slack) publisher = *host;
    }
    WF_EACH (host, *hosts) splice(*host, prelude, usages, *host == publisher);
    WF_EACH (host, *hosts) count_uses(usages, *host, 1);
}

static stage stage_from(wf_routine **first, wf_routine *const *end) {
    stage stage = {first, 0};
    while (first + stage.count < end && wf_same_stage(*first, first[stage.count])) stage.count++;
    return stage;
}

void wf_absorb_preludes(wf_codegen *codegen) {
    if (!codegen->routines.count) return;
    usage *usages = WF_NEW(codegen->pool->arena, usage, codegen->buffers->count);
    WF_EACH (routine, codegen->routines) count_uses(usages, *routine, 1);

    wf_routine **end = codegen->routines.items + codegen->routines.count;
    wf_routines left = {0};
    for (stage now = stage_from(codegen->routines.items, end), next; now.count; now = next) {
        next = stage_from(now.items + now.count, end);
        const wf_routine *prelude = find_prelude(now, usages);
        wf_routines hosts = prelude ? find_hosts(next, prelude) : (wf_routines){0};
        if (hosts.count) absorb(prelude, &hosts, usages);
        WF_EACH (routine, now)
            if (!hosts.count || *routine != prelude) (void)WF_PUSH(codegen->pool->arena, left, *routine);
    }
    codegen->routines = left;
}
