# Gathers the licence notices of what the binaries link in, from the packages that it came from.
include_guard(GLOBAL)

set(SAMP_NOTICES_DIR "${PROJECT_BINARY_DIR}/licenses" CACHE INTERNAL "")
file(REMOVE_RECURSE "${SAMP_NOTICES_DIR}")
file(MAKE_DIRECTORY "${SAMP_NOTICES_DIR}")
find_program(SAMP_DPKG_QUERY dpkg-query)

# samp_notice(NAME FILE [NOTICE...]) writes NAME.txt from the NOTICE files. By default that is the
# copyright file of the Debian package that holds FILE, and -DSAMP_NOTICE_NAME overrides both.
function(samp_notice name linked)
  set(notices ${ARGN})
  if(SAMP_NOTICE_${name})
    set(notices ${SAMP_NOTICE_${name}})
  elseif(NOT notices AND SAMP_DPKG_QUERY AND EXISTS "${linked}")
    # A package may list a file under either name, if links lead to it.
    file(REAL_PATH "${linked}" real)
    execute_process(COMMAND "${SAMP_DPKG_QUERY}" --search "${real}" "${linked}"
                    OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:,]+" package "${owner}")
    file(GLOB notices "/usr/share/doc/${package}/copyright")
  endif()
  if(NOT notices)
    message(WARNING "Found no licence notice for ${name}. Before you hand this build to others, "
                    "give its path with -DSAMP_NOTICE_${name}=FILE.")
    return()
  endif()

  set(text "")
  foreach(notice IN LISTS notices)
    file(READ "${notice}" part)
    string(APPEND text "${part}\n")
  endforeach()
  # Debian only points to the text of a common licence.
  string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" common "${text}")
  list(REMOVE_DUPLICATES common)
  foreach(licence IN LISTS common)
    if(EXISTS "${licence}")
      file(READ "${licence}" part)
      string(APPEND text "---- ${licence} ----\n${part}\n")
    endif()
  endforeach()
  file(WRITE "${SAMP_NOTICES_DIR}/${name}.txt" "${text}")
endfunction()

# The same for the first of the imported targets that exists.
function(samp_notice_of_target name)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      get_target_property(library ${target} LOCATION)
      samp_notice(${name} "${library}")
      return()
    endif()
  endforeach()
endfunction()
