if(NOT TARGET samp_python)
  return()
endif()

samp_add_pytest_folder(shipped)
