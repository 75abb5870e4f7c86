# Writes OUTPUT, a C file that holds the text of each of HEADERS, for generated code to include.
set(arrays "")
set(entries "")
set(number 0)
foreach(header IN LISTS HEADERS)
  file(READ "${ROOT}/${header}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(REGEX REPLACE "^(src|include)/" "" path "${header}")
  string(APPEND arrays "static const unsigned char text${number}[] = {${bytes}0};\n")
  string(APPEND entries "    {\"${path}\", (const char *)text${number}},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"codegen/generate.h\"\n${arrays}"
     "const EmbeddedHeader embedded_headers[] = {\n${entries}    {0},\n};\n")
