# Checks what the shared libraries export and need. Takes NM, READELF, SAMP, LOADER and OPTIMIZED.

function(lines_of result)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[][;]" " " text "${text}")
  string(REGEX MATCHALL "[^\n]+" lines "${text}")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

function(check_library library allowed required)
  lines_of(symbols "${NM}" --dynamic --defined-only --demangle "${library}")
  if(NOT symbols MATCHES "${required}")
    message(SEND_ERROR "${library} does not export ${required}")
  endif()
  foreach(symbol IN LISTS symbols)
    if(NOT symbol MATCHES "^[0-9a-f]+ . ${allowed}" OR symbol MATCHES "llvm::|mlir::")
      message(SEND_ERROR "${library} exports ${symbol}")
    endif()
  endforeach()

  lines_of(needed "${READELF}" --dynamic "${library}")
  list(FILTER needed INCLUDE REGEX "NEEDED.*(LLVM|MLIR|cuda|boost)")
  if(needed)
    message(SEND_ERROR "${library} needs ${needed}")
  endif()
endfunction()

check_library("${SAMP}" "samp::" "samp::topk")
check_library("${LOADER}" "samp_" "samp_program_launch")

file(SIZE "${LOADER}" bytes)
if(bytes GREATER_EQUAL 1000000 AND OPTIMIZED)
  message(SEND_ERROR "${LOADER} has ${bytes} bytes, and should stay under 1 MB")
endif()
