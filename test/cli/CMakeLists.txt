include(SampPython)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*test_(.*)\\.py" "\\1" topic "${file}")
  samp_add_pytest(cli-${topic} "${file}")
endforeach()
