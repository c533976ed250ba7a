/* Errors, and reading a file by mapping it. */
#include "formats/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

wf_status wf_formats_fail(wf_status status, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return wf_set_error(status, message);
}

wf_status wf_formats_out_of_memory(void) { return wf_set_error(WF_ERROR_MEMORY, "out of host memory"); }

wf_status wf_unless_out_of_memory(wf_status status) {
    return status && status != WF_ERROR_MEMORY && errno == ENOMEM ? wf_formats_out_of_memory() : status;
}

wf_status wf_check_savable(const wf_tensor *tensor, const char *path) {
    if (wf_tensor_dtype(tensor) < WF_DTYPE_COUNT) return WF_OK;
    return wf_formats_fail(WF_ERROR_ARGUMENT, "cannot write %s: the format has no type %s", path,
                           wf_dtype_name(wf_tensor_dtype(tensor)));
}

int64_t wf_packed_bytes(wf_dtype dtype, int32_t rank, const int64_t *shape) {
    int64_t bytes = wf_dtype_size(dtype);
    bool empty = false;
    for (int32_t axis = 0; axis < rank; axis++) {
        empty |= !shape[axis];
        if (shape[axis] < 0 || (shape[axis] && __builtin_mul_overflow(bytes, shape[axis], &bytes))) return -1;
    }
    return empty ? 0 : bytes;
}

static wf_status cannot_read(const char *path) {
    return wf_formats_fail(WF_ERROR_FILE, "cannot read %s: %m", path);
}

static wf_status map_file(wf_mapping *mapping, int file, const char *path) {
    struct stat about;
    if (fstat(file, &about)) return cannot_read(path);
    if (!S_ISREG(about.st_mode))
        return wf_formats_fail(WF_ERROR_FILE, "cannot read %s: it is %s", path,
                               S_ISDIR(about.st_mode) ? "a folder" : "not a regular file");
    if (!about.st_size) return WF_OK;
    void *bytes = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED) return cannot_read(path);
    *mapping = (wf_mapping){bytes, (size_t)about.st_size};
    return WF_OK;
}

wf_status wf_mapping_open_with(wf_mapping *mapping, const char *path, int *file) {
    *mapping = (wf_mapping){0};
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a pipe would wait for its writer */
    if (*file < 0) return cannot_read(path);
    wf_status status = map_file(mapping, *file, path);
    if (status) close(*file);
    return status;
}

wf_status wf_mapping_open(wf_mapping *mapping, const char *path) {
    int file;
    wf_status status = wf_mapping_open_with(mapping, path, &file);
    if (!status) close(file);
    return status;
}

wf_status wf_read_range(int file, size_t offset, char *to, size_t bytes, const char *path) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(file, to + done, bytes - done, (off_t)(offset + done)));
        if (got < 0) return cannot_read(path);
        if (!got) return wf_formats_fail(WF_ERROR_FILE, "%s was cut short while it was read", path);
        done += (size_t)got;
    }
    return WF_OK;
}

void wf_mapping_close(wf_mapping *mapping) {
    if (mapping->size) munmap((void *)mapping->bytes, mapping->size);
    *mapping = (wf_mapping){0};
}

static const char *likely_contents(const wf_mapping *mapping) {
    static const struct {
        const char *start, *meaning;
    } known[] = {
        {"PK\3\4", ": it is a zip archive, as .npz files and PyTorch's own are"},
        {"\x93NUMPY", ": it is a .npy file"},
        {"\x1f\x8b\x08", ": it is compressed with gzip"},
        {"version https://git-lfs", ": it is a Git LFS pointer, whose file was not fetched"},
    };
    if (!mapping->size) return ": it is empty";
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        size_t length = strlen(known[i].start);
        if (mapping->size >= length && !memcmp(mapping->bytes, known[i].start, length))
            return known[i].meaning;
    }
    return "";
}

wf_status wf_mapping_reject(const wf_mapping *mapping, const char *path, const char *format) {
    return wf_formats_fail(WF_ERROR_FILE, "%s is not a %s file%s", path, format, likely_contents(mapping));
}
