/* Images and labels in the IDX files of MNIST and its likes. */
#ifndef IDX_H
#define IDX_H

#include <weft/weft.h>

typedef struct dataset {
    wf_tensor *images, *labels; /* u8 [count, height, width] and u8 [count] */
    char images_name[32], labels_name[32];
    int64_t count;
} dataset;

/* `part` is "train" or "t10k". The files may be compressed with gzip. */
dataset dataset_load(const char *folder, const char *part, wf_device *device);
void dataset_free(dataset *data);

#endif
