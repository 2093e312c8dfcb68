add_executable(sampc
  Array.cpp
  Bench.cpp
  BenchData.cpp
  BenchInputs.cpp
  BenchTiming.cpp
  Bundle.cpp
  Devices.cpp
  Emit.cpp
  Files.cpp
  Flags.cpp
  Help.cpp
  Inputs.cpp
  LaunchComment.cpp
  Main.cpp
  Npy.cpp
  Options.cpp
  Ptx.cpp
  Run.cpp
  Safetensors.cpp
  Stored.cpp
  Subject.cpp
  Support.cpp
  Tune.cpp)
target_include_directories(sampc PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(sampc PRIVATE SAMP_VERSION="${PROJECT_VERSION}")
target_link_libraries(sampc PRIVATE samp SampLaunch SampLLVMHeaders LLVMSupport)
target_link_options(sampc PRIVATE LINKER:--as-needed)

# Relative paths, so that a build folder or an installed tree runs from anywhere.
include(GNUInstallDirs)
file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(sampc PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/${libraries}")
install(TARGETS sampc)
