# Checks that the folder NOTICES has the full licence of all that the binaries link in. With
# WITH_PYTHON, that includes the Python binding's.

function(expect_notice name)
  file(READ "${NOTICES}/${name}.txt" text)
  foreach(phrase IN LISTS ARGN)
    string(FIND "${text}" "${phrase}" found)
    if(found EQUAL -1)
      message(FATAL_ERROR "${NOTICES}/${name}.txt lacks '${phrase}'")
    endif()
  endforeach()
endfunction()

set(apache "END OF TERMS AND CONDITIONS")
expect_notice(LLVM "LLVM Exceptions" "${apache}")
expect_notice(MLIR "LLVM Exceptions" "${apache}")
expect_notice(Boost "Boost Software License - Version 1.0" "Permission is hereby granted")
expect_notice(zlib "Mark Adler" "Permission is granted")
expect_notice(zstd "Redistribution and use")
if(WITH_PYTHON)
  expect_notice(tvm-ffi "Apache TVM" "${apache}")
endif()
