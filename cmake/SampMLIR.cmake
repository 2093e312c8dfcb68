# Finds LLVM/MLIR 22 and makes every target link its static archives.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "sampc needs LLVM/MLIR 22, but ${MLIR_DIR} is ${LLVM_PACKAGE_VERSION}")
endif()

# Distributions point MLIR at the shared libLLVM, which would clash with the LLVM of other
# libraries in the process, and link solvers and XML parsers that nothing here calls.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries AND target MATCHES "^(MLIR|LLVM)")
    list(TRANSFORM libraries REPLACE "^LLVM$" LLVMSupport)
    list(FILTER libraries EXCLUDE REGEX "libz3|LibXml2|LibEdit|Polly")
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()

add_library(SampLLVMHeaders INTERFACE)
target_include_directories(SampLLVMHeaders SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS}
                           ${MLIR_INCLUDE_DIRS})

# samp_use_precompiled(TARGET) gives it the precompiled header of dialect/. That file's path and
# bytes differ between build folders, so ccache is told to hash neither, and a wheel's build reuses
# the objects of build/. It still hashes the text of every header that went into the file.
function(samp_use_precompiled target)
  target_precompile_headers(${target} REUSE_FROM SampPrecompiled)
  if(SAMP_CCACHE AND SAMP_CCACHE IN_LIST CMAKE_CXX_COMPILER_LAUNCHER)
    set(header "${PROJECT_BINARY_DIR}/dialect/CMakeFiles/SampPrecompiled.dir/cmake_pch.hxx")
    file(CONFIGURE OUTPUT "${header}.pch.sum" CONTENT "LLVM ${LLVM_PACKAGE_VERSION}")
    # Unless the word -Xclang is ignored too, the path counts as its value.
    set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env
                 CCACHE_PCH_EXTSUM=1 "CCACHE_IGNOREOPTIONS=-Xclang ${header}"
                 ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
endfunction()

# samp_tablegen(TARGET FILE.td [TOOL PROGRAM] OUTPUT GENERATOR [OUTPUT GENERATOR ...])
function(samp_tablegen target source)
  cmake_parse_arguments(arg "" TOOL "" ${ARGN})
  if(NOT arg_TOOL)
    set(arg_TOOL mlir-tblgen)
  endif()
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  set(pairs ${arg_UNPARSED_ARGUMENTS})
  while(pairs)
    list(POP_FRONT pairs output generator)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${output}")
    cmake_path(GET output PARENT_PATH directory)
    file(MAKE_DIRECTORY "${directory}")
    add_custom_command(
      OUTPUT "${output}"
      COMMAND ${arg_TOOL} ${generator} ${includes} "-I${PROJECT_SOURCE_DIR}" --write-if-changed
              "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${output}" -d "${output}.d"
      DEPENDS "${source}" ${arg_TOOL}
      DEPFILE "${output}.d"
      VERBATIM)
    list(APPEND outputs "${output}")
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

# samp_interfaces(TARGET STEM) makes STEM.h.inc and STEM.cpp.inc from the op interfaces of STEM.td.
function(samp_interfaces target stem)
  samp_tablegen(${target} ${stem}.td ${stem}.h.inc -gen-op-interface-decls
                ${stem}.cpp.inc -gen-op-interface-defs)
endfunction()
