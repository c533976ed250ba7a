/* Text for people: names, shapes and progress. */
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

void print_plain(FILE *stream, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool upper_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0; /* in UTF-8 */
        fputc(upper_control || *at == 0x7f || (*at < ' ' && *at != '\n') ? '?' : *at, stream);
        at += upper_control;
    }
}

label label_of(wf_dtype dtype, int32_t rank, const int64_t *shape) {
    label made;
    int used = snprintf(made.text, sizeof made.text, "%s[", wf_dtype_name(dtype));
    for (int32_t axis = 0; axis < rank; axis++)
        used += snprintf(made.text + used, sizeof made.text - (size_t)used, "%s%" PRId64, axis ? ", " : "",
                         shape[axis]);
    snprintf(made.text + used, sizeof made.text - (size_t)used, "]");
    return made;
}

static struct {
    const char *activity; /* NULL when there is none */
    pthread_t thread;
    sem_t finished;
} progress;

/* A terminal gets one line that counts the seconds, and a log a line now and then. */
static void *report_progress(void *unused) {
    bool terminal = isatty(STDERR_FILENO);
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    int seconds = 0;
    while (next.tv_sec++, sem_clockwait(&progress.finished, CLOCK_MONOTONIC, &next))
        if (++seconds % 10 == 1 || terminal)
            fprintf(stderr, "weft: %s... %d s%c", progress.activity, seconds, terminal ? '\r' : '\n');
    if (terminal && seconds) fputs("\033[K", stderr);
    return unused;
}

void start_progress(const request *asked, const char *activity) {
    if (asked->quiet) return;
    sem_init(&progress.finished, 0, 0);
    progress.activity = activity;
    if (pthread_create(&progress.thread, NULL, report_progress, NULL)) progress.activity = NULL;
}

void stop_progress(void) {
    if (!progress.activity) return;
    sem_post(&progress.finished);
    pthread_join(progress.thread, NULL);
    progress.activity = NULL;
}
