# The stand-in for ONNX Runtime's C library. It has a folder of its own, so that only programs that
# are pointed there get it. It defines no symbol versions: programs ask for that of the exact
# release that they were linked with, and glibc lets a library without any serve them all.
files_of(stand_in_sources *.c stand_in)
add_library(stand_in_objects OBJECT ${stand_in_sources})
add_library(ingot_stand_in SHARED $<TARGET_OBJECTS:stand_in_objects>)
target_link_libraries(ingot_stand_in PRIVATE ingot_internal)
# nodelete: a thread of RunAsync outlives its callback, after which the program may unload this.
target_link_options(ingot_stand_in PRIVATE LINKER:--exclude-libs,ALL,-z,defs,-z,nodelete)
set_target_properties(ingot_stand_in PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
                                                LIBRARY_OUTPUT_DIRECTORY stand-in)
if(SKBUILD)
  install(TARGETS ingot_stand_in LIBRARY DESTINATION ingot/lib NAMELINK_SKIP)
else()
  include(GNUInstallDirs)
  install(TARGETS ingot_stand_in LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ingot)
endif()
