#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A fixed buffer, so that reporting a failed allocation needs none. */
static _Thread_local char last_message[2048];
static _Thread_local wf_status last_status;

wf_status wf_fail(wf_status status, const char *format, ...) {
    char message[sizeof last_message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_message, message, strlen(message) + 1);
    return last_status = status;
}

wf_status wf_set_error(wf_status status, const char *message) {
    return wf_fail(status, "%s", message ? message : "");
}

wf_status wf_fail_out_of_memory(void) { return wf_fail(WF_ERROR_MEMORY, "out of host memory"); }

const char *wf_last_error(void) { return last_message; }

wf_status wf_last_status(void) { return last_status; }

const char *wf_version(void) { return WF_VERSION; }
