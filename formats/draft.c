/* Atomic saves. The bytes go to a new file in the same folder, which is flushed and then renamed. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/files.h"

/* Keeps the first failure, whose cause is in errno. */
static wf_status fail(wf_draft *draft) {
    if (!draft->status) draft->status = wf_formats_fail(WF_ERROR_FILE, "cannot write %s: %m", draft->path);
    return draft->status;
}

static int open_folder_of(const char *path) {
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Not mkstemp, whose file is private whatever the umask. */
static int create_temporary(wf_draft *draft, mode_t mode) {
    uint64_t suffix;
    if (getentropy(&suffix, sizeof suffix)) return -1;
    snprintf(draft->temporary, sizeof draft->temporary, ".weft-%016" PRIx64 ".tmp", suffix);
    return openat(draft->folder, draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

wf_status wf_draft_start(wf_draft *draft, const char *path) {
    *draft = (wf_draft){.path = path};
    struct stat old;
    bool replacing = !stat(path, &old);
    if (!replacing && errno != ENOENT) return fail(draft);
    if (replacing && !S_ISREG(old.st_mode))
        return wf_formats_fail(WF_ERROR_FILE, "cannot write %s: it is not a regular file", path);

    /* As if it were written in place, the old file keeps its symbolic links and its permissions. */
    snprintf(draft->target, sizeof draft->target, "%s", path);
    if (replacing && (eaccess(path, W_OK) || !realpath(path, draft->target))) return fail(draft);
    draft->folder = open_folder_of(draft->target);
    if (draft->folder < 0) return fail(draft);
    draft->file = create_temporary(draft, replacing ? 0600 : 0666);
    if (draft->file < 0) return fail(draft), close(draft->folder), draft->status;
    if (replacing) fchmod(draft->file, old.st_mode & 0777); /* fails only where files have no modes */
    return WF_OK;
}

void wf_draft_write(wf_draft *draft, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && !draft->status;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(draft->file, (const char *)bytes + done, size - done));
        if (count < 0)
            fail(draft);
        else
            done += (size_t)count;
    }
}

static bool is_packed_on_host(const wf_tensor *tensor) {
    if (wf_device_get_kind(wf_tensor_device(tensor)) == WF_DEVICE_CUDA) return false;
    const int64_t *shape = wf_tensor_shape(tensor), *strides = wf_tensor_strides(tensor);
    int64_t packed = 1;
    for (int32_t axis = wf_tensor_rank(tensor); axis--; packed *= shape[axis])
        if (shape[axis] > 1 && strides[axis] != packed) return false;
    return true;
}

void wf_draft_write_tensor(wf_draft *draft, const wf_tensor *tensor) {
    size_t bytes = (size_t)wf_tensor_bytes(tensor);
    if (draft->status || !bytes) return;
    if (is_packed_on_host(tensor)) {
        draft->status = wf_queue_wait(wf_tensor_queue(tensor));
        wf_draft_write(draft, wf_tensor_data(tensor), bytes);
        return;
    }
    void *copy = malloc(bytes);
    draft->status = copy ? wf_tensor_read(tensor, copy, bytes) : wf_formats_out_of_memory();
    wf_draft_write(draft, copy, bytes);
    free(copy);
}

wf_status wf_draft_finish(wf_draft *draft) {
    if (!draft->status && fsync(draft->file)) fail(draft);
    if (close(draft->file)) fail(draft);
    if (!draft->status && renameat(draft->folder, draft->temporary, AT_FDCWD, draft->target)) fail(draft);
    if (draft->status)
        unlinkat(draft->folder, draft->temporary, 0);
    else
        fsync(draft->folder); /* if the new name is lost after all, the old file is there */
    close(draft->folder);
    return draft->status;
}
