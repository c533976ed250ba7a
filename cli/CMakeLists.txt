# The weft command, a client of the public API.
file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
add_executable(weft_cli ${cli_sources})
target_compile_definitions(weft_cli PRIVATE _GNU_SOURCE)
target_link_libraries(weft_cli PRIVATE weft::formats_static Threads::Threads)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS weft_cli)
