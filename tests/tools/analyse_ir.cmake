test_program(analyse_ir SOURCES tools/analyse_ir.cpp LINK torchvet_passes nlohmann_json::nlohmann_json)
