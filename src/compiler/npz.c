/* The records are those of PKWARE's APPNOTE. Only the central directory is trusted for sizes: NumPy
 * leaves them out of the local headers when it writes to a stream. */
#include "compiler/npz.h"

#include "tensor/npy.h"

#include <string.h>

enum {
    LOCAL_HEADER = 0x04034b50,
    DIRECTORY_ENTRY = 0x02014b50,
    END_RECORD = 0x06054b50,
    END_RECORD_64 = 0x06064b50,
    END_LOCATOR_64 = 0x07064b50,
};
enum { END_RECORD_BYTES = 22, END_LOCATOR_64_BYTES = 20, MAX_COMMENT_BYTES = 0xffff };
enum { STORED = 0, DEFLATED = 8 };
enum { ENCRYPTED_FLAG = 1, ZIP64_FIELD = 1 };
enum { MAX_DEFLATE_RATIO = 1032 };
#define CRC_POLYNOMIAL 0xedb88320U

/* Reads on through a part of the archive. */
typedef struct {
    Arena *arena;
    const char *path;
    Bytes rest;
} Cursor;

static _Noreturn void refuse(const Cursor *c, const char *cause) {
    arena_fail(c->arena, INGOT_ERROR_INPUT, "cannot read '%s': %s", c->path, cause);
}

static void require_intact(const Cursor *c, bool intact) {
    if (!intact)
        refuse(c, "it is damaged or cut short; save it again with numpy.savez");
}

static Cursor take(Cursor *c, uint64_t size) {
    require_intact(c, size <= c->rest.size);
    Cursor taken = {c->arena, c->path, {c->rest.data, size}};
    c->rest = (Bytes){c->rest.data + size, c->rest.size - size};
    return taken;
}

static uint64_t take_number(Cursor *c, size_t size) {
    uint64_t number = 0;
    memcpy(&number, take(c, size).rest.data, size);
    return number;
}

static Cursor at_offset(Cursor file, uint64_t offset) {
    take(&file, offset);
    return file;
}

static bool take_signature(Cursor *c, uint32_t signature) {
    return take_number(c, 4) == signature;
}

bool is_npz(Bytes file) {
    uint32_t signature = 0;
    if (file.size >= sizeof signature)
        memcpy(&signature, file.data, sizeof signature);
    return signature == LOCAL_HEADER || signature == END_RECORD;
}

/* A comment may follow the end record, which is therefore sought from the back. */
static size_t find_end_record(Cursor file) {
    for (size_t back = END_RECORD_BYTES;; back++) {
        require_intact(&file,
                       back <= file.rest.size && back <= END_RECORD_BYTES + MAX_COMMENT_BYTES);
        Cursor record = at_offset(file, file.rest.size - back);
        if (take_signature(&record, END_RECORD))
            return file.rest.size - back;
    }
}

static Cursor find_directory(Cursor file) {
    size_t end = find_end_record(file), width = 4;
    Cursor record = at_offset(file, end + 12);
    Cursor locator = at_offset(file, end < END_LOCATOR_64_BYTES ? end : end - END_LOCATOR_64_BYTES);
    if (take_signature(&locator, END_LOCATOR_64)) {
        take(&locator, 4); /* the disk */
        record = at_offset(file, take_number(&locator, 8));
        require_intact(&file, take_signature(&record, END_RECORD_64));
        take(&record, 36); /* its size, versions, disks and counts */
        width = 8;
    }
    uint64_t size = take_number(&record, width);
    Cursor directory = at_offset(file, take_number(&record, width));
    return take(&directory, size);
}

typedef struct {
    const char *name;
    uint64_t flags, method, checksum, packed_size, size, offset;
} Member;

/* The numbers that do not fit their fields of 32 bits are in an extra one, in a fixed order. */
static void read_extra_fields(Cursor fields, Member *member) {
    while (fields.rest.size >= 4) {
        uint64_t id = take_number(&fields, 2);
        Cursor field = take(&fields, take_number(&fields, 2));
        uint64_t *numbers[] = {&member->size, &member->packed_size, &member->offset};
        for (size_t i = 0; id == ZIP64_FIELD && i < COUNT(numbers); i++)
            if (*numbers[i] == UINT32_MAX)
                *numbers[i] = take_number(&field, 8);
    }
}

static Member take_member(Cursor *directory) {
    Member member;
    require_intact(directory, take_signature(directory, DIRECTORY_ENTRY));
    take(directory, 4); /* versions */
    member.flags = take_number(directory, 2);
    member.method = take_number(directory, 2);
    take(directory, 4); /* the time */
    member.checksum = take_number(directory, 4);
    member.packed_size = take_number(directory, 4);
    member.size = take_number(directory, 4);
    uint64_t name = take_number(directory, 2), extra = take_number(directory, 2),
             comment = take_number(directory, 2);
    take(directory, 8); /* the disk, and attributes */
    member.offset = take_number(directory, 4);
    member.name =
        arena_printf(directory->arena, "%.*s", (int)name, take(directory, name).rest.data);
    read_extra_fields(take(directory, extra), &member);
    take(directory, comment);
    return member;
}

static Cursor packed_bytes(Cursor file, const Member *member) {
    Cursor header = at_offset(file, member->offset);
    require_intact(&file, take_signature(&header, LOCAL_HEADER));
    take(&header, 22); /* what the directory says too */
    uint64_t name = take_number(&header, 2), extra = take_number(&header, 2);
    take(&header, name + extra);
    return take(&header, member->packed_size);
}

static uint32_t crc32_of(Bytes bytes) {
    uint32_t table[256], crc = UINT32_MAX;
    for (uint32_t byte = 0; byte < COUNT(table); byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? CRC_POLYNOMIAL : 0);
    }
    for (size_t i = 0; i < bytes.size; i++)
        crc = crc >> 8 ^ table[(crc ^ bytes.data[i]) & 0xff];
    return ~crc;
}

static Bytes inflated(Cursor packed, uint64_t size, Inflater *inflater) {
    if (!inflater)
        refuse(&packed,
               "it is compressed, and this program has no zlib; write it with numpy.savez");
    require_intact(&packed, size / MAX_DEFLATE_RATIO <= packed.rest.size);
    uint8_t *data = arena_alloc(packed.arena, size, 1);
    require_intact(&packed, inflater(packed.arena, packed.rest, data, size));
    return (Bytes){data, size};
}

static Bytes unpack(Cursor packed, const Member *member, Inflater *inflater) {
    Bytes contents =
        member->method == DEFLATED ? inflated(packed, member->size, inflater) : packed.rest;
    require_intact(&packed, crc32_of(contents) == member->checksum);
    return contents;
}

NpzArrays npz_parse(Arena *arena, Bytes file, const char *path, Inflater *inflater) {
    const Cursor whole = {arena, path, file};
    NpzArrays arrays = {0};
    uint64_t packed_total = 0;
    for (Cursor directory = find_directory(whole); directory.rest.size;) {
        Member member = take_member(&directory);
        if (member.flags & ENCRYPTED_FLAG || (member.method != STORED && member.method != DEFLATED))
            refuse(&whole, "it is encrypted, or not compressed by deflate; write it with "
                           "numpy.savez or numpy.savez_compressed");
        Cursor packed = packed_bytes(whole, &member);
        /* Members that overlap could unpack to any size. */
        require_intact(&whole, (packed_total += member.packed_size) <= file.size);
        const char *suffix = strrchr(member.name, '.');
        if (suffix && strcmp(suffix, ".npy") == 0)
            member.name = arena_printf(arena, "%.*s", (int)(suffix - member.name), member.name);
        const char *place = arena_printf(arena, "%s:%s", path, member.name);
        PUSH(arena, arrays,
             {member.name, place, npy_parse(arena, unpack(packed, &member, inflater), place)});
    }
    return arrays;
}

const char *npz_keyword(const NpzArray *array) {
    const char *digits = strncmp(array->name, "arr_", 4) == 0 ? array->name + 4 : "";
    return *digits && !digits[strspn(digits, "0123456789")] ? NULL : array->name;
}
