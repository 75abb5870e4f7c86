#include "model/write.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "model/schema.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    Arena *arena;
    AtomicFile *file;
    uint64_t position;
    /* The bytes after the last multiple of HUGE_PAGE. Written in such whole pieces, a file is
     * cached in huge pages where the system can, and its weights then stream much faster. */
    uint8_t *pending;
    LIST(Section) sections;
    Map blobs; /* from a hash to the BlobEntry of the first blob that had it */
} Writer;

static void append(Writer *w, const uint8_t *data, size_t size) {
    while (size) {
        size_t used = w->position % HUGE_PAGE;
        size_t count = size < HUGE_PAGE - used ? size : HUGE_PAGE - used;
        memcpy(w->pending + used, data, count);
        if (used + count == HUGE_PAGE)
            arena_check(w->arena, atomic_file_write(w->file, w->pending, HUGE_PAGE));
        w->position += count;
        data += count;
        size -= count;
    }
}

/* Returns the offset. */
static uint64_t append_aligned(Writer *w, const void *data, size_t size) {
    static const uint8_t zeros[FILE_ALIGNMENT];
    uint64_t offset = (uint64_t)round_up((int64_t)w->position, FILE_ALIGNMENT);
    append(w, zeros, offset - w->position);
    append(w, data, size);
    return offset;
}

static void add_section(Writer *w, SectionType type, const void *data, size_t size) {
    PUSH(w->arena, w->sections,
         (Section){type, 0, append_aligned(w, data, size), size, hash_bytes(data, size, 0)});
}

/* Equal hashes are no proof, and the earlier blob is no longer in memory. */
static bool file_holds(const Writer *w, uint64_t offset, const uint8_t *data, size_t size) {
    uint8_t chunk[16 << 10];
    uint64_t written = w->position - w->position % HUGE_PAGE;
    for (size_t done = 0; done < size;) {
        if (offset + done >= written)
            return memcmp(w->pending + (offset + done - written), data + done, size - done) == 0;
        size_t wanted = size - done < sizeof chunk ? size - done : sizeof chunk;
        ssize_t got = pread(w->file->descriptor, chunk, wanted, (off_t)(offset + done));
        if (got <= 0 || memcmp(chunk, data + done, (size_t)got) != 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

static void write_blob(Writer *w, const Blob *blob, Arena *temporary, BlobEntry *entry) {
    const void *data = blob->size ? blob->produce(blob->state, temporary) : "";
    *entry = (BlobEntry){.bytes = blob->size, .hash = hash_bytes(data, blob->size, 0)};
    void **slot = map_slot(&w->blobs, &entry->hash, sizeof entry->hash);
    const BlobEntry *earlier = *slot;
    if (earlier && earlier->bytes == blob->size &&
        file_holds(w, earlier->offset, data, blob->size)) {
        entry->offset = earlier->offset;
    } else {
        entry->offset = append_aligned(w, data, blob->size);
        *slot = entry;
    }
}

static void write_variant(Writer *w, const Variant *variant, Arena *temporary) {
    StoredVariant stored = {
        .plan = *variant->plan, .library = variant->library, .kernels = variant->kernels};
    if (variant->target) {
        stored.target = variant->target->name;
        stored.elf_machine = variant->target->elf_machine;
        stored.features = variant->target->features;
    }
    Bytes bytes = record_encode(temporary, &variant_type, &stored);
    add_section(w, SECTION_VARIANT, bytes.data, bytes.size);
}

static void write_header(Writer *w) {
    size_t table_bytes = (size_t)w->sections.count * sizeof(Section);
    FileHeader header = {
        .magic = FILE_MAGIC,
        .version = FILE_VERSION,
        .section_count = (uint32_t)w->sections.count,
        .table_offset = append_aligned(w, w->sections.items, table_bytes),
        .table_hash = hash_bytes(w->sections.items, table_bytes, 0),
    };
    header.file_bytes = w->position;
    header.header_hash = hash_bytes(&header, offsetof(FileHeader, header_hash), 0);
    arena_check(w->arena, atomic_file_write(w->file, w->pending, w->position % HUGE_PAGE));
    lseek(w->file->descriptor, 0, SEEK_SET);
    arena_check(w->arena, atomic_file_write(w->file, &header, sizeof header));
}

static void abandon(void *file) {
    atomic_file_abandon(file);
}

static void show_progress(const ModelImage *image) {
    if (image->on_progress)
        image->on_progress(image->user);
}

void model_write(Arena *arena, const ModelImage *image, const char *path) {
    Arena *temporary = arena_child(arena);
    EACH (variant, image->variants)
        plan_check(temporary, variant->plan, image->blobs.count);

    Writer w = {arena, NEW(arena, AtomicFile, 1), .pending = NEW(arena, uint8_t, HUGE_PAGE),
                .blobs = {.arena = arena}};
    arena_check(arena, atomic_file_open(path, w.file));
    arena_defer(arena, abandon, w.file);
    append_aligned(&w, &(FileHeader){0}, sizeof(FileHeader));

    /* The sections follow the blobs, so kernels can read a little way past any blob. */
    BlobEntry *entries = NEW(arena, BlobEntry, image->blobs.count);
    for (int i = 0; i < image->blobs.count; i++) {
        show_progress(image);
        write_blob(&w, &image->blobs.items[i], temporary, &entries[i]);
        arena_release(temporary);
    }
    add_section(&w, SECTION_BLOB_TABLE, entries, (size_t)image->blobs.count * sizeof *entries);
    EACH (variant, image->variants)
        write_variant(&w, variant, temporary);
    arena_release(temporary);
    EACH (plugin, image->plugins)
        add_section(&w, SECTION_PLUGIN, plugin->data, plugin->size);
    if (image->operator_states.size)
        add_section(&w, SECTION_OPERATOR_STATES, image->operator_states.data,
                    image->operator_states.size);
    write_header(&w);
    show_progress(image);
    arena_check(arena, atomic_file_commit(w.file));
}
