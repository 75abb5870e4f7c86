# The kernels. Those named *_simd.c are built once for each instruction set, and the runtime picks
# among them (kernels/simd/per_isa.h). All but the built-in ones are also linked into a kernel
# library for each instruction set, which the compiler embeds (kernels/library/library.h).
files_of(builtin_sources *.c kernels/builtin)
files_of(builtin_simd_sources *_simd.c kernels/builtin)
files_of(library_sources *.c kernels)
files_of(library_simd_sources *_simd.c kernels)
list(REMOVE_ITEM library_sources ${builtin_sources})
list(REMOVE_ITEM library_simd_sources ${builtin_simd_sources})
list(REMOVE_ITEM builtin_sources ${builtin_simd_sources})
set(library_table src/kernels/library/table.c)
set(library_plain_sources ${library_sources})
list(REMOVE_ITEM library_plain_sources ${library_simd_sources} ${library_table})

# The built-in kernels use only a part of these, so the runtime has a smaller build of its own
# (kernels/library/linked.h).
set(trimmed_sources attention/query_block conv/depthwise epilogue/sink gemm/microkernels/f32
                    gemm/microkernels/int16 gemm/microkernels/int8 interpreter/operations
                    pool/lines pool/pool recurrent/recurrent)
list(TRANSFORM trimmed_sources REPLACE "(.+)" "src/kernels/\\1_simd.c")
list(REMOVE_ITEM library_simd_sources ${trimmed_sources})

# Each instruction set has its flags, and the name of its target in target/target.c.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  set(baseline_target x86-64)
  set(avx2_target x86-64-v3)
  set(avx512_target x86-64-v4)
  # gcc 10 does not know the names of these levels.
  set(avx2_flags -march=x86-64 -msse4.2 -mpopcnt -mcx16 -msahf -mavx2 -mfma -mf16c -mbmi -mbmi2
                 -mlzcnt -mmovbe)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl
                   -mprefer-vector-width=512)
else()
  set(baseline_target ${CMAKE_SYSTEM_PROCESSOR})
endif()

add_library(kernels_builtin OBJECT ${builtin_sources})
add_library(kernels_plain OBJECT ${library_plain_sources})
target_compile_options(kernels_plain PRIVATE -fno-strict-aliasing)
set(kernel_objects $<TARGET_OBJECTS:kernels_builtin> $<TARGET_OBJECTS:kernels_plain>)

foreach(isa IN LISTS instruction_sets)
  add_library(kernels_builtin_${isa} OBJECT ${builtin_simd_sources} ${trimmed_sources})
  target_compile_definitions(kernels_builtin_${isa} PRIVATE LINKED_KERNELS=0)
  add_library(kernels_whole_${isa} OBJECT ${trimmed_sources})
  list(APPEND whole_kernel_objects $<TARGET_OBJECTS:kernels_whole_${isa}>)
  add_library(kernels_${isa} OBJECT ${library_simd_sources})
  list(APPEND kernel_objects $<TARGET_OBJECTS:kernels_builtin_${isa}>
       $<TARGET_OBJECTS:kernels_${isa}>)

  add_library(kernel_library_${isa} MODULE ${library_table} $<TARGET_OBJECTS:kernels_plain>
              $<TARGET_OBJECTS:kernels_${isa}> $<TARGET_OBJECTS:kernels_whole_${isa}>)
  set_target_properties(kernel_library_${isa} PROPERTIES PREFIX "" SUFFIX ""
    OUTPUT_NAME ${${isa}_target} LIBRARY_OUTPUT_DIRECTORY kernel-libraries)
  target_link_libraries(kernel_library_${isa} PRIVATE m)
  target_link_options(kernel_library_${isa} PRIVATE -nostartfiles $<$<CONFIG:Release>:-s>
                      LINKER:--build-id=none,--as-needed)
  list(APPEND kernel_library_targets kernel_library_${isa})
  list(APPEND kernel_library_files ${${isa}_target})

  foreach(part kernels_builtin_${isa} kernels_${isa} kernels_whole_${isa} kernel_library_${isa})
    target_compile_definitions(${part} PRIVATE KERNEL_ISA=${isa})
    target_compile_options(${part} PRIVATE ${${isa}_flags} -fno-strict-aliasing)
  endforeach()
endforeach()
