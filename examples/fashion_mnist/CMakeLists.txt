find_package(ZLIB REQUIRED)
add_executable(fashion_mnist main.c idx.c networks.c report.c)
target_link_libraries(fashion_mnist PRIVATE weft::formats_static ZLIB::ZLIB m)
