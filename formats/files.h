/* What the formats share: errors, mapped files, and files that replace others atomically. */
#ifndef WF_FORMATS_FILES_H
#define WF_FORMATS_FILES_H

#include <limits.h>

#include <weft/tensor.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written as they lie in memory");

/* wf_set_error with printf's formatting. An argument may be wf_last_error() itself, to add context. */
wf_status wf_formats_fail(wf_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
wf_status wf_formats_out_of_memory(void);

/* To jansson and protobuf-c a failed allocation is bad input, so clear errno first, and let it decide. */
wf_status wf_unless_out_of_memory(wf_status status);

/* True, after recording a failure, if the argument is NULL. */
#define WF_ABSENT(argument)                                                                                  \
    (!(argument) && (wf_formats_fail(WF_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #argument), true))

/* Fails for a registered type, which no file can hold. */
wf_status wf_check_savable(const wf_tensor *tensor, const char *path);

/* The size of a packed tensor, or -1 if a length is negative or the size does not fit. */
int64_t wf_packed_bytes(wf_dtype dtype, int32_t rank, const int64_t *shape);

/* A whole file in memory, read-only. An empty file has no bytes. */
typedef struct wf_mapping {
    const char *bytes;
    size_t size;
} wf_mapping;

wf_status wf_mapping_open(wf_mapping *mapping, const char *path);
/* The same, but on success leaves `file` open for the caller to close. */
wf_status wf_mapping_open_with(wf_mapping *mapping, const char *path, int *file);
void wf_mapping_close(wf_mapping *mapping);

/* A copy that maps no pages, which for a file that is cached in small ones takes less than half the time. */
wf_status wf_read_range(int file, size_t offset, char *to, size_t bytes, const char *path);

/* Fails, saying that the file is not in `format` and, if it is a usual mix-up, what it is instead. */
wf_status wf_mapping_reject(const wf_mapping *mapping, const char *path, const char *format);

/* A new file beside `path`, which takes its place once all of it is on the disk. After a write has failed
 * the later ones do nothing, so only wf_draft_finish need be checked. It must follow a successful start. */
typedef struct wf_draft {
    const char *path;
    char target[PATH_MAX], temporary[32]; /* the path with its links followed, and a name in that folder */
    int folder, file;
    wf_status status;
} wf_draft;

wf_status wf_draft_start(wf_draft *draft, const char *path);
void wf_draft_write(wf_draft *draft, const void *bytes, size_t size);
void wf_draft_write_tensor(wf_draft *draft, const wf_tensor *tensor); /* packed and row-major */
wf_status wf_draft_finish(wf_draft *draft);

#endif
