find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

file(GLOB test_sources CONFIGURE_DEPENDS *.c support/*.c shim/*.c)
file(GLOB shim_headers CONFIGURE_DEPENDS shim/*.hpp)
weft_embed(test_sources ${shim_headers})

add_executable(weft_tests ${test_sources})
target_link_libraries(weft_tests PRIVATE weft_formats_static weft_internal PkgConfig::criterion)
# Kernels compiled for the shim call back into the program.
set_target_properties(weft_tests PROPERTIES ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# For support/allocations.c.
foreach(function malloc calloc realloc aligned_alloc posix_memalign strdup)
  target_link_options(weft_tests PRIVATE LINKER:--wrap=${function})
endforeach()
target_compile_definitions(weft_tests PRIVATE TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")

# Unlike a RUNPATH, an RPATH also serves the needs of Criterion's libraries in a pack.
target_link_options(weft_tests PRIVATE LINKER:--disable-new-dtags)

# A locale with a decimal comma, which generated source must not follow.
add_custom_command(OUTPUT comma/LC_NUMERIC COMMAND localedef -i de_DE -f ISO-8859-1 ./comma)
target_sources(weft_tests PRIVATE comma/LC_NUMERIC)
target_compile_definitions(weft_tests PRIVATE TEST_LOCALES="${CMAKE_CURRENT_BINARY_DIR}")

add_test(NAME weft_tests COMMAND weft_tests)
