/* Reads, describes and loads a model file, whose checksums are first made right. */
#include "base/hash.h"
#include "cli/inspect.h"
#include "harness.h"
#include "model/schema.h"
#include "model/step_args.h"

#include <string.h>

static bool fits(size_t size, uint64_t offset, uint64_t bytes) {
    return offset <= size && bytes <= size - offset;
}

static void seal(uint8_t *file, size_t size) {
    FileHeader header;
    if (size < sizeof header)
        return;
    memcpy(&header, file, sizeof header);
    size_t table_bytes = header.section_count * sizeof(Section);
    if (fits(size, header.table_offset, table_bytes)) {
        uint8_t *table = file + header.table_offset;
        for (size_t at = 0; at < table_bytes; at += sizeof(Section)) {
            Section section;
            memcpy(&section, table + at, sizeof section);
            if (fits(size, section.offset, section.bytes))
                section.hash = hash_bytes(file + section.offset, section.bytes, 0);
            memcpy(table + at, &section, sizeof section);
        }
        header.table_hash = hash_bytes(table, table_bytes, 0);
    }
    header.file_bytes = size;
    header.header_hash = hash_bytes(&header, offsetof(FileHeader, header_hash), 0);
    memcpy(file, &header, sizeof header);
}

/* The file is full of offsets, so most changes leave the other bytes where they are. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    enum { WINDOW = 8 };
    if (size <= WINDOW || seed % 16 == 0)
        return LLVMFuzzerMutate(data, size, room);
    uint8_t *window = data + seed / 16 % (size - WINDOW);
    if (seed % 2)
        *window = (uint8_t)(hash_bytes(&seed, sizeof seed, 0) % 20);
    else
        LLVMFuzzerMutate(window, WINDOW, WINDOW);
    return size;
}

void try_input(Arena *arena, Bytes input) {
    uint8_t *bytes = COPY(arena, uint8_t, input.data, input.size);
    seal(bytes, input.size);
    ingot_model *model;
    ingot_load_options options = {sizeof options, .refuse_code = true};
    ingot_error_free(ingot_model_load_memory(bytes, input.size, &options, &model));
    ingot_model_free(model);

    const ModelFile *file = model_read(arena, (Bytes){bytes, input.size});
    ingot_error_free(model_verify_blobs(file));
    Inspection inspection = {arena, file, (int64_t)input.size, file->variants.items};
    print_description(&inspection);
    print_description_json(&inspection);
    print_graph(&inspection);
    EACH (stage, inspection.variant->plan.stages)
        EACH (step, stage->steps)
            step_layout(arena, step);
}
