/* A user's program that needs libweft_formats: it saves a tensor in the file that it is given, and loads it.
 */
#include <stdio.h>

#include <weft/weft.h>

int main(int argc, char **argv) {
    wf_device *device = wf_device_open("cpu");
    wf_tensor *saved = wf_tensor_new(device, WF_I32, 0, NULL), *loaded = NULL;
    const char *name = "answer";
    int32_t value = 0;
    wf_tensor_write(saved, &(int32_t){42}, sizeof value);
    if (argc == 2 && wf_safetensors_save(argv[1], 1, &name, &saved, 0, NULL, NULL) == WF_OK) {
        wf_safetensors *file = wf_safetensors_open(argv[1]);
        loaded = wf_safetensors_load(file, name, device);
        wf_safetensors_close(file);
    }
    if (!loaded || wf_tensor_read(loaded, &value, sizeof value) != WF_OK)
        fprintf(stderr, "%s\n", wf_last_error());
    wf_tensor_free(saved);
    wf_tensor_free(loaded);
    wf_device_close(device);
    return value == 42 ? 0 : 1;
}
