foreach(example logprobs softcap_topk moe_router grouped_router entropy)
  set(path "${PROJECT_SOURCE_DIR}/examples/${example}.mlir")
  file(READ "${path}" ${example})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
endforeach()
configure_file(Examples.h.in Examples.h @ONLY)

find_package(Boost 1.74 REQUIRED CONFIG)

add_executable(samp-execution-tests
  support/Array.cpp
  support/Builder.cpp
  support/BuilderEdits.cpp
  support/Checks.cpp
  support/Data.cpp
  support/DeviceTest.cpp
  support/Distribution.cpp
  support/Edits.cpp
  support/Elementwise.cpp
  support/Reference.cpp
  support/Runner.cpp
  support/Sampler.cpp
  CallsTest.cpp
  CountGeTest.cpp
  DraftOperandsTest.cpp
  EditsTest.cpp
  EntropyTest.cpp
  ExamplesTest.cpp
  FusedEditsTest.cpp
  GroupsTest.cpp
  LayoutTest.cpp
  LengthsTest.cpp
  LimitsTest.cpp
  LogprobsTest.cpp
  OverwriteTest.cpp
  ProgramTest.cpp
  RandomProgramTest.cpp
  RangeTest.cpp
  ReadsTest.cpp
  RejectRandomTest.cpp
  SampleTest.cpp
  ShardsTest.cpp
  SizesTest.cpp
  SpeculativeTest.cpp
  StatisticsTest.cpp
  TopkTest.cpp
  TourTest.cpp
  TreeTest.cpp
  TruncateTest.cpp
  UnsortedTest.cpp)
target_include_directories(samp-execution-tests PRIVATE "${PROJECT_SOURCE_DIR}"
                           "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(samp-execution-tests PRIVATE samp Boost::headers GTest::gtest_main)
target_precompile_headers(samp-execution-tests PRIVATE <gtest/gtest.h> <random>)
# Relative, so that bin/ and lib/ can be copied to a machine with a GPU.
set_target_properties(samp-execution-tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

set(shards 4)
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  add_test(NAME execution-${shard} COMMAND samp-execution-tests --gtest_brief=1)
  set_property(TEST execution-${shard} PROPERTY ENVIRONMENT GTEST_TOTAL_SHARDS=${shards}
               GTEST_SHARD_INDEX=${index} "SAMP_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
endforeach()
