cmake_minimum_required(VERSION 3.22)
project(weft VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(CUDAToolkit)

file(GLOB sources CONFIGURE_DEPENDS base/*.c graph/*.c fusion/*.c kernels/*.c runtime/*.c)

# kernels/device/scalar.h becomes the string wf_source_scalar_h.
file(GLOB device_headers CONFIGURE_DEPENDS kernels/device/*)
foreach(header IN LISTS device_headers)
  cmake_path(GET header FILENAME name)
  string(MAKE_C_IDENTIFIER "wf_source_${name}" symbol)
  add_custom_command(
    OUTPUT ${symbol}.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${header} -DOUTPUT=${symbol}.c -DSYMBOL=${symbol}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${header} cmake/embed.cmake)
  list(APPEND sources ${symbol}.c)
endforeach()

add_library(weft_static STATIC ${sources})
target_include_directories(weft_static PUBLIC include . ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(weft_static PRIVATE _GNU_SOURCE WF_VERSION="${PROJECT_VERSION}"
                                               WF_CUDA=$<BOOL:${CUDAToolkit_FOUND}>)
target_compile_options(weft_static PRIVATE -Wall -Wextra -ffp-contract=off)
target_link_libraries(weft_static PUBLIC OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
