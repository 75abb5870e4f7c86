/* Lists of keys and values, which also hold options' entries and a model's metadata. */
#include "stand_in/objects.h"

#include <string.h>

Status replace_text(char **place, const char *text) {
    char *copy = memory_alloc(strlen(text) + 1);
    if (!copy)
        return out_of_memory();
    strcpy(copy, text);
    memory_free(*place);
    *place = copy;
    return OK;
}

/* The count if there is none. */
static size_t find(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = 0;
    while (i < pairs->count && strcmp(pairs->keys[i], key) != 0)
        i++;
    return i;
}

/* Makes room for one more, which is NULL. */
static Status grow(char ***list, size_t count) {
    char **longer = memory_alloc((count + 1) * sizeof *longer);
    if (!longer)
        return out_of_memory();
    for (size_t i = 0; i < count; i++)
        longer[i] = (*list)[i];
    memory_free(*list);
    *list = longer;
    return OK;
}

Status pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    size_t i = find(pairs, key);
    if (i < pairs->count)
        return replace_text(&pairs->values[i], value);
    TRY(grow(&pairs->keys, i));
    TRY(grow(&pairs->values, i));
    TRY(replace_text(&pairs->keys[i], key));
    Status status = replace_text(&pairs->values[i], value);
    if (status)
        memory_free(pairs->keys[i]);
    else
        pairs->count++;
    return status;
}

Status pairs_set_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *added) {
    for (size_t i = 0; i < added->count; i++)
        TRY(pairs_set(pairs, added->keys[i], added->values[i]));
    return OK;
}

void pairs_clear(OrtKeyValuePairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        memory_free(pairs->keys[i]);
        memory_free(pairs->values[i]);
    }
    memory_free(pairs->keys);
    memory_free(pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

void CreateKeyValuePairs(OrtKeyValuePairs **out) {
    if (out)
        *out = memory_alloc(sizeof **out);
}

void AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (pairs && key && value)
        ingot_error_free(pairs_set(pairs, key, value));
}

const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    if (!pairs || !key)
        return NULL;
    size_t i = find(pairs, key);
    return i < pairs->count ? pairs->values[i] : NULL;
}

void GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **out_keys,
                      const char *const **out_values, size_t *out_count) {
    if (!pairs || !out_keys || !out_values || !out_count)
        return;
    *out_keys = (const char *const *)pairs->keys;
    *out_values = (const char *const *)pairs->values;
    *out_count = pairs->count;
}

void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    if (!GetKeyValue(pairs, key))
        return;
    size_t i = find(pairs, key), last = --pairs->count;
    memory_free(pairs->keys[i]);
    memory_free(pairs->values[i]);
    pairs->keys[i] = pairs->keys[last];
    pairs->values[i] = pairs->values[last];
}

void ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs)
        pairs_clear(pairs);
    memory_free(pairs);
}
