add_executable(samp-generate Cpp.cpp Generate.cpp Main.cpp Python.cpp Tables.cpp)
target_link_libraries(samp-generate PRIVATE SampOpSpecs SampLLVMHeaders LLVMSupport)
# It runs for a moment, and optimising it would take longer than all its runs.
target_compile_options(samp-generate PRIVATE -O0)

# samp_generate(WHAT FILE)
function(samp_generate what output)
  cmake_path(GET output PARENT_PATH directory)
  file(MAKE_DIRECTORY "${directory}")
  add_custom_command(OUTPUT "${output}" COMMAND samp-generate ${what} "${output}"
                     DEPENDS samp-generate VERBATIM)
endfunction()

set(declarations "${PROJECT_BINARY_DIR}/runtime/include/samp/ops.h.inc")
set(definitions "${PROJECT_BINARY_DIR}/runtime/ops/Ops.cpp.inc")
samp_generate(cpp-declarations "${declarations}")
samp_generate(cpp-definitions "${definitions}")
add_custom_target(OpFunctionsGenerated DEPENDS "${declarations}" "${definitions}")

# Rewrites the tables in the docs. A test checks that this would change nothing.
set(commands)
foreach(page cpp ops python)
  set(page "${PROJECT_SOURCE_DIR}/docs/${page}.md")
  list(APPEND commands COMMAND samp-generate tables "${page}" "${page}")
endforeach()
add_custom_target(update-docs ${commands} VERBATIM)
