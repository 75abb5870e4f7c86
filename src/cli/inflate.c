#include "cli/inflate.h"

#if WITH_ZLIB
#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

static bool inflate_exactly(Arena *arena, Bytes packed, uint8_t *out, size_t size) {
    z_stream stream = {.next_in = packed.data};
    stream.next_out = out;
    int status = inflateInit2(&stream, -MAX_WBITS); /* negative for a stream with no header */
    while (status == Z_OK) {                        /* zlib counts what is left in 32 bits */
        stream.avail_in = (uInt)smaller((int64_t)(packed.size - stream.total_in), UINT_MAX);
        stream.avail_out = (uInt)smaller((int64_t)(size - stream.total_out), UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    if (status == Z_MEM_ERROR)
        arena_raise(arena, out_of_memory());
    return status == Z_STREAM_END && stream.total_out == size;
}

Inflater *const zlib_inflater = inflate_exactly;
#else
Inflater *const zlib_inflater = NULL;
#endif
