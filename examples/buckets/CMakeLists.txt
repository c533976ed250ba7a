add_executable(buckets main.c)
target_link_libraries(buckets PRIVATE weft::formats_static m)
set_target_properties(buckets PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
