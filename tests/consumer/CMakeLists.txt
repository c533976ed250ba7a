# A user's project, built by check.sh against an installed weft.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)
find_package(weft 0.1 REQUIRED)

add_executable(shared main.c)
target_link_libraries(shared PRIVATE weft::weft)

add_executable(static main.c)
target_link_libraries(static PRIVATE weft::weft_static)

configure_file(main.c main.cpp COPYONLY)
add_executable(cxx ${PROJECT_BINARY_DIR}/main.cpp)
target_link_libraries(cxx PRIVATE weft::weft)

foreach(library formats formats_static)
  add_executable(${library} formats.c)
  target_link_libraries(${library} PRIVATE weft::${library})
endforeach()
