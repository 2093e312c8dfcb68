# Builds inside the project, or on its own against an installed copy.
cmake_minimum_required(VERSION 3.25)
project(samp_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(samp REQUIRED)
endif()

add_executable(gpt2-top-tokens gpt2/top_tokens.cpp)
target_link_libraries(gpt2-top-tokens PRIVATE samp::samp)
set_target_properties(gpt2-top-tokens PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

enable_testing()
add_test(NAME example-gpt2 COMMAND gpt2-top-tokens "${CMAKE_CURRENT_SOURCE_DIR}/gpt2")
set_tests_properties(example-gpt2 PROPERTIES PASS_REGULAR_EXPRESSION
                     "city of\"\n  \" Paris\" +-92.09\n  \" London\".*four,\"\n  \" five\" +-75.20")
