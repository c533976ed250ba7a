/* Registered storage types, against their definitions in plain C. */
#include <pthread.h>
#include <stdio.h>

#include "examples/number_formats.h"
#include "tests/runtime_helpers.h"
#include "tests/support/trial.h"

static float fp8_value(int code) {
    int exponent = code >> 3 & 15, fraction = code & 7;
    float size = (code & 0x7f) == 0x7f ? NAN
                 : exponent            ? ldexpf(8 + fraction, exponent - 10)
                                       : ldexpf(fraction, -9);
    return code & 0x80 ? -size : size;
}

/* By search. A tie goes to the even code. */
static int fp8_code(float value) {
    if (isnan(value)) return 0x7f;
    double size = fminf(fabsf(value), 448);
    int best = 0;
    for (int code = 1; code < 0x7f; code++) {
        double gain = fabs(fp8_value(best) - size) - fabs(fp8_value(code) - size);
        if (gain > 0 || (gain == 0 && code % 2 == 0)) best = code;
    }
    return best | (signbit(value) ? 0x80 : 0);
}

#define WRITE(plan, name, array) SUCCEEDS(wf_tensor_write(wf_plan_tensor(plan, name), array, sizeof(array)))
#define READ(plan, name, array) SUCCEEDS(wf_tensor_read(wf_plan_tensor(plan, name), array, sizeof(array)))

DEVICE_TEST(stored_types, fp8_has_every_value_and_rounds_to_nearest) {
    enum { CODES = 256, PROBES = 4 * CODES };
    uint8_t codes[CODES], encoded[PROBES];
    float decoded[CODES], probes[PROBES];
    for (int code = 0; code < CODES; code++) {
        codes[code] = code;
        float middle = (code & 0x7f) < 0x7e ? (fp8_value(code) + fp8_value(code + 1)) / 2
                       : code & 1           ? -INFINITY
                                            : 1e9f;
        memcpy(&probes[4 * code],
               LIST(float, fp8_value(code), middle, nextafterf(middle, 0), nextafterf(middle, 2 * middle)));
    }
    wf_graph *graph = wf_graph_new();
    wf_output(graph, "decoded", wf_input(graph, "codes", fp8_type(), DIMS(CODES)));
    wf_output_as(graph, "encoded", wf_input(graph, "probes", WF_F32, DIMS(PROBES)), fp8_type());
    wf_plan *plan = compiled(graph, device);
    WRITE(plan, "codes", codes);
    WRITE(plan, "probes", probes);
    SUCCEEDS(wf_plan_run(plan));
    READ(plan, "decoded", decoded);
    READ(plan, "encoded", encoded);
    for (int code = 0; code < CODES; code++)
        cr_assert(isnan(fp8_value(code)) ? isnan(decoded[code]) : decoded[code] == fp8_value(code), "code %d",
                  code);
    for (int i = 0; i < PROBES; i++)
        cr_assert_eq(encoded[i], fp8_code(probes[i]), "%a gave %d", probes[i], encoded[i]);
    cr_assert_eq(wf_tensor_dtype(wf_plan_tensor(plan, "encoded")), fp8_type());
    wf_plan_free(plan);
}

DEVICE_TEST(stored_types, state_is_encoded_in_place_and_has_a_gradient) {
    wf_graph *graph = wf_graph_new();
    wf_node *w = wf_input(graph, "w", q8_8_type(), DIMS(3)), *gradient;
    wf_node *target = wf_constant(graph, q8_8_type(), DIMS(3), LIST(int16_t, 256, -3, 32767));
    wf_grad(wf_sum(wf_square(wf_sub(wf_cast(w, q8_8_type()), target)), 0, NULL, false), 1, &w, &gradient);
    wf_assign(w, wf_sub(w, wf_mul(gradient, wf_scalar(graph, 0.75))));
    wf_plan *plan = compiled(graph, device);
    cr_assert_leq(wf_plan_kernel_count(plan), 1);
    cr_assert_eq(wf_plan_arena_bytes(plan), 0);
    wf_plan_tensor(plan, "w");
    SUCCEEDS(wf_plan_run(plan));
    expect_bytes(wf_plan_tensor(plan, "w"), LIST(int16_t, 384, -4, 32767));

    wf_tensor *words = wf_tensor_new(device, WF_U16, DIMS(3));
    REFUSED(wf_plan_bind(plan, "w", words), "needs q8_8[3], and the tensor is u16[3]");
    give(plan, "w", wf_tensor_view(words, 0, q8_8_type(), DIMS(3), NULL));
    wf_tensor_free(words);
    wf_plan_free(plan);
}

DEVICE_TEST(stored_types, elements_of_three_bytes_have_strides) {
    wf_graph *graph = wf_graph_new();
    wf_node *samples = wf_input_strided(graph, "in", pcm24_type(), DIMS(3), (int64_t[]){-2});
    wf_output_as(graph, "louder", wf_mul(samples, wf_scalar(graph, 2)), pcm24_type());
    wf_plan *plan = compiled(graph, device);
    wf_tensor *all = wf_tensor_new(device, pcm24_type(), DIMS(6)), *some = wf_tensor_slice(all, 0, 5, 3, -2);
    SUCCEEDS(wf_tensor_write(some, LIST(uint8_t, 0x81, 0x02, 0x03, 0xff, 0xff, 0xff, 0, 0, 0x70)));
    give(plan, "in", some);
    SUCCEEDS(wf_plan_run(plan));
    expect_bytes(wf_plan_tensor(plan, "louder"),
                 LIST(uint8_t, 0x02, 0x05, 0x06, 0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f));
    expect_bytes(all,
                 LIST(uint8_t, 0, 0, 0, 0, 0, 0x70, 0, 0, 0, 0xff, 0xff, 0xff, 0, 0, 0, 0x81, 0x02, 0x03));
    wf_tensor_free(all);
    wf_plan_free(plan);
}

static wf_plan *layer(wf_device *device, wf_dtype dtype, int64_t rows, int64_t k, int64_t n) {
    wf_graph *graph = wf_graph_new();
    wf_output(
        graph, "y",
        wf_matmul(wf_input(graph, "x", WF_F32, DIMS(rows, k)), wf_input(graph, "w", dtype, DIMS(k, n))));
    return compiled(graph, device);
}

KERNEL_TEST(stored_types, decoding_fuses_into_a_product) {
    enum { ROWS = 16, K = 128, N = 96 };
    static uint8_t w[K][N];
    static float x[ROWS][K], y[ROWS][N];
    for (int k = 0; k < K; k++) {
        for (int n = 0; n < N; n++) w[k][n] = 0x30 + (k * 7 + n * 3) % 29 + (k + n) % 2 * 0x80;
        for (int row = 0; row < ROWS; row++) x[row][k] = (float)((k + row) % 5);
    }
    for (int rows = 1; rows <= ROWS; rows *= ROWS) {
        wf_plan *plan = layer(device, fp8_type(), rows, K, N), *plain = layer(device, WF_F32, rows, K, N);
        cr_assert_eq(wf_plan_kernel_count(plan), wf_plan_kernel_count(plain));
        cr_assert_eq(wf_plan_traffic_bytes(plan), wf_plan_traffic_bytes(plain) - 3 * K * N);
        WRITE(plan, "w", w);
        SUCCEEDS(wf_tensor_write(wf_plan_tensor(plan, "x"), x, rows * sizeof *x));
        SUCCEEDS(wf_plan_run(plan));
        SUCCEEDS(wf_tensor_read(wf_plan_tensor(plan, "y"), y, rows * sizeof *y));
        for (int i = 0; i < rows * N; i++) {
            float sum = 0;
            for (int k = 0; k < K; k++) sum += x[i / N][k] * fp8_value(w[k][i % N]);
            cr_assert_eq(y[i / N][i % N], sum);
        }
        wf_plan_free(plan);
        wf_plan_free(plain);
    }
}

static wf_node *unchanged(void *context, wf_node *x) { return (void)context, x; }
static wf_node *nothing(void *context, wf_node *x) { return (void)context, (void)x, NULL; }

Test(stored_types, refuses_what_is_ill_defined) {
    REFUSED(wf_dtype_register("f32", 4, 4, WF_F32, unchanged, unchanged, NULL) < 0, "another type is called");
    REFUSED(wf_dtype_register("a b", 4, 4, WF_F32, unchanged, unchanged, NULL) < 0, "identifier");
    REFUSED(wf_dtype_register("a", 3, 3, WF_F32, unchanged, unchanged, NULL) < 0, "alignment must be");
    REFUSED(wf_dtype_register("a", 3, 2, WF_F32, unchanged, unchanged, NULL) < 0, "size must be");
    REFUSED(wf_dtype_register("a", 1, 1, fp8_type(), unchanged, unchanged, NULL) < 0, "built-in");
    REFUSED(wf_dtype_register("a", 1, 1, WF_F32, unchanged, NULL, NULL) < 0, "both codecs");
    REFUSED(wf_dtype_find("a") < 0, "no type is called");

    wf_dtype faulty = wf_dtype_register("faulty", 2, 1, WF_F32, unchanged, nothing, NULL);
    wf_graph *graph = wf_graph_new();
    REFUSED(!wf_input(graph, "x", faulty, DIMS(3)),
            "the decoding of faulty gave u8[3, 2], and must give f32[3]");
    wf_graph_clear_error(graph);
    REFUSED(!wf_full(graph, faulty, DIMS(3), 1), "faulty is only for storage");
    wf_graph_clear_error(graph);
    REFUSED(wf_output_as(graph, "y", wf_scalar(graph, 1), faulty), "the encoding of faulty failed");
    wf_device *device = wf_device_open("reference");
    REFUSED(!wf_compile(graph, device, NULL), "the encoding of faulty failed");
    wf_device_close(device);
    wf_graph_free(graph);
}

enum { THREADS = 4, NAMES = 200 };

static void *register_all(void *results) {
    for (int i = 0; i < NAMES; i++) {
        char name[16];
        snprintf(name, sizeof name, "type%d", i);
        wf_dtype dtype = wf_dtype_register(name, i + 1, 1, WF_F32, unchanged, unchanged, NULL);
        ((wf_dtype *)results)[i] = wf_dtype_size(dtype) == i + 1 && wf_dtype_find(name) == dtype ? dtype : -1;
    }
    return NULL;
}

Test(stored_types, threads_agree_on_the_registry) {
    pthread_t threads[THREADS];
    wf_dtype results[THREADS][NAMES];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, register_all, results[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS * NAMES; i++)
        cr_assert(results[0][i % NAMES] >= WF_DTYPE_COUNT &&
                  results[i / NAMES][i % NAMES] == results[0][i % NAMES]);
}
