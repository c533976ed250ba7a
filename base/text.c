#include "base/text.h"

#include <stdio.h>
#include <string.h>

static char *extend(wf_text *text, size_t length) {
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * text->length + length + 1;
        char *chars = wf_arena_alloc(text->arena, capacity, 1);
        memcpy(chars, wf_text_string(text), text->length);
        text->chars = chars;
        text->capacity = capacity;
    }
    text->length += length;
    text->chars[text->length] = '\0';
    return text->chars + text->length - length;
}

void wf_text_append(wf_text *text, const char *chars, size_t length) {
    memcpy(extend(text, length), chars, length);
}

void wf_text_vprintf(wf_text *text, const char *format, va_list arguments) {
    char brief[32768]; /* large, since glibc counts what does not fit one character at a time */
    va_list again;
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(brief, sizeof brief, format, again);
    va_end(again);
    if (length < sizeof brief)
        wf_text_append(text, brief, length);
    else
        vsnprintf(extend(text, length), length + 1, format, arguments);
}

void wf_text_printf(wf_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    wf_text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *wf_text_string(const wf_text *text) { return text->chars ? text->chars : ""; }

const char *wf_format(wf_arena *arena, const char *format, ...) {
    wf_text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    wf_text_vprintf(&text, format, arguments);
    va_end(arguments);
    return wf_text_string(&text);
}
