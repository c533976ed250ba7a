# A project of its own, which needs nvcc and an installed weft.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "")
project(particles LANGUAGES CUDA)
find_package(weft 0.1 REQUIRED)

add_executable(particles particles.cu)
target_compile_features(particles PRIVATE cuda_std_17)
target_link_libraries(particles PRIVATE weft::weft)
