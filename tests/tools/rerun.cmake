test_program(rerun SOURCES tools/rerun.cpp LINK torchvet_frontend torchvet_runtime)
