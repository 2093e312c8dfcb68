# libFuzzer targets. They need Clang, and are built only on request: `ninja fuzzers`.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

add_custom_target(fuzzers)

# The code under test is compiled again here, since coverage has to guide the fuzzer through it.
add_library(SampFuzzing INTERFACE)
target_include_directories(SampFuzzing INTERFACE
                           $<TARGET_PROPERTY:SampLaunch,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(SampFuzzing INTERFACE -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined
                       -fno-sanitize-recover=all)

# samp_fuzzer(NAME SOURCE...) makes bin/samp-fuzz-NAME.
function(samp_fuzzer name)
  add_executable(samp-fuzz-${name} EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(samp-fuzz-${name} PRIVATE SampFuzzing)
  target_link_options(samp-fuzz-${name} PRIVATE -fsanitize=fuzzer,address,undefined)
  add_dependencies(fuzzers samp-fuzz-${name})
endfunction()

set(stored launch/Call.cpp launch/Footprint.cpp launch/Limits.cpp store/Bundle.cpp
           store/DiskCache.cpp store/Envelope.cpp store/Environment.cpp store/Files.cpp)
list(TRANSFORM stored PREPEND "${PROJECT_SOURCE_DIR}/runtime/")
add_library(SampFuzzedStore STATIC EXCLUDE_FROM_ALL ${stored})
target_link_libraries(SampFuzzedStore PRIVATE SampFuzzing)

samp_fuzzer(bundle BundleFuzzer.cpp)
samp_fuzzer(cache CacheFuzzer.cpp)
target_link_libraries(samp-fuzz-bundle PRIVATE SampFuzzedStore)
target_link_libraries(samp-fuzz-cache PRIVATE SampFuzzedStore)

# Leaves a seed in corpus/bundle and in corpus/cache of the build folder.
add_executable(samp-fuzz-seeds EXCLUDE_FROM_ALL WriteSeeds.cpp)
target_link_libraries(samp-fuzz-seeds PRIVATE SampLaunch)
add_custom_command(TARGET samp-fuzz-seeds POST_BUILD
                   COMMAND "${CMAKE_COMMAND}" -E make_directory corpus/bundle corpus/cache
                   COMMAND samp-fuzz-seeds corpus/bundle/seed corpus/cache/seed
                   WORKING_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(fuzzers samp-fuzz-seeds)

# Run it with -dict=test/fuzz/npy.dict.
set(reader Array.cpp Npy.cpp Stored.cpp Support.cpp)
list(TRANSFORM reader PREPEND "${PROJECT_SOURCE_DIR}/tools/sampc/")
samp_fuzzer(npy NpyFuzzer.cpp ${reader})
target_link_libraries(samp-fuzz-npy PRIVATE SampLLVMHeaders LLVMSupport)
add_dependencies(samp-fuzz-npy OpFunctionsGenerated)
