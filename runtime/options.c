/* The options of a compile. */
#include <stdlib.h>

#include "runtime/device.h"

enum { MOST_THREADS = 1024 };

const wf_options wf_default_options = {.fuse = true, .replay = true};

wf_options *wf_options_new(void) {
    wf_options *options = malloc(sizeof *options);
    if (!options) return wf_fail_out_of_memory(), NULL;
    *options = wf_default_options;
    return options;
}

void wf_options_free(wf_options *options) { free(options); }

wf_status wf_options_set_fuse(wf_options *options, bool fuse) {
    if (WF_MISSING(options)) return WF_ERROR_ARGUMENT;
    options->fuse = fuse;
    return WF_OK;
}

wf_status wf_options_set_replay(wf_options *options, bool replay) {
    if (WF_MISSING(options)) return WF_ERROR_ARGUMENT;
    options->replay = replay;
    return WF_OK;
}

wf_status wf_options_set_fast_math(wf_options *options, bool fast_math) {
    if (WF_MISSING(options)) return WF_ERROR_ARGUMENT;
    options->fast_math = fast_math;
    return WF_OK;
}

wf_status wf_options_set_check_finite(wf_options *options, bool check_finite) {
    if (WF_MISSING(options)) return WF_ERROR_ARGUMENT;
    options->check_finite = check_finite;
    return WF_OK;
}

wf_status wf_options_set_share_arena(wf_options *options, bool share_arena) {
    if (WF_MISSING(options)) return WF_ERROR_ARGUMENT;
    options->share_arena = share_arena;
    return WF_OK;
}

wf_status wf_options_set_threads(wf_options *options, int32_t threads) {
    if (WF_MISSING(options)) return WF_ERROR_ARGUMENT;
    if (threads < 0 || threads > MOST_THREADS)
        return wf_fail(WF_ERROR_ARGUMENT, "the thread count is from 0 to %d, not %d", MOST_THREADS, threads);
    options->threads = threads;
    return WF_OK;
}
