/* The two things that a saved plan is made of. A number is signed, zigzagged, and written seven bits to a
 * byte, lowest first. A run of bytes follows its length; a name is a run that ends in its only zero. */
#ifndef WF_RUNTIME_RECORD_H
#define WF_RUNTIME_RECORD_H

#include <stdio.h>

#include "base/arena.h"

/* The file keeps any error. */
void wf_write_number(FILE *file, int64_t number);
void wf_write_bytes(FILE *file, const void *bytes, size_t size);
void wf_write_name(FILE *file, const char *name);

/* Read under wf_arena_try: what is out of place throws. Results point into the file's bytes. */
typedef struct wf_reader {
    const uint8_t *next, *end;
    wf_arena arena;
} wf_reader;

_Noreturn void wf_reader_refuse(wf_reader *reader, const char *format, ...) WF_PRINTF(2, 3);

int64_t wf_read_number(wf_reader *reader, int64_t least, int64_t most);

/* Of things that each take a byte or more of what is left. */
int32_t wf_read_count(wf_reader *reader);

const void *wf_read_bytes(wf_reader *reader, size_t *size);
const char *wf_read_name(wf_reader *reader);

#endif
