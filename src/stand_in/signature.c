/* What a session says of its model: the ports and the metadata. */
#include "onnx/metadata.h"
#include "stand_in/types.h"

#include <stdlib.h>
#include <string.h>

/* ONNX Runtime lists the inputs that have defaults apart from the others. */
typedef enum { INPUTS, DEFAULTS, OUTPUTS } Group;

/* Returns how many the group has. `out_port` is left alone if the index is past them. */
static size_t find_port(const OrtSession *session, Group group, size_t index,
                        const DeclaredPort **out_port) {
    const Signature *signature = session_signature(session->session);
    const DeclaredPorts *ports = group == OUTPUTS ? &signature->outputs : &signature->inputs;
    size_t count = 0;
    EACH (port, *ports)
        if (port->has_default == (group == DEFAULTS) && count++ == index)
            *out_port = port;
    return count;
}

static Status no_such_port(size_t count, size_t index) {
    return fail(INGOT_ERROR_ARGUMENT, "the model has %zu of these, so none has the index %zu",
                count, index);
}

static Status port_count(const OrtSession *session, Group group, size_t *out) {
    NOT_NULL(session && out);
    *out = find_port(session, group, 0, &(const DeclaredPort *){NULL});
    return OK;
}

static Status port_name(const OrtSession *session, Group group, size_t index,
                        OrtAllocator *allocator, char **out) {
    NOT_NULL(session && allocator && out);
    const DeclaredPort *port = NULL;
    size_t count = find_port(session, group, index, &port);
    return port ? allocate_text(allocator, port->name, out) : no_such_port(count, index);
}

static Status port_type(const OrtSession *session, Group group, size_t index, OrtTypeInfo **out) {
    NOT_NULL(session && out);
    const DeclaredPort *port = NULL;
    size_t count = find_port(session, group, index, &port);
    return port ? type_of_port(port, out) : no_such_port(count, index);
}

static Status port_memory(const OrtSession *session, const OrtMemoryInfo **out, size_t count) {
    NOT_NULL(session && (out || !count));
    for (size_t i = 0; i < count; i++)
        out[i] = &cpu_memory;
    return OK;
}

OrtStatus *SessionGetInputCount(const OrtSession *session, size_t *out) {
    return port_count(session, INPUTS, out);
}

OrtStatus *SessionGetInputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                               char **out) {
    return port_name(session, INPUTS, index, allocator, out);
}

OrtStatus *SessionGetInputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out) {
    return port_type(session, INPUTS, index, out);
}

OrtStatus *SessionGetOutputCount(const OrtSession *session, size_t *out) {
    return port_count(session, OUTPUTS, out);
}

OrtStatus *SessionGetOutputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                                char **out) {
    return port_name(session, OUTPUTS, index, allocator, out);
}

OrtStatus *SessionGetOutputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out) {
    return port_type(session, OUTPUTS, index, out);
}

OrtStatus *SessionGetOverridableInitializerCount(const OrtSession *session, size_t *out) {
    return port_count(session, DEFAULTS, out);
}

OrtStatus *SessionGetOverridableInitializerName(const OrtSession *session, size_t index,
                                                OrtAllocator *allocator, char **out) {
    return port_name(session, DEFAULTS, index, allocator, out);
}

OrtStatus *SessionGetOverridableInitializerTypeInfo(const OrtSession *session, size_t index,
                                                    OrtTypeInfo **out) {
    return port_type(session, DEFAULTS, index, out);
}

OrtStatus *SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                         size_t count) {
    return port_memory(session, out, count);
}

OrtStatus *SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                          size_t count) {
    return port_memory(session, out, count);
}

/* A copy, since it may outlive the session. */
struct OrtModelMetadata {
    OrtKeyValuePairs fields, entries;
};

void ReleaseModelMetadata(OrtModelMetadata *metadata) {
    if (!metadata)
        return;
    pairs_clear(&metadata->fields);
    pairs_clear(&metadata->entries);
    memory_free(metadata);
}

OrtStatus *SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out) {
    NOT_NULL(session && out);
    OrtModelMetadata *metadata;
    CREATE(metadata);
    EACH (entry, session_signature(session->session)->metadata) {
        const char *field = metadata_field(entry->key);
        Status status =
            field ? pairs_set(&metadata->fields, field, entry->value)
                  : pairs_set(&metadata->entries, metadata_authors_key(entry->key), entry->value);
        if (status) {
            ReleaseModelMetadata(metadata);
            return status;
        }
    }
    *out = metadata;
    return OK;
}

static Status field_text(const OrtModelMetadata *metadata, const char *field,
                         OrtAllocator *allocator, char **out) {
    NOT_NULL(metadata && allocator && out);
    const char *text = GetKeyValue(&metadata->fields, field);
    return allocate_text(allocator, text ? text : "", out);
}

OrtStatus *ModelMetadataGetProducerName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                        char **out) {
    return field_text(metadata, "producer_name", allocator, out);
}

OrtStatus *ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                     char **out) {
    return field_text(metadata, "graph_name", allocator, out);
}

OrtStatus *ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata,
                                            OrtAllocator *allocator, char **out) {
    return field_text(metadata, "graph_description", allocator, out);
}

OrtStatus *ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                  char **out) {
    return field_text(metadata, "domain", allocator, out);
}

OrtStatus *ModelMetadataGetDescription(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                       char **out) {
    return field_text(metadata, "description", allocator, out);
}

OrtStatus *ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out) {
    NOT_NULL(metadata && out);
    const char *digits = GetKeyValue(&metadata->fields, "version");
    *out = digits ? strtoll(digits, NULL, 10) : 0;
    return OK;
}

/* Gives NULL for a key that the model lacks. */
OrtStatus *ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, const char *key,
                                                char **out) {
    NOT_NULL(metadata && allocator && key && out);
    const char *text = GetKeyValue(&metadata->entries, key);
    *out = NULL;
    return text ? allocate_text(allocator, text, out) : OK;
}

OrtStatus *ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                 OrtAllocator *allocator, char ***out_keys,
                                                 int64_t *out_count) {
    NOT_NULL(metadata && allocator && out_keys && out_count);
    size_t count = metadata->entries.count;
    void *room = NULL;
    if (count)
        TRY(allocate(allocator, count * sizeof(char *), &room));
    char **keys = room;
    for (size_t i = 0; i < count; i++) {
        Status status = allocate_text(allocator, metadata->entries.keys[i], &keys[i]);
        if (status) {
            while (i--)
                allocator->Free(allocator, keys[i]);
            allocator->Free(allocator, keys);
            return status;
        }
    }
    *out_keys = keys;
    *out_count = (int64_t)count;
    return OK;
}
