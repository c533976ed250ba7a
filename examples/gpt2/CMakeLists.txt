find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
add_executable(gpt2 main.c model.c tokenizer.c)
target_link_libraries(gpt2 PRIVATE weft::formats_static ${JANSSON_LIBRARY} ${PCRE2_LIBRARY})
