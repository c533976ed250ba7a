/* The header of a .npy file: a magic string, a version, a length, and a Python dict as text. */
#ifndef WF_FORMATS_NPY_HEADER_H
#define WF_FORMATS_NPY_HEADER_H

#include "formats/files.h"

typedef struct wf_npy_header {
    wf_dtype dtype;
    bool big_endian, fortran_order;
    int32_t rank;
    int64_t shape[WF_MAX_RANK];
    size_t size; /* the data follows */
} wf_npy_header;

wf_status wf_npy_header_read(wf_npy_header *header, const wf_mapping *file, const char *path);

/* For little-endian, row-major data, byte for byte as NumPy writes it. */
void wf_npy_header_write(wf_draft *draft, wf_dtype dtype, int32_t rank, const int64_t *shape);

#endif
