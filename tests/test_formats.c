/* Checkpoints, the queries of safetensors, and files with any one byte wrong. The Python tests compare the
 * formats with their real writers. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/runtime_helpers.h"

static char path[] = P_tmpdir "/weft-formats-XXXXXX";

static void make_file(void) { cr_assert_eq(close(mkstemp(path)), 0); }
static void remove_file(void) { unlink(path); }
TestSuite(formats, .init = make_file, .fini = remove_file);

static size_t read_file(char *bytes, size_t room) {
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, room, file);
    fclose(file);
    cr_assert_lt(size, room);
    return size;
}

static void write_file(const char *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    cr_assert_eq(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

/* first += step; second += first */
static wf_plan *accumulating(wf_device *device, const char *second_name, int64_t second_count) {
    wf_graph *graph = wf_graph_new();
    wf_node *first = int_input(graph, "first", 1), *second = int_input(graph, second_name, second_count);
    wf_assign(first, wf_add(first, int_input(graph, "step", 1)));
    wf_assign(second, wf_add(second, first));
    wf_plan *plan = compiled(graph, device);
    WRITE_INTS(wf_plan_tensor(plan, "step"), 1);
    return plan;
}

DEVICE_TEST(formats, a_checkpoint_resumes_or_changes_nothing) {
    wf_plan *plan = accumulating(device, "second", 2), *resumed = accumulating(device, "second", 2);
    WRITE_INTS(wf_plan_tensor(plan, "first"), 5);
    WRITE_INTS(wf_plan_tensor(plan, "second"), 10, 20);
    SUCCEEDS(wf_plan_run(plan));
    SUCCEEDS(wf_checkpoint_save(path, plan));
    WRITE_INTS(wf_plan_tensor(resumed, "step"), 100);
    SUCCEEDS(wf_checkpoint_load(path, resumed));
    SUCCEEDS(wf_plan_run(resumed));
    EXPECT_INTS(wf_plan_tensor(resumed, "first"), 106);
    EXPECT_INTS(wf_plan_tensor(resumed, "second"), 21, 31);

    wf_plan *longer = accumulating(device, "second", 3), *renamed = accumulating(device, "other", 2);
    REFUSED(wf_checkpoint_load(path, longer) == WF_ERROR_FILE, "is i32[2], not i32[3]");
    EXPECT_INTS(wf_plan_tensor(longer, "first"), 0);
    REFUSED(wf_checkpoint_load(path, renamed) == WF_ERROR_FILE, "has no tensor \"other\"");

    wf_graph *graph = wf_graph_new();
    wf_output(graph, "y", wf_neg(int_input(graph, "second", 2)));
    wf_plan *reader = compiled(graph, device), *stranger = compiled(scaling(2, 3), device);
    SUCCEEDS(wf_checkpoint_load(path, reader));
    EXPECT_INTS(wf_plan_tensor(reader, "second"), 15, 25);
    REFUSED(wf_checkpoint_save(path, reader), "no state");
    REFUSED(wf_checkpoint_load(path, stranger), "none of the plan's inputs");

    wf_plan *plans[] = {plan, resumed, longer, renamed, reader, stranger};
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++) wf_plan_free(plans[i]);
}

static void save_pair(wf_device *device) {
    wf_tensor *tensors[] = {wf_tensor_new(device, WF_U8, 0, NULL), counting(device, 7, 3)};
    SUCCEEDS(wf_safetensors_save(path, 2, (const char *[]){"byte", "ints"}, tensors, 1,
                                 (const char *[]){"key"}, (const char *[]){"value"}));
    REFUSED(wf_safetensors_save(path, 2, (const char *[]){"a", "a"}, tensors, 0, NULL, NULL), "given twice");
    REFUSED(wf_safetensors_save(path, 1, (const char *[]){"\xff"}, tensors, 0, NULL, NULL), "not UTF-8");
    REFUSED(wf_safetensors_save(path, 1, NULL, tensors, 0, NULL, NULL), "names is NULL");
    wf_tensor_free(tensors[0]);
    wf_tensor_free(tensors[1]);
}

NATIVE_TEST(formats, safetensors_answer_queries) {
    save_pair(device);
    wf_safetensors *file = wf_safetensors_open(path);
    cr_assert_eq(wf_safetensors_count(file), 2);
    cr_expect_str_eq(wf_safetensors_name(file, 0), "ints");
    cr_expect_eq(wf_safetensors_index(file, "byte"), 1);
    cr_expect_eq(wf_safetensors_dtype(file, 0), WF_I32);
    cr_expect_eq(wf_safetensors_rank(file, 1), 0);
    cr_expect_eq(wf_safetensors_shape(file, 0)[0], 3);
    cr_expect_str_eq(wf_safetensors_metadata(file, wf_safetensors_metadata_key(file, 0)), "value");
    REFUSED(wf_safetensors_rank(file, 2) < 0, "has no tensor 2");
    REFUSED(!wf_safetensors_metadata_key(file, -1), "no metadata key -1");
    REFUSED(!wf_safetensors_metadata(file, "other"), "no metadata \"other\"");

    wf_tensor *whole = counting(device, 0, 5), *alternate = wf_tensor_slice(whole, 0, 4, 3, -2);
    SUCCEEDS(wf_safetensors_read(file, "ints", alternate));
    EXPECT_INTS(whole, 9, 1, 8, 3, 7);
    REFUSED(wf_safetensors_read(file, "byte", whole), "is u8[], not i32[5]");
    wf_tensor *mapped = wf_safetensors_map(file, "ints");
    wf_safetensors_close(file);
    EXPECT_INTS(mapped, 7, 8, 9);
    wf_tensor_free(mapped);
    wf_tensor_free(alternate);
    wf_tensor_free(whole);
}

static bool loads_as_npy(wf_device *device) {
    wf_tensor *tensor = wf_npy_load(path, device);
    bool loaded = tensor;
    wf_tensor_free(tensor);
    return loaded;
}

static bool loads_as_safetensors(wf_device *device) {
    wf_safetensors *file = wf_safetensors_open(path);
    bool loaded = file;
    for (int32_t i = 0; loaded && i < wf_safetensors_count(file); i++) {
        wf_tensor *tensor = wf_safetensors_load(file, wf_safetensors_name(file, i), device);
        loaded = tensor;
        wf_tensor_free(tensor);
    }
    wf_safetensors_close(file);
    return loaded;
}

/* A file that is cut short never loads. One with a changed byte may, and otherwise the error names it. */
static void damage_everywhere(wf_device *device, bool (*loads)(wf_device *)) {
    char bytes[512];
    size_t size = read_file(bytes, sizeof bytes);
    cr_assert(loads(device), "%s", wf_last_error());
    for (size_t at = 0; at < size; at++) {
        write_file(bytes, at);
        REFUSED(!loads(device), path);
        char original = bytes[at];
        for (const char *wrong = "9\"'-,\xff"; *wrong; wrong++) {
            bytes[at] = *wrong;
            write_file(bytes, size);
            if (!loads(device)) REFUSED(wf_last_status() == WF_ERROR_FILE, path);
        }
        bytes[at] = original;
    }
}

Test(formats, any_damage_is_survived) {
    wf_device *device = wf_device_open("cpu");
    wf_tensor *tensor = counting(device, 0, 3);
    SUCCEEDS(wf_npy_save(path, tensor));
    damage_everywhere(device, loads_as_npy);
    save_pair(device);
    damage_everywhere(device, loads_as_safetensors);
    wf_tensor_free(tensor);
    wf_device_close(device);
}
