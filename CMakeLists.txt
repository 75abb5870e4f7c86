cmake_minimum_required(VERSION 3.18)
project(ingot VERSION 1.0.0 LANGUAGES C)

option(INGOT_TESTS "Build the C tests, which need cmocka" OFF)
option(INGOT_WERROR "Treat warnings as errors" OFF)
option(INGOT_ZLIB "Let the command read compressed .npz files, which needs zlib" ON)
option(INGOT_FUZZ "Build the fuzzers, and all else under sanitizers; needs clang" OFF)
set(INGOT_PYTHON AUTO CACHE STRING "Build the Python extension: ON, OFF, or AUTO if NumPy is found")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions stay on: they guard against wrong answers
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -Wno-psabi -ffp-contract=off -fno-math-errno
                    -ffunction-sections -fdata-sections $<$<BOOL:${INGOT_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections,-z,relro,-z,now,-z,noexecstack)
include_directories(include src)
if(INGOT_TESTS)
  add_compile_definitions(CHECK_CONTRACTS)
endif()
if(INGOT_FUZZ)
  # An empty list has NULL items, to which loops add 0. ASan catches any use of such a pointer.
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize=pointer-overflow,null
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# The files that match a pattern, at any depth in the folders of src/ that follow it.
function(files_of result pattern)
  list(TRANSFORM ARGN REPLACE "(.+)" "src/\\1/${pattern}" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

set(runtime_folders base target tensor model runtime)
files_of(runtime_sources *.c ${runtime_folders})
files_of(runtime_headers *.h ${runtime_folders} kernels)
files_of(compiler_sources *.c ir onnx passes planner codegen compiler session)
include(cmake/kernels.cmake)

# Gives the compiler a table of the contents of files, whose paths start from `root`.
function(embed_from root name files dependencies)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${files}" -DNAME=${name} -DOUTPUT=${name}.c
            -P ${PROJECT_SOURCE_DIR}/cmake/embed_files.cmake
    DEPENDS ${dependencies} cmake/embed_files.cmake
    VERBATIM)
  set(embedded_sources ${embedded_sources} ${name}.c PARENT_SCOPE)
endfunction()

macro(embed name)
  embed_from(${PROJECT_SOURCE_DIR} ${name} "${ARGN}" "${ARGN}")
endmacro()

embed_from(${PROJECT_BINARY_DIR}/kernel-libraries embedded_libraries "${kernel_library_files}"
           "${kernel_library_targets}")
embed(embedded_library_sources ${library_sources})
# What generated code and the kernel library include.
files_of(kernel_headers *.h base target tensor kernels)
embed(embedded_headers ${kernel_headers} include/ingot/runtime.h include/ingot/plugin.h)
# What --standalone builds; see compiler/standalone.h.
files_of(standalone_files *.[ch] standalone)
embed(embedded_runtime ${runtime_sources} ${runtime_headers})
embed(embedded_kernels ${builtin_sources})
embed(embedded_vector_kernels ${builtin_simd_sources})
embed(embedded_overrides ${standalone_files})

file(GLOB_RECURSE all_headers CONFIGURE_DEPENDS src/*.h include/*.h)
add_custom_command(
  OUTPUT source_digest.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=source_digest.c
          -P ${PROJECT_SOURCE_DIR}/cmake/source_digest.cmake
  DEPENDS ${runtime_sources} ${builtin_sources} ${builtin_simd_sources} ${library_sources}
          ${compiler_sources} ${all_headers}
  VERBATIM)

add_library(runtime_objects OBJECT ${runtime_sources})
add_library(compiler_objects OBJECT ${compiler_sources} ${embedded_sources} source_digest.c)
set(runtime_objects $<TARGET_OBJECTS:runtime_objects> ${kernel_objects})

# Everything, with its internal symbols, for the command line and the tests.
add_library(ingot_internal STATIC ${runtime_objects} $<TARGET_OBJECTS:compiler_objects>)
target_link_libraries(ingot_internal PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

files_of(cli_sources *.c cli)
add_executable(ingot_cli ${cli_sources})
target_link_libraries(ingot_cli ingot_internal)
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
target_compile_definitions(ingot_cli PRIVATE WITH_ZLIB=$<BOOL:${INGOT_ZLIB}>)
if(INGOT_ZLIB)
  find_package(ZLIB 1.2.9 REQUIRED)
  target_link_libraries(ingot_cli ZLIB::ZLIB)
endif()

include(cmake/stand_in.cmake)

if(NOT SKBUILD)
  include(cmake/install.cmake)
  add_executable(classify_digits examples/digits/classify.c)
  add_executable(minimal_example examples/minimal.c)
  target_link_libraries(classify_digits ingot::runtime_static)
  target_link_libraries(minimal_example ingot::runtime)
endif()

if(INGOT_PYTHON)
  include(cmake/python.cmake)
endif()

if(INGOT_FUZZ)
  include(cmake/fuzz.cmake)
endif()

if(INGOT_TESTS)
  enable_testing()
  list(PREPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.work/cmocka/usr) # from .ci/get-cmocka
  find_path(CMOCKA_HEADERS cmocka.h REQUIRED)
  find_library(CMOCKA cmocka REQUIRED)
  # Only the tests compile these, as they run. The target is never built: it tells clang-tidy of
  # them.
  file(GLOB loose_sources CONFIGURE_DEPENDS src/standalone/*.c examples/operators/*.c
       tests/c/libraries/*.c tests/released/*.c)
  add_library(loose_objects OBJECT EXCLUDE_FROM_ALL ${loose_sources})
  file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
  add_library(fuzzer_objects OBJECT ${fuzzer_sources}) # only so that they keep compiling
  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
  foreach(source IN LISTS test_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} ingot_internal ${CMOCKA})
    target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_HEADERS})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
  foreach(isa IN LISTS instruction_sets)
    add_test(NAME test_core_kernels_${isa} COMMAND test_core_kernels)
    set_tests_properties(test_core_kernels_${isa}
                         PROPERTIES ENVIRONMENT INGOT_MAX_TARGET=${${isa}_target})
  endforeach()
  # These call the library's kernels, and so need them whole.
  target_sources(test_attention_kernel PRIVATE ${whole_kernel_objects})
  target_sources(test_pool_kernel PRIVATE ${whole_kernel_objects})
  target_sources(test_product_kernels PRIVATE ${whole_kernel_objects})
  target_sources(test_recurrent_kernel PRIVATE ${whole_kernel_objects})
  target_sources(test_stand_in PRIVATE $<TARGET_OBJECTS:stand_in_objects>)
endif()
