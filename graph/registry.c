/* The registered types. An entry never changes once it is counted, so reading takes no lock. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "graph/stored.h"

/* The gap leaves room for more built-in types. */
enum { FIRST = 256, MOST_TYPES = 256, LARGEST = 256 };

static wf_stored_type types[MOST_TYPES];
static atomic_int type_count;

const wf_stored_type *wf_stored_type_of(wf_dtype dtype) {
    return dtype >= FIRST && dtype - FIRST < type_count ? &types[dtype - FIRST] : NULL;
}

static wf_dtype find(const char *name) {
    for (wf_dtype dtype = 0; dtype < WF_DTYPE_COUNT; dtype++)
        if (!strcmp(wf_dtype_name(dtype), name)) return dtype;
    for (int32_t i = 0; i < type_count; i++)
        if (!strcmp(types[i].name, name)) return FIRST + i;
    return -1;
}

wf_dtype wf_dtype_find(const char *name) {
    wf_dtype dtype = name ? find(name) : -1;
    if (dtype < 0) wf_fail(WF_ERROR_ARGUMENT, "no type is called \"%s\"", name ? name : "");
    return dtype;
}

static bool is_alike(const wf_stored_type *a, const wf_stored_type *b) {
    return a->size == b->size && a->alignment == b->alignment && a->compute == b->compute &&
           a->decode == b->decode && a->encode == b->encode && a->context == b->context;
}

static wf_dtype add(const wf_stored_type *type) {
    wf_dtype known = find(type->name);
    if (wf_stored_type_of(known) && is_alike(wf_stored_type_of(known), type)) return known;
    if (known >= 0) return wf_fail(WF_ERROR_ARGUMENT, "another type is called \"%s\"", type->name), -1;
    if (type_count == MOST_TYPES)
        return wf_fail(WF_ERROR_ARGUMENT, "there are %d registered types already", MOST_TYPES), -1;
    types[type_count] = *type;
    return FIRST + type_count++;
}

static const char *objection(const char *name, const wf_stored_type *type) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (!length || name[length] || length >= sizeof type->name)
        return "its name must be an identifier of up to 31 characters";
    if (type->alignment != 1 && type->alignment != 2 && type->alignment != 4 && type->alignment != 8)
        return "its alignment must be 1, 2, 4 or 8";
    if (type->size < 1 || type->size > LARGEST || type->size % type->alignment)
        return "its size must be a multiple of its alignment, up to 256";
    if (type->compute < 0 || type->compute >= WF_DTYPE_COUNT)
        return "its compute type must be a built-in one";
    return type->decode && type->encode ? NULL : "it needs both codecs";
}

wf_dtype wf_dtype_register(const char *name, int32_t size, int32_t alignment, wf_dtype compute,
                           wf_codec *decode, wf_codec *encode, void *context) {
    wf_stored_type type = {.size = size,
                           .alignment = alignment,
                           .compute = compute,
                           .decode = decode,
                           .encode = encode,
                           .context = context};
    if (!name) name = "";
    const char *reason = objection(name, &type);
    if (reason) return wf_fail(WF_ERROR_ARGUMENT, "cannot register the type \"%s\": %s", name, reason), -1;
    memcpy(type.name, name, strlen(name) + 1);
    type.word = WF_U8 + __builtin_ctz((unsigned)alignment);
    type.words = size / alignment;

    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    wf_dtype dtype = add(&type);
    pthread_mutex_unlock(&lock);
    return dtype;
}
