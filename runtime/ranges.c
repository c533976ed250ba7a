#include "runtime/ranges.h"

#include <pthread.h>

/* NVTX is all in its header, which is an optional part of the toolkit. */
#if WF_CUDA && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t weft;

static void create_domain(void) { weft = nvtxDomainCreateA("weft"); }

void *wf_range_begin(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    if (weft)
        nvtxDomainRangePushEx(weft, &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                                             .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                                             .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                             .message.ascii = name});
    return weft;
}

void wf_range_end(void *const *domain) {
    if (*domain) nvtxDomainRangePop(*domain);
}
#else
void *wf_range_begin(const char *name) { return (void)name, NULL; }
void wf_range_end(void *const *domain) { (void)domain; }
#endif
