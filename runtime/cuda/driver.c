#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>

/* The newest function used here came in 12.5, and a cubin needs a driver of its toolkit's major version. */
enum { OLDEST_DRIVER = CUDA_VERSION >= 13000 ? CUDA_VERSION / 1000 * 1000 : 12050 };

wf_driver wf_cu;

static char failure[256];

wf_status wf_driver_fail(CUresult result, const char *function) {
    const char *text = NULL;
    wf_cu.GetErrorString(result, &text);
    return wf_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? WF_ERROR_MEMORY : WF_ERROR_DEVICE,
                   "%s: %s (CUDA error %d)", function, text ? text : "unknown error", (int)result);
}

static wf_status load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) return wf_fail(WF_ERROR_DEVICE, "the NVIDIA driver cannot be loaded: %s", dlerror());
    PFN_cuDriverGetVersion_v2020 get_version = dlsym(library, "cuDriverGetVersion");
    PFN_cuGetProcAddress_v12000 get_function = dlsym(library, "cuGetProcAddress_v2");
    int version = 0;
    if (!get_version || get_version(&version) || version < OLDEST_DRIVER || !get_function)
        return wf_fail(WF_ERROR_DEVICE, "the NVIDIA driver supports CUDA %d.%d, and this build needs %d.%d",
                       version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000, OLDEST_DRIVER % 1000 / 10);

    static const struct {
        const char *name;
        int version;
        void **place;
    } functions[] = {
#define ENTRY(name, version) {"cu" #name, version, (void **)&wf_cu.name},
        WF_DRIVER_FUNCTIONS(ENTRY)
#undef ENTRY
    };
    for (int i = 0; i < WF_COUNT(functions); i++) {
        CUdriverProcAddressQueryResult found;
        if (get_function(functions[i].name, functions[i].place, functions[i].version,
                         CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found) ||
            !*functions[i].place)
            return wf_fail(WF_ERROR_DEVICE, "the NVIDIA driver lacks %s", functions[i].name);
    }
    return WF_CU(Init, 0);
}

static void load_once(void) {
    if (load()) snprintf(failure, sizeof failure, "%s", wf_last_error());
}

wf_status wf_driver_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return *failure ? wf_fail(WF_ERROR_DEVICE, "%s", failure) : WF_OK;
}
