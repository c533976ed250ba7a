/* The files in a model's folder. */
#ifndef FOLDER_H
#define FOLDER_H

#include <limits.h>

#include <jansson.h>

#include "../example.h"

typedef struct path {
    char text[PATH_MAX];
} path;

static inline path path_in(const char *folder, const char *name) {
    path joined;
    snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name);
    return joined;
}

static inline json_t *load_json(const char *folder, const char *name) {
    json_error_t error;
    json_t *root = json_load_file(path_in(folder, name).text, 0, &error);
    if (!root) stop("%s: %s", name, error.text);
    return root;
}

#endif
