add_executable(samp-opt main.cpp)
set_target_properties(samp-opt PROPERTIES EXCLUDE_FROM_ALL "$<NOT:$<BOOL:${SAMP_BUILD_TESTS}>>")
target_link_libraries(samp-opt PRIVATE SampCompiler SampDialects MLIROptLib)
