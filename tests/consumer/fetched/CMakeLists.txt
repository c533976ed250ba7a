# A user's project that builds weft itself, from the repository WEFT_URL at the commit WEFT_COMMIT.
cmake_minimum_required(VERSION 3.22)
project(fetched LANGUAGES C)

include(FetchContent)
set(WEFT_FORMATS OFF CACHE BOOL "")
FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG ${WEFT_COMMIT})
FetchContent_MakeAvailable(weft)

add_executable(fetched ../main.c)
target_link_libraries(fetched PRIVATE weft::weft)
