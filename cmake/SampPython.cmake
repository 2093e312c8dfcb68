# Finds the Python that runs tests and locates tvm-ffi: the project's .venv, unless one is given.
include_guard(GLOBAL)

if(NOT Python_EXECUTABLE AND EXISTS "${PROJECT_SOURCE_DIR}/.venv/bin/python")
  set(Python_EXECUTABLE "${PROJECT_SOURCE_DIR}/.venv/bin/python" CACHE FILEPATH "Python 3.10+")
endif()

# Adds the test PREFIX-NAME for each test_NAME.py in the current folder, against this build.
function(samp_add_pytest_folder prefix)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file IN LISTS files)
    string(REGEX REPLACE ".*/test_(.*)\\.py" "${prefix}-\\1" name "${file}")
    add_test(NAME ${name} COMMAND "${Python_EXECUTABLE}" -m pytest "${file}")
    # pytest's status is 5 when it skips the whole file.
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5 ENVIRONMENT
        "SAMP_BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
  endforeach()
endfunction()
