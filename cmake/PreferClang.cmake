# A toolchain file that picks Clang 22, if it is installed and CMAKE_CXX_COMPILER is not set.
find_program(SAMP_CLANG clang-22)
find_program(SAMP_CLANGXX clang++-22)
if(SAMP_CLANG AND SAMP_CLANGXX AND NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER "${SAMP_CLANG}")
  set(CMAKE_CXX_COMPILER "${SAMP_CLANGXX}")
endif()
