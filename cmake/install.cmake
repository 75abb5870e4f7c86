# The libraries that other programs link, and their installation.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Makes NAME_shared and NAME_static, known outside as ingot::ALIAS and ingot::ALIAS_static.
function(public_library name alias description)
  add_library(${name}_shared SHARED ${ARGN})
  target_link_libraries(${name}_shared PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name}_shared PRIVATE LINKER:-z,defs)
  set_target_properties(${name}_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                                  OUTPUT_NAME ${name} EXPORT_NAME ${alias})

  # An archive has no notion of hidden names. Joining its objects into one lets them become local,
  # so that they cannot clash with a program's own.
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${CMAKE_LINKER} -r -o ${name}.o ${ARGN}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${name}.o
    DEPENDS ${name}_shared ${ARGN}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name}_static STATIC ${name}.o)
  target_link_libraries(${name}_static INTERFACE m Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name}_static PROPERTIES LINKER_LANGUAGE C OUTPUT_NAME ${name}
                                                  EXPORT_NAME ${alias}_static)

  add_library(ingot::${alias} ALIAS ${name}_shared)
  add_library(ingot::${alias}_static ALIAS ${name}_static)
  foreach(library ${name}_shared ${name}_static)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  endforeach()
  install(TARGETS ${name}_shared ${name}_static EXPORT ingot-targets)

  # The paths are relative to the file, so that the installed tree can move.
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/ingot.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

public_library(ingot_runtime runtime "Runs models that Ingot has compiled" ${runtime_objects})
public_library(ingot ingot "Compiles and runs ONNX models" ${runtime_objects}
               $<TARGET_OBJECTS:compiler_objects>)

install(TARGETS ingot_cli)
install(DIRECTORY include/ingot TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ingot-targets NAMESPACE ingot:: DESTINATION ${package_folder})
install(FILES cmake/ingot-config.cmake ${PROJECT_BINARY_DIR}/ingot-config-version.cmake
        DESTINATION ${package_folder})
