include(SampPython)
samp_add_pytest_folder(docs)
