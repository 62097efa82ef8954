find_package(GTest REQUIRED)
add_custom_target(tests)

function(test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  add_dependencies(tests ${name})
endfunction()

test_program(unit_tests SOURCES unit/*.cpp
  LINK torchvet_passes torchvet_reports GTest::gmock GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE IR_TESTS="${CMAKE_CURRENT_SOURCE_DIR}/ir")
test_program(probe_tests SOURCES probe/*.cpp LINK torchvet_runtime GTest::gtest_main)

include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(probe_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# Programs that the Python tests call.
file(GLOB tools CONFIGURE_DEPENDS tools/*.cmake)
foreach(tool ${tools})
  include(${tool})
endforeach()
