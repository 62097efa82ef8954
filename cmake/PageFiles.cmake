# The files of the HTML report, as strings in page_files.h.
set(strings "")
foreach(entry
    kFrame=reports/page/frame.html kStyle=reports/page/page.css kScript=reports/page/page.js
    kDagre=third_party/dagre/dagre.min.js kDagreLicense=third_party/dagre/LICENSE)
  string(REPLACE "=" ";" entry ${entry})
  list(POP_FRONT entry name path)
  file(READ ${path} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  string(APPEND strings "inline constexpr const char* ${name} = R\"torchvet(${text})torchvet\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/page_files.h @ONLY
  CONTENT "#pragma once\nnamespace torchvet::page {\n@strings@}\n")
target_include_directories(torchvet_reports SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
