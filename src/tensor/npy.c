#include "tensor/npy.h"

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[6] = "\x93NUMPY";

static const struct {
    char kind;
    int width;
    DType dtype;
} numpy_types[] = {
    {'f', 4, INGOT_FLOAT},     {'f', 8, INGOT_DOUBLE},      {'f', 2, INGOT_FLOAT16},
    {'i', 1, INGOT_INT8},      {'i', 2, INGOT_INT16},       {'i', 4, INGOT_INT32},
    {'i', 8, INGOT_INT64},     {'u', 1, INGOT_UINT8},       {'u', 2, INGOT_UINT16},
    {'u', 4, INGOT_UINT32},    {'u', 8, INGOT_UINT64},      {'b', 1, INGOT_BOOL},
    {'c', 8, INGOT_COMPLEX64}, {'c', 16, INGOT_COMPLEX128}, {'V', 1, INGOT_UINT8},
    {'V', 2, INGOT_UINT16},    {'f', 1, INGOT_FLOAT8_E5M2},
};

typedef struct {
    Arena *arena;
    const char *path;
    char kind;
    int64_t width; /* of an element, in bytes */
    bool big_endian, fortran_order;
    DType dtype;
    int rank;
    int64_t shape[INGOT_MAX_RANK], count;
} Header;

static _Noreturn void refuse(const Header *header, const char *cause) {
    arena_fail(header->arena, INGOT_ERROR_INPUT, "cannot read '%s': %s", header->path, cause);
}

bool is_npy(Bytes file) {
    return file.size >= sizeof magic && memcmp(file.data, magic, sizeof magic) == 0;
}

/* The text of a key's value in the header's dictionary. */
static const char *value_of(const Header *header, const char *text, const char *key) {
    const char *found = strstr(text, key), *colon = found ? strchr(found, ':') : NULL;
    if (!colon)
        refuse(header, arena_printf(header->arena, "its header has no '%s'", key));
    return colon + 1 + strspn(colon + 1, " ");
}

static void parse_type(Header *header, const char *text) {
    if (*text != '\'' && *text != '"')
        refuse(header, "it holds records; save one plain array");
    text++;
    header->big_endian = *text == '>';
    text += strspn(text, "<>|=");
    header->kind = *text;
    if (header->kind == 'O')
        refuse(header, "it holds pickled objects; save numbers, or text with astype(str)");
    header->width = *text ? strtoll(text + 1, NULL, 10) : 0;
    header->dtype = INGOT_UNDEFINED;
    for (size_t i = 0; i < COUNT(numpy_types); i++)
        if (numpy_types[i].kind == header->kind && numpy_types[i].width == header->width)
            header->dtype = numpy_types[i].dtype;
    if ((header->kind == 'U' || header->kind == 'S') && header->width > 0 &&
        header->width < INT32_MAX) {
        header->dtype = INGOT_STRING;
        header->width *= header->kind == 'U' ? 4 : 1;
    }
    if (header->dtype == INGOT_UNDEFINED)
        refuse(header, arena_printf(header->arena, "no model takes NumPy's type '%.*s'",
                                    (int)smaller((int64_t)strcspn(text, "'\""), 16), text));
}

static void parse_shape(Header *header, const char *text) {
    if (*text++ != '(')
        refuse(header, "its shape is damaged");
    header->count = 1;
    while (*(text += strspn(text, " ,L")) != ')') {
        if (header->rank == INGOT_MAX_RANK)
            refuse(header, arena_printf(header->arena, "it has more than %d axes", INGOT_MAX_RANK));
        char *end;
        int64_t size = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text) || !checked_mul(header->count, size, &header->count))
            refuse(header, "its shape is damaged");
        header->shape[header->rank++] = size;
        text = end;
    }
}

/* Returns where the elements start. */
static size_t parse_header(Header *header, Bytes file) {
    if (!is_npy(file))
        refuse(header, "it is not a .npy file; write it with numpy.save");
    if (file.size < 12)
        refuse(header, "it is cut short");
    int version = file.data[6];
    if (version < 1 || version > 3)
        refuse(header, arena_printf(header->arena, ".npy version %d is unknown", version));
    uint32_t length = 0;
    size_t start = version == 1 ? 10 : 12;
    memcpy(&length, file.data + 8, start - 8);
    if (length > file.size - start)
        refuse(header, "it is cut short");
    char *text = NEW(header->arena, char, (size_t)length + 1);
    memcpy(text, file.data + start, length);
    parse_type(header, value_of(header, text, "descr"));
    header->fortran_order = *value_of(header, text, "fortran_order") == 'T';
    parse_shape(header, value_of(header, text, "shape"));
    return start + length;
}

static void copy_from_fortran(const Header *header, uint8_t *to, const uint8_t *from) {
    for (int64_t i = 0; i < header->count; i++) {
        int64_t rest = i, position = 0;
        for (int axis = header->rank - 1; axis >= 0; axis--) {
            position = position * header->shape[axis] + rest % header->shape[axis];
            rest /= header->shape[axis];
        }
        memcpy(to + i * header->width, from + position * header->width, (size_t)header->width);
    }
}

static void swap_bytes(const Header *header, uint8_t *data, int64_t bytes) {
    int64_t word = header->kind == 'U'   ? 4
                   : header->kind == 'S' ? 1
                   : header->kind == 'c' ? header->width / 2
                                         : header->width;
    for (uint8_t *start = data; start < data + bytes; start += word) {
        for (uint8_t *low = start, *high = start + word - 1; low < high; low++, high--) {
            uint8_t kept = *low;
            *low = *high;
            *high = kept;
        }
    }
}

static ingot_string *decode_strings(const Header *header, const uint8_t *data) {
    ingot_string *strings = NEW(header->arena, ingot_string, header->count);
    for (int64_t i = 0; i < header->count; i++, data += header->width) {
        char *text = COPY(header->arena, char, data, header->width);
        int64_t length = header->kind == 'U' ? 0 : header->width;
        for (int64_t at = 0; header->kind == 'U' && at < header->width; at += 4) {
            uint32_t point;
            memcpy(&point, data + at, sizeof point);
            length = utf8_put(text + length, point) - text;
        }
        while (length && !text[length - 1])
            length--;
        strings[i] = (ingot_string){text, length};
    }
    return strings;
}

bool npy_is_raw(Arena *arena, Bytes file, const char *path) {
    Header header = {arena, path};
    parse_header(&header, file);
    return header.kind == 'V';
}

ingot_tensor npy_parse(Arena *arena, Bytes file, const char *path) {
    Header header = {arena, path};
    size_t start = parse_header(&header, file);
    int64_t bytes;
    if (!checked_mul(header.count, header.width, &bytes) || (size_t)bytes > file.size - start)
        refuse(&header, "it is cut short: it holds fewer elements than its shape says");
    uint8_t *data = (uint8_t *)file.data + start;
    if (header.fortran_order || header.big_endian || (uintptr_t)data % 16) {
        data = COPY(arena, uint8_t, data, bytes);
        if (header.fortran_order)
            copy_from_fortran(&header, data, file.data + start);
        if (header.big_endian)
            swap_bytes(&header, data, bytes);
    }
    ingot_tensor tensor = {data, (size_t)bytes, COPY(arena, int64_t, header.shape, header.rank),
                           header.rank, header.dtype};
    if (header.dtype == INGOT_STRING) {
        tensor.data = decode_strings(&header, data);
        tensor.bytes = (size_t)header.count * sizeof(ingot_string);
    }
    return tensor;
}

/* NumPy's text has one width, in code points. */
static Bytes encode_strings(Arena *arena, const ingot_string *strings, int64_t count,
                            int64_t *out_width) {
    enum { REPLACEMENT_CHARACTER = 0xfffd };
    int64_t width = 1;
    for (int64_t i = 0; i < count; i++)
        width = larger(width, strings[i].length);
    uint32_t *points = arena_alloc(arena, (size_t)count, (size_t)width * sizeof *points);
    for (int64_t i = 0; i < count; i++) {
        uint32_t *point = points + i * width;
        for (int64_t position = 0; position < strings[i].length;) {
            int32_t code = utf8_next(strings[i], &position);
            *point++ = code > LAST_CODE_POINT ? REPLACEMENT_CHARACTER : (uint32_t)code;
        }
    }
    *out_width = width;
    return (Bytes){(const uint8_t *)points, (size_t)(count * width) * sizeof *points};
}

static char numpy_kind(DType dtype) {
    for (size_t i = 0; numpy_types[i].kind != 'V'; i++)
        if (numpy_types[i].dtype == dtype)
            return numpy_types[i].kind;
    return dtype == INGOT_STRING ? 'U' : 'V';
}

void npy_write(Arena *arena, const ingot_tensor *tensor, const char *path) {
    int64_t count = 1, width = dtype_size(tensor->dtype);
    for (int i = 0; i < tensor->rank; i++)
        count *= tensor->shape[i];
    Bytes elements = {tensor->data, (size_t)(count * width)};
    if (tensor->dtype == INGOT_STRING)
        elements = encode_strings(arena, tensor->data, count, &width);

    Text header = {.arena = arena};
    text_append(&header, magic, sizeof magic);
    text_append(&header, "\1\0\0\0", 4); /* the version, and room for the length */
    text_printf(&header, "{'descr': '<%c%" PRId64 "', 'fortran_order': False, 'shape': (",
                numpy_kind(tensor->dtype), width);
    for (int i = 0; i < tensor->rank; i++)
        text_printf(&header, "%" PRId64 ", ", tensor->shape[i]);
    text_printf(&header, "), }");
    text_printf(&header, "%*s\n", (int)(63 - header.length % 64), "");
    uint16_t length = (uint16_t)(header.length - 10);
    memcpy(header.data + 8, &length, sizeof length);

    AtomicFile file;
    arena_check(arena, atomic_file_open(path, &file));
    Status status = atomic_file_write(&file, header.data, header.length);
    if (!status)
        status = atomic_file_write(&file, elements.data, elements.size);
    if (!status)
        status = atomic_file_commit(&file);
    atomic_file_abandon(&file);
    arena_check(arena, status);
}
