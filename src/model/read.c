#include "model/read.h"

#include "base/hash.h"
#include "base/map.h"
#include "model/schema.h"
#include "target/target.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

static void require(Arena *arena, bool condition, const char *problem) {
    if (!condition)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "the file is damaged: %s; copy or compile it again", problem);
}

bool is_model_file(Bytes bytes) {
    size_t length = strlen(FILE_MAGIC);
    return bytes.size >= length && memcmp(bytes.data, FILE_MAGIC, length) == 0;
}

static FileHeader read_header(Arena *arena, Bytes bytes) {
    if (!is_model_file(bytes))
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "this is not an Ingot model; 'ingot compile' makes one from an ONNX file");
    FileHeader header;
    require(arena, bytes.size >= sizeof header, "it is truncated within its header");
    memcpy(&header, bytes.data, sizeof header);
    require(arena, header.header_hash == hash_bytes(&header, offsetof(FileHeader, header_hash), 0),
            "its header has the wrong checksum");
    if (header.version != FILE_VERSION)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "the file has format version %" PRIu32 ", and this release reads version %d; "
                   "upgrade Ingot",
                   header.version, FILE_VERSION);
    if (header.file_bytes != bytes.size)
        require(arena, false,
                arena_printf(arena, "it %s, with %zu bytes instead of %" PRIu64,
                             bytes.size < header.file_bytes ? "is truncated" : "has grown",
                             bytes.size, header.file_bytes));
    return header;
}

static Bytes part_of(Arena *arena, Bytes file, uint64_t offset, uint64_t size) {
    require(arena,
            offset % FILE_ALIGNMENT == 0 && offset <= file.size && size <= file.size - offset,
            "a part of it lies beyond its end");
    return (Bytes){file.data + offset, size};
}

static Bytes checked_part_of(Arena *arena, Bytes file, Section section) {
    Bytes part = part_of(arena, file, section.offset, section.bytes);
    require(arena, hash_bytes(part.data, part.size, 0) == section.hash,
            "a section has the wrong checksum");
    return part;
}

static void read_blob_table(Arena *arena, ModelFile *model, Bytes file, Bytes table) {
    require(arena, table.size % sizeof(BlobEntry) == 0, "its table of weights is cut short");
    Bytes before_slack = {file.data, file.size - FILE_ALIGNMENT};
    uint64_t end = 0;
    for (size_t at = 0; at < table.size; at += sizeof(BlobEntry)) {
        BlobEntry entry;
        memcpy(&entry, table.data + at, sizeof entry);
        PUSH(arena, model->blobs,
             (StoredBlob){part_of(arena, before_slack, entry.offset, entry.bytes), entry.hash});
        if (entry.offset >= end) {
            model->weight_bytes += entry.bytes;
            end = entry.offset + entry.bytes;
        }
    }
}

static void read_variant(Arena *arena, ModelFile *model, Bytes bytes) {
    StoredVariant variant = {0};
    record_decode(arena, &variant_type, bytes, &variant);
    PUSH(arena, model->variants, variant);
    size_t code_bytes = variant.library.size + variant.kernels.size;
    model->code_bytes += code_bytes;
    model->plan_bytes += bytes.size - code_bytes;
}

static void read_section(Arena *arena, ModelFile *model, Bytes file, Section section) {
    Bytes bytes = checked_part_of(arena, file, section);
    switch (section.type) {
    case SECTION_VARIANT: read_variant(arena, model, bytes); break;
    case SECTION_BLOB_TABLE: read_blob_table(arena, model, file, bytes); break;
    case SECTION_BULK_HASHES: model->bulk_hashes = bytes; break;
    case SECTION_BATCHING:
        require(arena, bytes.size <= INT_MAX, "its verdict on batching is too long");
        model->batching_obstacle =
            bytes.size ? arena_printf(arena, "%.*s", (int)bytes.size, bytes.data) : NULL;
        break;
    case SECTION_OPERATOR_STATES: model->operator_states = bytes; break;
    case SECTION_PLUGIN:
        require(arena, bytes.size, "a library of operators is empty");
        PUSH(arena, model->plugins, bytes);
        model->code_bytes += bytes.size;
        break;
    default:
        if (!(section.flags & SECTION_OPTIONAL))
            arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                       "the file needs a section of type %" PRIu32
                       ", which this release does not know; upgrade Ingot",
                       section.type);
    }
}

ModelFile *model_read(Arena *arena, Bytes bytes) {
    FileHeader header = read_header(arena, bytes);
    Bytes table = checked_part_of(arena, bytes,
                                  (Section){.offset = header.table_offset,
                                            .bytes = header.section_count * sizeof(Section),
                                            .hash = header.table_hash});
    ModelFile *model = NEW(arena, ModelFile, 1);
    model->version = header.version;
    model->batching_obstacle = "the file holds no proof; compile the model again";
    uint64_t end = sizeof header;
    for (size_t at = 0; at < table.size; at += sizeof(Section)) {
        Section section;
        memcpy(&section, table.data + at, sizeof section);
        require(arena, section.offset >= end, "its sections overlap");
        read_section(arena, model, bytes, section);
        end = section.offset + section.bytes;
    }
    require(arena, model->variants.count > 0, "it has no plan");
    require(arena,
            !model->bulk_hashes.size ||
                model->bulk_hashes.size == (size_t)model->blobs.count * sizeof(uint64_t),
            "it has the wrong number of checksums");
    EACH (variant, model->variants)
        plan_check(arena, &variant->plan, model->blobs.count);
    return model;
}

static Status check_blob(const ModelFile *file, size_t index, bool in_bulk) {
    const StoredBlob *blob = &file->blobs.items[index];
    uint64_t stored = blob->hash;
    if (in_bulk)
        memcpy(&stored, file->bulk_hashes.data + index * sizeof stored, sizeof stored);
    if (stored == (in_bulk ? hash_bulk(blob->bytes.data, blob->bytes.size)
                           : hash_bytes(blob->bytes.data, blob->bytes.size, 0)))
        return OK;
    return fail(INGOT_ERROR_INVALID_MODEL,
                "the file is damaged: weight tensor %zu has the wrong checksum; copy or compile it "
                "again",
                index);
}

void model_check_weights(Arena *arena, const ModelFile *file, const Plan *plan) {
    Map checked = {.arena = arena_child(arena)}; /* equal blobs share their bytes */
    EACH (buffer, plan->buffers) {
        if (buffer->kind != BUFFER_CONSTANT)
            continue;
        void **slot = map_slot(&checked, &file->blobs.items[buffer->index].bytes, sizeof(Bytes));
        if (!*slot)
            arena_check(arena, check_blob(file, buffer->index, file->bulk_hashes.size));
        *slot = arena;
    }
    arena_release(checked.arena);
}

Status model_verify_blobs(const ModelFile *file) {
    for (size_t i = 0; i < (size_t)file->blobs.count; i++) {
        TRY(check_blob(file, i, false));
        if (file->bulk_hashes.size)
            TRY(check_blob(file, i, true));
    }
    return OK;
}

const StoredVariant *model_pick_variant(const ModelFile *file) {
    EACH (variant, file->variants)
        if (!*variant->target || cpu_meets((uint16_t)variant->elf_machine, variant->features))
            return variant;
    return NULL;
}
