# libweft_formats, a client of the public API. It is apart so that the core needs none of these libraries.
find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)
set(formats_pc_requires jansson libprotobuf-c)
find_library(JANSSON_LIBRARY jansson REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)
set(formats_libraries ${JANSSON_LIBRARY} ${PROTOBUF_C_LIBRARY} m)

add_custom_command(
  OUTPUT schema.pb-c.c schema.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/onnx --c_out=. schema.proto
  DEPENDS onnx/schema.proto)

file(GLOB formats_sources CONFIGURE_DEPENDS *.c onnx/*.c)
add_library(weft_formats_objects OBJECT ${formats_sources} schema.pb-c.c)
target_include_directories(weft_formats_objects PRIVATE ../include ..)
target_include_directories(weft_formats_objects SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR} ${PROTOBUF_C_INCLUDE_DIR}
                                                               ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(weft_formats_objects PRIVATE _GNU_SOURCE)

foreach(suffix "" _static)
  string(COMPARE EQUAL "${suffix}" "" BUILD_SHARED_LIBS)
  add_library(weft_formats${suffix} $<TARGET_OBJECTS:weft_formats_objects>)
  add_library(weft::formats${suffix} ALIAS weft_formats${suffix})
  target_link_libraries(weft_formats${suffix} PUBLIC weft${suffix} PRIVATE ${formats_libraries})
  set_target_properties(
    weft_formats${suffix}
    PROPERTIES OUTPUT_NAME weft_formats EXPORT_NAME formats${suffix}
               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
set_target_properties(
  weft_formats PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                          INSTALL_RPATH $ORIGIN)

if(NOT SKBUILD)
  install(TARGETS weft_formats weft_formats_static EXPORT weft-targets)
  list(JOIN formats_pc_requires " " formats_pc_requires)
  configure_file(weft-formats.pc.in weft-formats.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weft-formats.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
