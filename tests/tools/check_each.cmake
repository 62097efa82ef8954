test_program(check_each SOURCES tools/check_each.cpp LINK torchvet_driver nlohmann_json::nlohmann_json)
