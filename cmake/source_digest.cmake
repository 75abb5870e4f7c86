# Writes OUTPUT, a C file with a digest of the sources under ROOT. Cached models are keyed on it, so
# that none outlives the compiler that made it.
file(GLOB_RECURSE files "${ROOT}/src/*.[ch]" "${ROOT}/include/*.h")
list(FILTER files EXCLUDE REGEX "/src/(cli|stand_in)/[^/]*$")
set(digests "")
foreach(file IN LISTS files)
  file(SHA256 "${file}" digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE "${OUTPUT}" "const char source_digest[] = \"${digest}\";\n")
