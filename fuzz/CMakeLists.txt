# Of what includes LibTorch, only the readers: each such file is slow to compile with sanitizers.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB readers CONFIGURE_DEPENDS ${root}/frontend/*.cpp ${root}/frontend/export/*.cpp ${root}/frontend/script/*.cpp)
add_library(fuzz_readers STATIC ${readers} ${root}/bridge/interception.cpp ${root}/bridge/model.cpp ${root}/bridge/operators.cpp
  ${root}/bridge/values.cpp)
target_link_libraries(fuzz_readers PUBLIC torchvet_passes libtorch nlohmann_json::nlohmann_json)

add_executable(fuzz_ir ir.cpp)
target_link_libraries(fuzz_ir PRIVATE torchvet_ir)

add_library(fuzz_model_target OBJECT model.cpp)
add_library(fuzz_mutator OBJECT record_mutator.cpp)
target_link_libraries(fuzz_model_target PUBLIC fuzz_readers)
target_link_libraries(fuzz_mutator PUBLIC fuzz_readers)

# Without the mutator, the bytes of the zip file itself change. With it, those of one record do.
add_executable(fuzz_zip)
target_link_libraries(fuzz_zip PRIVATE fuzz_model_target)
add_executable(fuzz_model)
target_link_libraries(fuzz_model PRIVATE fuzz_model_target fuzz_mutator)
add_executable(fuzz_example example.cpp)
target_link_libraries(fuzz_example PRIVATE fuzz_mutator)

add_custom_target(fuzzers DEPENDS fuzz_ir fuzz_zip fuzz_model fuzz_example)
