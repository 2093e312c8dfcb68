find_package(GTest REQUIRED)

add_subdirectory(bench)
add_subdirectory(cli)
add_subdirectory(emulator)
add_subdirectory(execution)
add_subdirectory(fuzz)
add_subdirectory(python)
add_subdirectory(runtime)
