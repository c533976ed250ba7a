/* OpenBLAS's own threads would split a product by their number, and so change its rounding. Here the result
 * is cut into tiles by its shape alone, and each tile is one single-threaded call. */
#include "runtime/blas.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/integer.h"

/* As in cblas.h, which the build does not need. */
enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };
#define GEMM(name, real)                                                                                     \
    void (*name)(int order, int a_form, int b_form, int m, int n, int k, real alpha, const real *a,          \
                 int a_pitch, const real *b, int b_pitch, real beta, real *c, int c_pitch)

static struct {
    GEMM(sgemm, float);
    GEMM(dgemm, double);
    int (*get_threads)(void);
    void (*set_threads)(int);
} blas;

static void load(void) {
    void *library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    if (!library) return;
    blas.sgemm = dlsym(library, "cblas_sgemm");
    blas.dgemm = dlsym(library, "cblas_dgemm");
    blas.get_threads = dlsym(library, "openblas_get_num_threads");
    blas.set_threads = dlsym(library, "openblas_set_num_threads");
}

bool wf_blas_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return blas.sgemm && blas.dgemm && blas.get_threads && blas.set_threads;
}

/* The thread count is global and the host may use OpenBLAS too, so it is 1 only while products run. */
static void count_products(int change) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int running, hosts_threads;
    pthread_mutex_lock(&lock);
    if (!running && (hosts_threads = blas.get_threads()) > 1) blas.set_threads(1);
    running += change;
    if (!running && hosts_threads > 1) blas.set_threads(hosts_threads);
    pthread_mutex_unlock(&lock);
}

typedef struct tiling {
    int64_t rows, columns; /* of a tile */
    int64_t down, across;  /* tiles in a matrix */
} tiling;

/* Each call repacks its operands, so tiles are halved only while they are few or stay large. */
static tiling choose_tiles(const wf_library_matmul *matmul) {
    tiling tiles = {matmul->m, matmul->n, 1, 1};
    for (;;) {
        int64_t count = matmul->batch * tiles.down * tiles.across;
        int64_t *longer = tiles.rows >= tiles.columns ? &tiles.rows : &tiles.columns;
        if (count >= 64 || *longer < (count < 4 ? 128 : count < 16 ? 512 : 1024)) return tiles;
        *longer = wf_round_up(wf_div_up(*longer, 2), 16);
        tiles.down = wf_div_up(matmul->m, tiles.rows);
        tiles.across = wf_div_up(matmul->n, tiles.columns);
    }
}

static int64_t locate(const wf_library_matrix *matrix, int64_t batch, int64_t row, int64_t column) {
    return matrix->offset + batch * matrix->batch_stride + row * matrix->row_stride +
           column * matrix->column_stride;
}

static void multiply_tile(const wf_library_matmul *matmul, void *const *pointers, tiling tiles,
                          int64_t tile) {
    int64_t batch = tile / (tiles.down * tiles.across);
    int64_t row = tile / tiles.across % tiles.down * tiles.rows, column = tile % tiles.across * tiles.columns;
    int m = (int)wf_least(tiles.rows, matmul->m - row), n = (int)wf_least(tiles.columns, matmul->n - column);
    int k = (int)matmul->k;
    int a_form = wf_library_row_major(&matmul->a, matmul->k) ? AS_IS : TRANSPOSED;
    int b_form = wf_library_row_major(&matmul->b, matmul->n) ? AS_IS : TRANSPOSED;
    int a_pitch = (int)wf_library_pitch(&matmul->a, matmul->k);
    int b_pitch = (int)wf_library_pitch(&matmul->b, matmul->n), c_pitch = (int)matmul->result.row_stride;
    int64_t a = locate(&matmul->a, batch, row, 0), b = locate(&matmul->b, batch, 0, column);
    int64_t c = locate(&matmul->result, batch, row, column);
    if (matmul->dtype == WF_F32)
        blas.sgemm(ROW_MAJOR, a_form, b_form, m, n, k, 1, (const float *)pointers[0] + a, a_pitch,
                   (const float *)pointers[1] + b, b_pitch, 0, (float *)pointers[2] + c, c_pitch);
    else
        blas.dgemm(ROW_MAJOR, a_form, b_form, m, n, k, 1, (const double *)pointers[0] + a, a_pitch,
                   (const double *)pointers[1] + b, b_pitch, 0, (double *)pointers[2] + c, c_pitch);
}

void wf_blas_matmul(const wf_library_matmul *matmul, void *const *pointers, int threads) {
    tiling tiles = choose_tiles(matmul);
    int64_t count = matmul->batch * tiles.down * tiles.across;
    count_products(1);
    /* OpenBLAS has work buffers for only so many callers at once. */
#pragma omp parallel for schedule(dynamic) num_threads(threads < 64 ? threads : 64) if (count > 1)
    for (int64_t tile = 0; tile < count; tile++) multiply_tile(matmul, pointers, tiles, tile);
    count_products(-1);
}
