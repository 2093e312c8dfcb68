# A user's project, which sees only the installed copy. Check.cmake adds the GPT-2 example.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

find_package(samp 0.1 REQUIRED)

add_executable(cpp_host gpt2/top_tokens.cpp)
target_link_libraries(cpp_host PRIVATE samp::samp)

add_executable(c_host ListBundle.c)
set_target_properties(c_host PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(c_host PRIVATE samp::loader)
