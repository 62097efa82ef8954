find_package(GTest REQUIRED)
add_custom_target(tests)

function(test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  add_dependencies(tests ${name})
endfunction()

# Programs that the Python tests call.
file(GLOB tools CONFIGURE_DEPENDS tools/*.cmake)
foreach(tool ${tools})
  include(${tool})
endforeach()
