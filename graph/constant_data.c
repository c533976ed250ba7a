/* The bytes of constants. The process keeps equal bytes once, so a model that is built for many shapes does
 * not hold its weights in each graph and plan. */
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

#include "graph/build.h"

enum { BUCKETS = 4096, ALIGNMENT = 64 /* CPU kernels read the bytes where they lie */ };

typedef struct shared_data {
    struct shared_data *next;
    wf_digest digest;
    int64_t holders;
    alignas(ALIGNMENT) char bytes[];
} shared_data;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static shared_data *buckets[BUCKETS];

/* Where the digest's data is linked, or would be. */
static shared_data **link_for(wf_digest digest) {
    shared_data **link = &buckets[digest.low % BUCKETS];
    while (*link && memcmp(&(*link)->digest, &digest, sizeof digest) != 0) link = &(*link)->next;
    return link;
}

/* Takes a hold on the digest's data. If there is none, `fresh` becomes it, unless that is NULL. */
static shared_data *share(wf_digest digest, shared_data *fresh) {
    pthread_mutex_lock(&lock);
    shared_data **link = link_for(digest), *shared = *link ? *link : (*link = fresh);
    if (shared) shared->holders++;
    pthread_mutex_unlock(&lock);
    return shared;
}

const void *wf_constant_store(wf_digest digest, const void *data, size_t bytes) {
    shared_data *shared = share(digest, NULL), *fresh;
    if (shared) return shared->bytes;
    if (posix_memalign((void **)&fresh, ALIGNMENT, sizeof *fresh + bytes))
        return wf_fail_out_of_memory(), NULL;
    *fresh = (shared_data){.digest = digest};
    memcpy(fresh->bytes, data, bytes);
    shared = share(digest, fresh);
    if (shared != fresh) free(fresh);
    return shared->bytes;
}

void wf_constant_hold(const void *data, int change) {
    shared_data *shared = (shared_data *)((const char *)data - offsetof(shared_data, bytes));
    pthread_mutex_lock(&lock);
    bool last = !(shared->holders += change);
    if (last) *link_for(shared->digest) = shared->next;
    pthread_mutex_unlock(&lock);
    if (last) free(shared);
}
