/* An IDX file has two zero bytes, a type, a rank, big-endian 32-bit lengths, and the elements. */
#include "idx.h"

#include <limits.h>

#include <zlib.h>

#include "../example.h"

enum { UNSIGNED_BYTE = 8 };

static void read_exactly(gzFile file, const char *path, void *bytes, size_t size) {
    if (gzfread(bytes, 1, size, file) != size) stop("%s is damaged or cut short", path);
}

static wf_tensor *load(const char *folder, const char *part, const char *kind, int32_t rank,
                       wf_device *device) {
    char path[PATH_MAX];
    gzFile file = NULL;
    for (int compressed = 0; compressed < 2 && !file; compressed++) {
        snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte%s", folder, part, kind, rank,
                 compressed ? ".gz" : "");
        file = gzopen(path, "rb");
    }
    if (!file) stop("cannot read %s: %m", path);

    uint8_t word[4];
    read_exactly(file, path, word, sizeof word);
    if (word[0] || word[1] || word[2] != UNSIGNED_BYTE || word[3] != rank)
        stop("%s is not an IDX file of bytes with %d axes", path, rank);
    int64_t shape[WF_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++) {
        read_exactly(file, path, word, sizeof word);
        shape[axis] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
        if (!shape[axis]) stop("%s has no %s", path, kind);
    }

    wf_tensor *tensor = checked(wf_tensor_empty(wf_device_queue(device), WF_U8, rank, shape, NULL, 0));
    size_t size = (size_t)wf_tensor_bytes(tensor);
    void *elements = allocate(size + 1); /* asking for more has zlib reach the checksum */
    if (gzfread(elements, 1, size + 1, file) != size || gzclose(file) != Z_OK)
        stop("%s is damaged or cut short", path);
    check(wf_tensor_write(tensor, elements, size));
    free(elements);
    return tensor;
}

dataset dataset_load(const char *folder, const char *part, wf_device *device) {
    dataset data = {.images = load(folder, part, "images", 3, device)};
    data.labels = load(folder, part, "labels", 1, device);
    snprintf(data.images_name, sizeof data.images_name, "%s-images", part);
    snprintf(data.labels_name, sizeof data.labels_name, "%s-labels", part);
    data.count = wf_tensor_shape(data.images)[0];
    if (wf_tensor_shape(data.labels)[0] != data.count) stop("%s/%s-* need one label an image", folder, part);
    return data;
}

void dataset_free(dataset *data) {
    wf_tensor_free(data->images);
    wf_tensor_free(data->labels);
}
