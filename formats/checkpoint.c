/* A plan's state, to and from a safetensors file. */
#include <stdlib.h>

#include "formats/safetensors.h"

static wf_status save_state(const char *path, wf_plan *plan, const char **names, wf_tensor **tensors) {
    int32_t count = 0;
    for (int32_t i = 0; i < wf_plan_tensor_count(plan); i++) {
        if (wf_plan_tensor_role(plan, i) != WF_ROLE_STATE) continue;
        names[count] = wf_plan_tensor_name(plan, i);
        tensors[count] = wf_plan_tensor_at(plan, i);
        if (!tensors[count++]) return wf_last_status();
    }
    if (!count)
        return wf_formats_fail(WF_ERROR_ARGUMENT, "cannot write %s: the plan has no state to save", path);
    /* The plan's queue need not be the one on which its tensors are read. */
    wf_status status = wf_plan_wait(plan);
    return status ? status : wf_safetensors_save(path, count, names, tensors, 0, NULL, NULL);
}

wf_status wf_checkpoint_save(const char *path, wf_plan *plan) {
    if (WF_ABSENT(path) || WF_ABSENT(plan)) return WF_ERROR_ARGUMENT;
    size_t most = (size_t)wf_plan_tensor_count(plan) + 1;
    const char **names = calloc(most, sizeof *names);
    wf_tensor **tensors = calloc(most, sizeof *tensors);
    wf_status status = names && tensors ? save_state(path, plan, names, tensors) : wf_formats_out_of_memory();
    free(names);
    free(tensors);
    return status;
}

static bool is_wanted(const wf_safetensors *file, const wf_plan *plan, int32_t index) {
    wf_role role = wf_plan_tensor_role(plan, index);
    return role == WF_ROLE_STATE ||
           (role == WF_ROLE_INPUT && wf_safetensors_index(file, wf_plan_tensor_name(plan, index)) >= 0);
}

static wf_status check_fit(const wf_safetensors *file, const char *path, const wf_plan *plan) {
    bool any = false;
    for (int32_t i = 0; i < wf_plan_tensor_count(plan); i++) {
        if (!is_wanted(file, plan, i)) continue;
        any = true;
        if (wf_safetensors_expect(file, wf_plan_tensor_name(plan, i), wf_plan_tensor_dtype(plan, i),
                                  wf_plan_tensor_rank(plan, i), wf_plan_tensor_shape(plan, i)))
            return WF_ERROR_FILE;
    }
    return any ? WF_OK : wf_formats_fail(WF_ERROR_FILE, "%s has none of the plan's inputs", path);
}

static wf_status restore(const wf_safetensors *file, wf_plan *plan, int32_t index) {
    wf_tensor *tensor = wf_plan_tensor_at(plan, index);
    if (!tensor) return wf_last_status();
    wf_status status = wf_safetensors_read(file, wf_plan_tensor_name(plan, index), tensor);
    return status ? status : wf_queue_after(wf_plan_queue(plan), wf_tensor_queue(tensor));
}

wf_status wf_checkpoint_load(const char *path, wf_plan *plan) {
    if (WF_ABSENT(path) || WF_ABSENT(plan)) return WF_ERROR_ARGUMENT;
    wf_safetensors *file = wf_safetensors_open(path);
    if (!file) return wf_last_status();
    wf_status status = check_fit(file, path, plan);
    if (!status) status = wf_plan_wait(plan);
    for (int32_t i = 0; !status && i < wf_plan_tensor_count(plan); i++)
        if (is_wanted(file, plan, i)) status = restore(file, plan, i);
    wf_safetensors_close(file);
    return status;
}
