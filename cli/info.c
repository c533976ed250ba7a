/* weft info: the devices and the kernel cache, or what a model takes and gives. */
#include <ftw.h>
#include <inttypes.h>

#include "cli.h"

static bool show_device(const char *name, bool show_failure) {
    wf_device *device = wf_device_open(name);
    if (device) printf("  %-10s %s\n", wf_device_name(device), wf_device_description(device));
    if (!device && show_failure) printf("  %-10s unavailable: %s\n", name, wf_last_error());
    wf_device_close(device);
    return device != NULL;
}

static int64_t cached_files, cached_bytes;

static int count_file(const char *path, const struct stat *status, int kind) {
    (void)path;
    if (kind == FTW_F) cached_files++, cached_bytes += status->st_size;
    return 0;
}

static void show_machine(const request *asked) {
    wf_device *chosen = checked(wf_device_open(asked->device));
    printf("weft %s\n\nDevices (\"%s\" is %s):\n", wf_version(), asked->device, wf_device_name(chosen));
    char name[32];
    int ordinal = 0;
    do snprintf(name, sizeof name, "cuda:%d", ordinal);
    while (show_device(name, ordinal++ == 0));
    show_device("cpu", true);
    show_device("reference", true);
    wf_device_close(chosen);

    const char *folder = wf_cache_folder();
    if (folder) ftw(folder, count_file, 8);
    printf("\nKernel cache: %s\n", folder ? folder : "none, since neither WEFT_CACHE_DIR nor HOME is set");
    if (folder) printf("  %" PRId64 " files, %.1f MB\n", cached_files, (double)cached_bytes / 1e6);
}

static void start_row(const char *role, const char *name) {
    printf("%-7s", role);
    print_plain(stdout, name);
    fputs(": ", stdout);
}

static void show_plan(const request *asked) {
    model source = open_model(asked, false);
    wf_plan *plan = make_plan(&source, true, true);
    for (int32_t i = 0; i < wf_plan_tensor_count(plan); i++) {
        start_row((const char *[]){"input", "state", "output"}[wf_plan_tensor_role(plan, i)],
                  wf_plan_tensor_name(plan, i));
        puts(label_of(wf_plan_tensor_dtype(plan, i), wf_plan_tensor_rank(plan, i),
                      wf_plan_tensor_shape(plan, i))
                 .text);
    }
    printf("%d kernels for %s, %s\n", wf_plan_kernel_count(plan), wf_device_name(source.device),
           wf_plan_uses_saved_kernels(plan) ? "from the file" : "compiled afresh");
    wf_plan_free(plan);
    close_model(&source);
}

static void show_declared(const wf_onnx_model *onnx, int32_t index) {
    wf_dtype dtype = wf_onnx_tensor_dtype(onnx, index);
    int32_t rank = wf_onnx_tensor_rank(onnx, index);
    printf("%s[%s", dtype < 0 ? "?" : wf_dtype_name(dtype), rank < 0 ? "..." : "");
    for (int32_t axis = 0; axis < rank; axis++) {
        const char *name = wf_onnx_tensor_dim_name(onnx, index, axis);
        int64_t length = wf_onnx_tensor_shape(onnx, index)[axis];
        fputs(axis ? ", " : "", stdout);
        if (length >= 0)
            printf("%" PRId64, length);
        else
            print_plain(stdout, *name ? name : "?");
    }
    puts(wf_onnx_tensor_role(onnx, index) == WF_ONNX_SHAPE_INPUT ? "], which decides a shape" : "]");
}

static void show_onnx(const char *path) {
    wf_onnx_model *onnx = checked(wf_onnx_load(path));
    int64_t weights = 0, bytes = 0;
    for (int32_t i = 0; i < wf_onnx_tensor_count(onnx); i++) {
        wf_onnx_role role = wf_onnx_tensor_role(onnx, i);
        if (role != WF_ONNX_WEIGHT) {
            start_row(role == WF_ONNX_OUTPUT ? "output" : "input", wf_onnx_tensor_name(onnx, i));
            show_declared(onnx, i);
            continue;
        }
        int64_t size = wf_dtype_size(wf_onnx_tensor_dtype(onnx, i));
        for (int32_t axis = 0; axis < wf_onnx_tensor_rank(onnx, i); axis++)
            size *= wf_onnx_tensor_shape(onnx, i)[axis];
        weights++, bytes += size;
    }
    printf("%" PRId64 " weights, %.1f MB\n", weights, (double)bytes / 1e6);
    wf_onnx_free(onnx);
}

void show_info(const request *asked) {
    if (!asked->model)
        show_machine(asked);
    else if (is_saved_plan(asked->model))
        show_plan(asked);
    else
        show_onnx(asked->model);
}
