#include "onnx/metadata.h"

#include <string.h>

static const char *const field_keys[] = {
    "onnx.producer_name",     "onnx.producer_version", "onnx.domain",
    "onnx.version",           "onnx.description",      "onnx.graph_name",
    "onnx.graph_description",
};
static const char escape[] = "onnx.metadata.";

const char *metadata_field(const char *key) {
    for (size_t i = 0; i < COUNT(field_keys); i++)
        if (strcmp(key, field_keys[i]) == 0)
            return key + strlen("onnx.");
    return NULL;
}

const char *metadata_authors_key(const char *stored_key) {
    return stored_key + (strncmp(stored_key, escape, strlen(escape)) == 0 ? strlen(escape) : 0);
}

const char *metadata_stored_key(Arena *arena, const char *authors_key) {
    bool is_plain =
        !metadata_field(authors_key) && metadata_authors_key(authors_key) == authors_key;
    return is_plain ? authors_key : arena_printf(arena, "%s%s", escape, authors_key);
}
