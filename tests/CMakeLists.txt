find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

file(GLOB test_sources CONFIGURE_DEPENDS *.c support/*.c shim/*.c)
file(GLOB shim_headers CONFIGURE_DEPENDS shim/*.hpp)
weft_embed(test_sources ${shim_headers})

add_executable(weft_tests ${test_sources})
target_link_libraries(weft_tests PRIVATE weft_static weft_internal PkgConfig::criterion)
set_target_properties(weft_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# `./run pack` puts Criterion's libraries in lib/. Unlike a RUNPATH, an RPATH serves their needs too.
set_target_properties(weft_tests PROPERTIES BUILD_RPATH "$ORIGIN/lib")
target_link_options(weft_tests PRIVATE LINKER:--disable-new-dtags)

add_test(NAME weft_tests COMMAND weft_tests)
