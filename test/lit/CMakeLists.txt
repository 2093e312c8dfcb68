find_program(SAMP_LIT NAMES lit llvm-lit HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)

add_test(NAME lit COMMAND "${SAMP_LIT}" --verbose --succinct --no-progress-bar
    "--path=${LLVM_TOOLS_BINARY_DIR}" "--param=build=${PROJECT_BINARY_DIR}"
    "${CMAKE_CURRENT_SOURCE_DIR}")
