#include "formats/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char magic[6] = "\x93NUMPY";

static const char *const type_codes[WF_DTYPE_COUNT] = {
    [WF_BOOL] = "b1", [WF_I8] = "i1",  [WF_I16] = "i2", [WF_I32] = "i4", [WF_I64] = "i8", [WF_U8] = "u1",
    [WF_U16] = "u2",  [WF_U32] = "u4", [WF_U64] = "u8", [WF_F16] = "f2", [WF_F32] = "f4", [WF_F64] = "f8",
};

typedef struct parser {
    const char *at, *end, *path;
} parser;

static wf_status malformed(const parser *p, const char *expected) {
    return wf_formats_fail(WF_ERROR_FILE, "%s is damaged: expected %s in its header", p->path, expected);
}

static void skip_space(parser *p) {
    while (p->at < p->end && (*p->at == ' ' || *p->at == '\t' || *p->at == '\n' || *p->at == '\r')) p->at++;
}

static bool take(parser *p, const char *token) {
    skip_space(p);
    size_t length = strlen(token);
    if ((size_t)(p->end - p->at) < length || memcmp(p->at, token, length) != 0) return false;
    p->at += length;
    return true;
}

enum { WORD = 32 };

/* A short string of printable ASCII in either kind of quotes. */
static bool take_word(parser *p, char word[WORD]) {
    if (!take(p, "'") && !take(p, "\"")) return false;
    char quote = p->at[-1];
    for (int length = 0; length < WORD && p->at < p->end && *p->at >= ' ' && *p->at <= '~'; length++) {
        word[length] = *p->at++;
        if (word[length] == quote) return word[length] = '\0', true;
    }
    return false;
}

static bool take_length(parser *p, int64_t *length) {
    skip_space(p);
    const char *start = p->at;
    for (*length = 0; p->at < p->end && *p->at >= '0' && *p->at <= '9'; p->at++)
        if (__builtin_mul_overflow(*length, 10, length) ||
            __builtin_add_overflow(*length, *p->at - '0', length))
            return false;
    if (p->at == start) return false;
    take(p, "L"); /* Python 2's long integers */
    return true;
}

static const char *describe_kind(char kind) {
    switch (kind) {
    case 'c': return "complex numbers";
    case 'f': return "long doubles";
    case 'm':
    case 'M': return "times";
    case 'O': return "pickled objects";
    case 'S':
    case 'U': return "strings";
    case 'V': return "raw bytes";
    default: return "elements of an unknown kind";
    }
}

static wf_status parse_type(parser *p, wf_npy_header *header) {
    if (take(p, "["))
        return wf_formats_fail(WF_ERROR_FILE, "%s holds structured records, for which weft has no type",
                               p->path);
    char descr[WORD];
    if (!take_word(p, descr)) return malformed(p, "a type");
    header->big_endian = *descr == '>';
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    for (header->dtype = 0; header->dtype < WF_DTYPE_COUNT; header->dtype++)
        if (type_codes[header->dtype] && !strcmp(code, type_codes[header->dtype])) return WF_OK;
    return wf_formats_fail(WF_ERROR_FILE, "%s holds %s ('%s'), for which weft has no type", p->path,
                           describe_kind(*code), descr);
}

static wf_status parse_order(parser *p, wf_npy_header *header) {
    header->fortran_order = take(p, "True");
    return header->fortran_order || take(p, "False") ? WF_OK : malformed(p, "True or False");
}

static wf_status parse_shape(parser *p, wf_npy_header *header) {
    if (!take(p, "(")) return malformed(p, "a shape");
    header->rank = 0;
    for (bool separated = true; !take(p, ")"); separated = take(p, ",")) {
        int64_t length;
        if (!separated || !take_length(p, &length)) return malformed(p, "the length of an axis");
        if (header->rank == WF_MAX_RANK)
            return wf_formats_fail(WF_ERROR_FILE, "%s has more than %d axes", p->path, WF_MAX_RANK);
        header->shape[header->rank++] = length;
    }
    return WF_OK;
}

static wf_status parse_dict(parser *p, wf_npy_header *header) {
    enum { FIELDS = 3 };
    static const struct {
        const char *key;
        wf_status (*parse)(parser *, wf_npy_header *);
    } fields[FIELDS] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};

    bool seen[FIELDS] = {0};
    if (!take(p, "{")) return malformed(p, "a dict");
    for (bool separated = true; !take(p, "}"); separated = take(p, ",")) {
        char key[WORD];
        if (!separated || !take_word(p, key) || !take(p, ":")) return malformed(p, "a key");
        int field = 0;
        while (field < FIELDS && strcmp(key, fields[field].key) != 0) field++;
        if (field == FIELDS) return malformed(p, "only descr, fortran_order and shape");
        if (fields[field].parse(p, header)) return WF_ERROR_FILE;
        seen[field] = true;
    }
    for (int field = 0; field < FIELDS; field++)
        if (!seen[field]) return malformed(p, fields[field].key);
    skip_space(p);
    return p->at == p->end ? WF_OK : malformed(p, "nothing after the dict");
}

static wf_status cut_short(const char *path) {
    return wf_formats_fail(WF_ERROR_FILE, "%s is cut short: it ends inside its header", path);
}

wf_status wf_npy_header_read(wf_npy_header *header, const wf_mapping *file, const char *path) {
    if (file->size < sizeof magic || memcmp(file->bytes, magic, sizeof magic) != 0)
        return wf_mapping_reject(file, path, ".npy");
    if (file->size < 12) return cut_short(path);
    uint8_t major = file->bytes[6], minor = file->bytes[7];
    if (major < 1 || major > 3 || minor)
        return wf_formats_fail(WF_ERROR_FILE, "%s has version %d.%d of the format; weft reads 1.0 to 3.0",
                               path, major, minor);

    uint32_t length = 0;
    size_t start = major == 1 ? 10 : 12;
    memcpy(&length, file->bytes + 8, start - 8);
    if (length > file->size - start) return cut_short(path);
    header->size = start + length;
    return parse_dict(&(parser){file->bytes + start, file->bytes + header->size, path}, header);
}

void wf_npy_header_write(wf_draft *draft, wf_dtype dtype, int32_t rank, const int64_t *shape) {
    enum { START = 10, ALIGNMENT = 64, GROWTH_DIGITS = 21 };
    char header[512], *end = header + START;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   wf_dtype_size(dtype) == 1 ? '|' : '<', type_codes[dtype]);
    for (int32_t axis = 0; axis < rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    end += sprintf(end, "%s), }", rank == 1 ? "," : "");

    /* NumPy leaves room for the first length to grow, so that rows can be appended in place. */
    int room = rank ? GROWTH_DIGITS - snprintf(NULL, 0, "%" PRId64, shape[0]) : 0;
    end += sprintf(end, "%*s\n", room + ALIGNMENT - (int)(end - header + room + 1) % ALIGNMENT, "");

    uint16_t version_and_length[] = {1, (uint16_t)(end - header - START)};
    memcpy(header, magic, sizeof magic);
    memcpy(header + sizeof magic, version_and_length, sizeof version_and_length);
    wf_draft_write(draft, header, (size_t)(end - header));
}
