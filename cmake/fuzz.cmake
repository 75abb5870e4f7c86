# One libFuzzer program for each parser. `make fuzz` builds and runs them.
target_compile_options(runtime_objects PRIVATE -fsanitize=fuzzer-no-link)
target_compile_options(compiler_objects PRIVATE -fsanitize=fuzzer-no-link
                                                -fno-sanitize-coverage=trace-cmp)

add_custom_target(fuzzers)
foreach(name onnx model_file npy npz args_format partition)
  add_executable(fuzz_${name} tests/fuzz/${name}.c tests/fuzz/harness.c)
  target_link_libraries(fuzz_${name} ingot_internal)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
target_sources(fuzz_onnx PRIVATE tests/fuzz/onnx_mutator.c)
target_sources(fuzz_npz PRIVATE src/cli/inflate.c)
target_compile_definitions(fuzz_npz PRIVATE WITH_ZLIB=1)
target_compile_options(fuzz_npz PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz_npz ZLIB::ZLIB)

# This one also prints what `ingot inspect` does.
list(FILTER cli_sources EXCLUDE REGEX "/main.c$")
target_sources(fuzz_model_file PRIVATE ${cli_sources})
target_compile_options(fuzz_model_file PRIVATE -fsanitize=fuzzer-no-link)

# Unrolled and instrumented, the vector kernels would take many minutes to compile.
foreach(variant IN LISTS cpu_variants)
  target_compile_options(kernels_${variant} PRIVATE -O0)
endforeach()
