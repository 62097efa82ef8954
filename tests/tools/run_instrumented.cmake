test_program(run_instrumented SOURCES tools/run_instrumented.cpp LINK libtorch torchvet_checks)
target_link_options(run_instrumented PRIVATE LINKER:--no-as-needed)
