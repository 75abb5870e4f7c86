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
    AtomicFile *file; /* NULL if all of it stays in `pending` */
    uint64_t position;
    /* The bytes after the last multiple of HUGE_PAGE. Written in such whole pieces, a file is
     * cached in huge pages where the system can, and its weights then stream much faster. */
    uint8_t *pending;
    uint64_t written; /* where `pending` starts */
    Map blobs;        /* from a hash to the BlobEntry of the first blob that had it */
} Writer;

static void append(Writer *w, const uint8_t *data, size_t size) {
    while (size) {
        size_t used = w->position - w->written;
        size_t count = !w->file || size < HUGE_PAGE - used ? size : HUGE_PAGE - used;
        memcpy(w->pending + used, data, count);
        w->position += count;
        data += count;
        size -= count;
        if (w->file && used + count == HUGE_PAGE) {
            arena_check(w->arena, atomic_file_write(w->file, w->pending, HUGE_PAGE));
            w->written = w->position;
        }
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

/* Compares with the file's bytes, since hashes can collide and the earlier blob has left memory. */
static bool file_holds(const Writer *w, uint64_t offset, const uint8_t *data, size_t size) {
    uint8_t chunk[16 << 10];
    uint64_t written = w->written;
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

static void write_blob(Writer *w, const Blob *blob, Arena *temporary, BlobEntry *entry,
                       uint64_t *out_bulk_hash) {
    const void *data = blob->size ? blob->produce(blob->state, temporary) : "";
    *entry = (BlobEntry){.bytes = blob->size, .hash = hash_bytes(data, blob->size, 0)};
    *out_bulk_hash = hash_bulk(data, blob->size);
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

static Bytes encode_variant(Arena *arena, const Variant *variant) {
    StoredVariant stored = {
        .plan = *variant->plan, .library = variant->library, .kernels = variant->kernels};
    if (variant->target) {
        stored.target = variant->target->name;
        stored.elf_machine = variant->target->elf_machine;
        stored.features = variant->target->features;
    }
    Arena *temporary = arena_child(arena);
    Bytes bytes = record_encode(temporary, &variant_type, &stored);
    bytes.data = COPY(arena, uint8_t, bytes.data, bytes.size);
    arena_release(temporary);
    return bytes;
}

typedef struct {
    SectionType type;
    Bytes bytes;
    uint32_t flags;
} SectionContents;

/* What follows the blobs. Their entries and hashes are filled in as they are written. */
typedef struct {
    BlobEntry *entries;
    uint64_t *bulk_hashes;
    LIST(SectionContents) sections;
} Tables;

static Tables make_tables(Arena *arena, const ModelImage *image) {
    size_t count = (size_t)image->blobs.count;
    Tables t = {NEW(arena, BlobEntry, count), NEW(arena, uint64_t, count)};
    PUSH(arena, t.sections,
         {SECTION_BLOB_TABLE, {(const uint8_t *)t.entries, count * sizeof *t.entries}});
    EACH (variant, image->variants) {
        Arena *temporary = arena_child(arena);
        plan_check(temporary, variant->plan, image->blobs.count);
        arena_release(temporary);
        PUSH(arena, t.sections, {SECTION_VARIANT, encode_variant(arena, variant)});
    }
    EACH (plugin, image->plugins)
        PUSH(arena, t.sections, {SECTION_PLUGIN, *plugin});
    if (image->operator_states.size)
        PUSH(arena, t.sections, {SECTION_OPERATOR_STATES, image->operator_states});
    if (image->batching)
        PUSH(arena, t.sections,
             {SECTION_BATCHING,
              {(const uint8_t *)image->batching, strlen(image->batching)},
              SECTION_OPTIONAL});
    PUSH(arena, t.sections,
         {SECTION_BULK_HASHES,
          {(const uint8_t *)t.bulk_hashes, count * sizeof *t.bulk_hashes},
          SECTION_OPTIONAL});
    return t;
}

static void show_progress(const ModelImage *image) {
    if (image->on_progress)
        image->on_progress(image->user);
}

/* Leaves room for the header, and returns it. */
static FileHeader write_body(Writer *w, const ModelImage *image, Tables tables) {
    Arena *temporary = arena_child(w->arena);
    append_aligned(w, &(FileHeader){0}, sizeof(FileHeader));
    /* The sections follow the blobs, so kernels can read a little way past any blob. */
    for (int i = 0; i < image->blobs.count; i++) {
        show_progress(image);
        write_blob(w, &image->blobs.items[i], temporary, &tables.entries[i],
                   &tables.bulk_hashes[i]);
        arena_release(temporary);
    }
    if (image->on_blobs_made)
        image->on_blobs_made(image->user);
    LIST(Section) table = {0};
    EACH (section, tables.sections) {
        Bytes bytes = section->bytes;
        PUSH(w->arena, table,
             {section->type, section->flags, append_aligned(w, bytes.data, bytes.size), bytes.size,
              hash_bytes(bytes.data, bytes.size, 0)});
    }
    size_t table_bytes = (size_t)table.count * sizeof(Section);
    FileHeader header = {
        .magic = FILE_MAGIC,
        .version = FILE_VERSION,
        .section_count = (uint32_t)table.count,
        .table_offset = append_aligned(w, table.items, table_bytes),
        .table_hash = hash_bytes(table.items, table_bytes, 0),
    };
    header.file_bytes = w->position;
    header.header_hash = hash_bytes(&header, offsetof(FileHeader, header_hash), 0);
    return header;
}

static void abandon(void *file) {
    atomic_file_abandon(file);
}

void model_write(Arena *arena, const ModelImage *image, const char *path) {
    Tables tables = make_tables(arena, image);
    Writer w = {arena, NEW(arena, AtomicFile, 1), .pending = NEW(arena, uint8_t, HUGE_PAGE),
                .blobs = {.arena = arena}};
    arena_check(arena, atomic_file_open(path, w.file));
    arena_defer(arena, abandon, w.file);
    if (image->owner_only)
        fchmod(w.file->descriptor, S_IRUSR | S_IWUSR);
    FileHeader header = write_body(&w, image, tables);
    arena_check(arena, atomic_file_write(w.file, w.pending, w.position - w.written));
    lseek(w.file->descriptor, 0, SEEK_SET);
    arena_check(arena, atomic_file_write(w.file, &header, sizeof header));
    show_progress(image);
    arena_check(arena, atomic_file_commit(w.file));
}

void model_write_memory(Arena *arena, const ModelImage *image, Held *out_file) {
    Tables tables = make_tables(arena, image);
    /* An upper bound: blobs of equal content are stored once, and untouched pages cost nothing. */
    size_t room = sizeof(FileHeader) + FILE_ALIGNMENT;
    EACH (blob, image->blobs)
        room += blob->size + FILE_ALIGNMENT;
    EACH (section, tables.sections)
        room += section->bytes.size + FILE_ALIGNMENT + sizeof(Section);
    *out_file = (Held){.copy = memory_alloc_large(room)};
    if (!out_file->copy)
        arena_raise(arena, out_of_memory());
    Writer w = {arena, .pending = out_file->copy, .blobs = {.arena = arena}};
    FileHeader header = write_body(&w, image, tables);
    memcpy(w.pending, &header, sizeof header);
    out_file->bytes = (Bytes){w.pending, w.position};
}
