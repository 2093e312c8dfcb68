# test/cli runs the .mlir programs, and test/python the Python host.
add_executable(gpt2-top-tokens gpt2/top_tokens.cpp)
target_link_libraries(gpt2-top-tokens PRIVATE samp::samp)
set_target_properties(gpt2-top-tokens PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME example-gpt2 COMMAND gpt2-top-tokens "${CMAKE_CURRENT_SOURCE_DIR}/gpt2")
set_tests_properties(example-gpt2 PROPERTIES PASS_REGULAR_EXPRESSION
                     "city of\"\n  \" Paris\" +-92.09\n  \" London\".*four,\"\n  \" five\" +-75.20")

add_executable(serving-step serving/host.cpp)
target_link_libraries(serving-step PRIVATE samp::samp)
set_target_properties(serving-step PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME example-serving COMMAND serving-step "${CMAKE_CURRENT_SOURCE_DIR}/serving/step.mlir")
set_tests_properties(example-serving PROPERTIES PASS_REGULAR_EXPRESSION "tokens: 7 7 8 7 9 8\n")

find_package(CUDAToolkit QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h)
find_library(NCCL_LIBRARY nccl)
if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  add_executable(sharded-scores shards/host.cpp)
  target_include_directories(sharded-scores SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
  target_link_libraries(sharded-scores PRIVATE samp::samp CUDA::cudart "${NCCL_LIBRARY}")
endif()
