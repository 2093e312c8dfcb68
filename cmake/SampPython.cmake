# Finds the Python that runs tests and locates tvm-ffi: the project's .venv, unless one is given.
include_guard(GLOBAL)

if(NOT Python_EXECUTABLE AND EXISTS "${PROJECT_SOURCE_DIR}/.venv/bin/python")
  set(Python_EXECUTABLE "${PROJECT_SOURCE_DIR}/.venv/bin/python" CACHE FILEPATH "Python 3.10+")
endif()

# samp_add_pytest(NAME PATH): a test that runs pytest on PATH against this build.
function(samp_add_pytest name path)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME ${name} COMMAND Python::Interpreter -m pytest "${path}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "SAMP_BUILD_DIR=${PROJECT_BINARY_DIR}")
endfunction()
