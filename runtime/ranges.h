/* NVTX ranges, in the domain "weft". They cost a few nanoseconds unless a profiler is attached. */
#ifndef WF_RUNTIME_RANGES_H
#define WF_RUNTIME_RANGES_H

/* Gives the domain, or NULL if nothing is listening. */
void *wf_range_begin(const char *name);
void wf_range_end(void *const *domain);

/* A range to the end of the block. */
#define WF_RANGE(name)                                                                                       \
    __attribute__((cleanup(wf_range_end), unused)) void *const range_domain = wf_range_begin(name)

#endif
