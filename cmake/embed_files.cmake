# Writes OUTPUT, a C file with a table NAME of the text of each of FILES, which are relative to ROOT.
set(texts "")
set(entries "")
set(number 0)
foreach(file IN LISTS FILES)
  set(label ${NAME}_${number})
  string(REGEX REPLACE "^(src|include)/" "" path "${file}")
  # The digest lets compiler caches see a change in a file that only the assembler reads.
  file(SHA256 "${ROOT}/${file}" digest)
  string(APPEND texts "EMBED(${label}, \"${ROOT}/${file}\", \"${digest}\")\n")
  file(SIZE "${ROOT}/${file}" size)
  string(APPEND entries "    {\"${path}\", ${label}, ${size}},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE "${OUTPUT}" [[
#include "codegen/generate.h"
#define EMBED(label, path, digest) \
    __asm__(".pushsection .rodata\n" #label ": .incbin \"" path "\"\n.byte 0\n" \
            ".popsection /* " digest " */"); \
    __attribute__((visibility("hidden"))) extern const char label[];
]] "${texts}const EmbeddedHeader ${NAME}[] = {\n${entries}    {0},\n};\n")
