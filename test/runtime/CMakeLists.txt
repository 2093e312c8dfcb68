# The binaries run from a copy of bin/ and lib/, on a machine that has a GPU.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_library(SampRuntimeTestSupport STATIC Support.cpp)
target_link_libraries(SampRuntimeTestSupport PUBLIC samp samp_loader SampLaunch GTest::gmock_main)
# Optimising the assertions takes longer than running them.
target_compile_options(SampRuntimeTestSupport PUBLIC -O0)
target_precompile_headers(SampRuntimeTestSupport PRIVATE <gmock/gmock.h> <filesystem>)

configure_file("${PROJECT_SOURCE_DIR}/test/release/0.1/sampler.samp"
               "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/released.samp" COPYONLY)

function(samp_runtime_test name)
  add_executable(samp-${name}-tests ${ARGN})
  target_link_libraries(samp-${name}-tests PRIVATE SampRuntimeTestSupport)
  target_precompile_headers(samp-${name}-tests PRIVATE <gmock/gmock.h> <filesystem>)
  add_test(NAME ${name} COMMAND samp-${name}-tests)
endfunction()

samp_runtime_test(runtime ApiTest.cpp BundleTest.cpp CallTest.cpp DiskCacheTest.cpp
                  DynamicWidthTest.cpp ForkTest.cpp GpuTest.cpp GreenContextTest.cpp OpTableTest.cpp
                  ProgramBuilderTest.cpp RulesTest.cpp TuningFileTest.cpp)
target_sources(samp-runtime-tests PRIVATE IsolationTest.cpp
               "${PROJECT_SOURCE_DIR}/compiler/Isolation.cpp")
target_link_libraries(samp-runtime-tests PRIVATE SampLLVMHeaders LLVMSupport)
samp_tablegen(TestOpsGenerated TestOps.td TOOL samp-tblgen TestOps.cpp.inc -gen-op-table)
add_dependencies(samp-runtime-tests TestOpsGenerated)

# It has a folder of its own, so that only what links it finds it in place of the real driver.
add_library(SampMockCuda SHARED mock/MockDriver.cpp)
target_include_directories(SampMockCuda PRIVATE "${PROJECT_SOURCE_DIR}")
set_target_properties(SampMockCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mock-cuda")

samp_runtime_test(mock-cuda mock/JitTest.cpp mock/LoaderTest.cpp mock/PartitionTest.cpp
                  mock/TuningTest.cpp)
target_link_libraries(samp-mock-cuda-tests PRIVATE SampMockCuda)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(samp-mock-cuda-tests PRIVATE LINKER:--disable-new-dtags)
if(SAMP_SANITIZE)
  target_compile_definitions(samp-mock-cuda-tests PRIVATE SAMP_SANITIZE)
endif()

add_library(SampMockJitLink SHARED mock/MockJitLink.cpp)
target_include_directories(SampMockJitLink PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(SampMockJitLink PUBLIC SampMockCuda)
set_target_properties(SampMockJitLink PROPERTIES OUTPUT_NAME nvJitLink SOVERSION 12
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mock-cuda")
samp_runtime_test(mock-jitlink mock/JitLinkTest.cpp)
target_link_libraries(samp-mock-jitlink-tests PRIVATE SampMockJitLink)
target_link_options(samp-mock-jitlink-tests PRIVATE LINKER:--disable-new-dtags LINKER:--no-as-needed)

add_executable(samp-launch-cost LaunchCost.cpp)
target_link_libraries(samp-launch-cost PRIVATE samp SampLaunch)

find_path(SAMP_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(SAMP_CUDA_INCLUDE_DIR)
  add_library(SampDriverApiCheck OBJECT DriverApiCheck.cpp)
  target_include_directories(SampDriverApiCheck PRIVATE "${PROJECT_SOURCE_DIR}")
  target_include_directories(SampDriverApiCheck SYSTEM PRIVATE "${SAMP_CUDA_INCLUDE_DIR}")
endif()

# Sanitized libraries export the sanitizers' symbols, and load only into a sanitized host.
if(NOT SAMP_SANITIZE)
  add_test(NAME libraries
           COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DREADELF=${CMAKE_READELF}"
                   "-DSAMP=$<TARGET_FILE:samp>" "-DLOADER=$<TARGET_FILE:samp_loader>"
                   "-DOPTIMIZED=$<CONFIG:Release,MinSizeRel>"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/CheckLibraries.cmake")
  add_test(NAME install
           COMMAND "${CMAKE_COMMAND}" "-DBUILD=${PROJECT_BINARY_DIR}" "-DSOURCE=${PROJECT_SOURCE_DIR}"
                   "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/installed" "-DGENERATOR=${CMAKE_GENERATOR}"
                   "-DCC=${CMAKE_C_COMPILER}" "-DCXX=${CMAKE_CXX_COMPILER}"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/install/Check.cmake")
endif()
