# Installs a build, moves the installed tree, and uses it from a project outside the source tree.
# Takes BUILD, SOURCE, WORK, GENERATOR, CC and CXX.

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${WORK}" RESULT_VARIABLE code
                  OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT code EQUAL 0)
    message(FATAL_ERROR "${ARGN} failed:\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect_output pattern)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "expected ${pattern}, got:\n${output}")
  endif()
endfunction()

file(REMOVE_RECURSE "${WORK}")
file(COPY "${CMAKE_CURRENT_LIST_DIR}/" "${SOURCE}/examples/gpt2" DESTINATION "${WORK}/project")
set(ENV{SAMP_CACHE_DIR} "${WORK}/cache")

run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${WORK}/staged")
file(RENAME "${WORK}/staged" "${WORK}/prefix")
set(NOTICES "${WORK}/prefix/share/doc/samp/licenses")
include("${CMAKE_CURRENT_LIST_DIR}/CheckNotices.cmake")
run("${CMAKE_COMMAND}" -S project -B build -G "${GENERATOR}" "-DCMAKE_PREFIX_PATH=${WORK}/prefix"
    "-DCMAKE_C_COMPILER=${CC}" "-DCMAKE_CXX_COMPILER=${CXX}")
run("${CMAKE_COMMAND}" --build build)

run(build/cpp_host project/gpt2)
expect_output("\" Paris\"")

run(prefix/bin/sampc bundle argmax --cols 64 --name best -o sampler.samp)
run(build/c_host sampler.samp)
expect_output("^best\n$")

file(REMOVE_RECURSE "${WORK}")
