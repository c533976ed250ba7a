#include "runtime/record.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/integer.h"

enum { BITS = 7, MORE = 1 << BITS };

void wf_write_number(FILE *file, int64_t number) {
    uint64_t rest = number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1;
    for (; rest >= MORE; rest >>= BITS) putc_unlocked((int)(rest % MORE + MORE), file);
    putc_unlocked((int)rest, file);
}

void wf_write_bytes(FILE *file, const void *bytes, size_t size) {
    wf_write_number(file, (int64_t)size);
    if (size) fwrite(bytes, 1, size, file);
}

void wf_write_name(FILE *file, const char *name) { wf_write_bytes(file, name, strlen(name) + 1); }

void wf_reader_refuse(wf_reader *reader, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    wf_arena_throw(&reader->arena, wf_fail(WF_ERROR_FILE, "%s", cause));
}

int64_t wf_read_number(wf_reader *reader, int64_t least, int64_t most) {
    uint64_t bits = 0;
    for (int shift = 0, byte = MORE; byte & MORE; shift += BITS) {
        if (reader->next == reader->end || shift >= 64) wf_reader_refuse(reader, "a number has no end");
        byte = *reader->next++;
        bits |= (uint64_t)(byte % MORE) << shift;
    }
    int64_t number = (int64_t)(bits & 1 ? ~(bits >> 1) : bits >> 1);
    if (number >= least && number <= most) return number;
    wf_reader_refuse(reader, "%" PRId64 " stands for a number from %" PRId64 " to %" PRId64, number, least,
                     most);
}

int32_t wf_read_count(wf_reader *reader) {
    return (int32_t)wf_read_number(reader, 0, wf_least(reader->end - reader->next, INT32_MAX));
}

const void *wf_read_bytes(wf_reader *reader, size_t *size) {
    int64_t length = wf_read_number(reader, 0, INT64_MAX);
    if (length > reader->end - reader->next) wf_reader_refuse(reader, "some bytes run past the end");
    *size = (size_t)length;
    reader->next += length;
    return reader->next - length;
}

const char *wf_read_name(wf_reader *reader) {
    size_t size;
    const char *name = wf_read_bytes(reader, &size);
    if (!size || strnlen(name, size) != size - 1) wf_reader_refuse(reader, "a name has no end");
    return name;
}
