if(NOT TARGET samp_python)
  return()
endif()

samp_add_pytest_folder(engines)

# The files above take the newest vLLM. An older one runs the tests that reach what differs in it,
# afterwards, so that in CI it finds the kernels compiled.
function(samp_add_vllm_test release name selection)
  set(test engines-${name}-${release})
  add_test(NAME ${test} COMMAND "${Python_EXECUTABLE}" -m pytest -k "${selection}"
                                "${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py")
  get_test_property(engines-${name} ENVIRONMENT variables)
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 5 DEPENDS engines-${name}
                       ENVIRONMENT "${variables};SAMP_TEST_VLLM=${release}")
endfunction()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
samp_add_vllm_test(0.35 vllm_sampler "probabilistic_drafts or prompt_logprobs or (TestDrafter and not block)")
samp_add_vllm_test(0.35 vllm_engine "greedy_text or bad_arguments or vllms_log or tvm_ffi")
