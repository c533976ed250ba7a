/* The elements of .npy files, in either order of axes and of bytes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weft/formats.h>

#include "formats/npy_header.h"

#define SWAP_BYTES(bits, data, bytes)                                                                        \
    for (uint##bits##_t *word = data, *end = word + (bytes) / sizeof *word; word < end; word++)              \
    *word = __builtin_bswap##bits(*word)

static void swap_bytes(void *data, size_t bytes, int32_t element) {
    if (element == 2) SWAP_BYTES(16, data, bytes);
    if (element == 4) SWAP_BYTES(32, data, bytes);
    if (element == 8) SWAP_BYTES(64, data, bytes);
}

/* By way of a tensor on the host that has the file's strides, and if possible the file's own memory. */
static wf_status convert(wf_tensor *tensor, const wf_npy_header *header, const char *data, size_t bytes) {
    int64_t strides[WF_MAX_RANK] = {1};
    for (int32_t axis = 1; axis < header->rank; axis++)
        strides[axis] = strides[axis - 1] * header->shape[axis - 1];
    wf_device *host = wf_device_open("cpu");
    if (!host) return wf_last_status();
    const int64_t *order = header->fortran_order ? strides : NULL;
    bool usable = !header->big_endian && (uintptr_t)data % (uintptr_t)wf_dtype_size(header->dtype) == 0;
    wf_queue *queue = wf_device_queue(host);
    wf_tensor *staging = usable
                             ? wf_tensor_wrap(queue, (void *)data, header->dtype, header->rank, header->shape,
                                              order, WF_TENSOR_READ_ONLY, NULL, NULL)
                             : wf_tensor_empty(queue, header->dtype, header->rank, header->shape, order, 0);
    wf_device_close(host);
    if (!staging) return wf_last_status();

    if (!usable) memcpy(wf_tensor_data(staging), data, bytes);
    if (header->big_endian) swap_bytes(wf_tensor_data(staging), bytes, wf_dtype_size(header->dtype));
    wf_status status = wf_tensor_copy(tensor, staging);
    wf_tensor_free(staging);
    return status;
}

/* Bytes after the data are allowed: NumPy can save several arrays to one file, and loads the first. */
static wf_status check_size(int64_t bytes, size_t present, const char *path) {
    if (bytes < 0) return wf_formats_fail(WF_ERROR_FILE, "%s is damaged: its shape is too large", path);
    if ((size_t)bytes <= present) return WF_OK;
    return wf_formats_fail(WF_ERROR_FILE, "%s is cut short: it has %zu of %" PRId64 " bytes of data", path,
                           present, bytes);
}

static wf_tensor *load(const wf_mapping *file, int descriptor, const char *path, wf_device *device) {
    wf_npy_header header = {0};
    if (wf_npy_header_read(&header, file, path)) return NULL;
    int64_t bytes = wf_packed_bytes(header.dtype, header.rank, header.shape);
    if (check_size(bytes, file->size - header.size, path)) return NULL;

    wf_tensor *tensor =
        wf_tensor_empty(wf_device_queue(device), header.dtype, header.rank, header.shape, NULL, 0);
    if (!tensor || !bytes) return tensor;
    const char *data = file->bytes + header.size;
    wf_status status;
    if (header.big_endian || header.fortran_order)
        status = convert(tensor, &header, data, (size_t)bytes);
    else if (wf_device_get_kind(device) == WF_DEVICE_CUDA)
        status = wf_tensor_write(tensor, data, (size_t)bytes);
    else
        status = wf_read_range(descriptor, header.size, wf_tensor_data(tensor), (size_t)bytes, path);
    return status ? (wf_tensor_free(tensor), NULL) : tensor;
}

wf_tensor *wf_npy_load(const char *path, wf_device *device) {
    wf_mapping file;
    int descriptor;
    if (WF_ABSENT(path) || WF_ABSENT(device) || wf_mapping_open_with(&file, path, &descriptor)) return NULL;
    wf_tensor *tensor = load(&file, descriptor, path, device);
    close(descriptor);
    wf_mapping_close(&file);
    return tensor;
}

/* A bf16 is the high half of an f32. */
static void write_widened(wf_draft *draft, const wf_tensor *tensor) {
    size_t count = (size_t)wf_tensor_bytes(tensor) / sizeof(uint16_t);
    if (draft->status || !count) return;
    uint16_t *halves = reallocarray(NULL, count, sizeof(uint32_t));
    draft->status =
        halves ? wf_tensor_read(tensor, halves, count * sizeof *halves) : wf_formats_out_of_memory();
    for (size_t i = count; halves && !draft->status && i--;) {
        halves[2 * i + 1] = halves[i];
        halves[2 * i] = 0;
    }
    wf_draft_write(draft, halves, count * sizeof(uint32_t));
    free(halves);
}

wf_status wf_npy_save(const char *path, const wf_tensor *tensor) {
    if (WF_ABSENT(path) || WF_ABSENT(tensor) || wf_check_savable(tensor, path)) return WF_ERROR_ARGUMENT;
    wf_draft draft;
    if (wf_draft_start(&draft, path)) return WF_ERROR_FILE;
    wf_dtype dtype = wf_tensor_dtype(tensor);
    wf_npy_header_write(&draft, dtype == WF_BF16 ? WF_F32 : dtype, wf_tensor_rank(tensor),
                        wf_tensor_shape(tensor));
    if (dtype == WF_BF16)
        write_widened(&draft, tensor);
    else
        wf_draft_write_tensor(&draft, tensor);
    return wf_draft_finish(&draft);
}
