/* A text builder in an arena. Use it under wf_arena_try. */
#ifndef WF_BASE_TEXT_H
#define WF_BASE_TEXT_H

#include <stdarg.h>

#include "base/arena.h"

/* Start with (wf_text){.arena = arena}. */
typedef struct wf_text {
    wf_arena *arena;
    char *chars;
    size_t length, capacity;
} wf_text;

void wf_text_append(wf_text *text, const char *chars, size_t length);
void wf_text_printf(wf_text *text, const char *format, ...) WF_PRINTF(2, 3);
void wf_text_vprintf(wf_text *text, const char *format, va_list arguments) WF_PRINTF(2, 0);

/* Terminated, and valid until the text next grows. */
const char *wf_text_string(const wf_text *text);

const char *wf_format(wf_arena *arena, const char *format, ...) WF_PRINTF(2, 3);

#endif
