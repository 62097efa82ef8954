set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only")
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# LibTorch is built without assertions, and without the type information that `vptr` needs.
target_compile_definitions(libtorch INTERFACE NDEBUG)
add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
# Hiding the symbols of static libraries would hide ASan's `malloc` from LibTorch.
set_property(TARGET llvm_support PROPERTY INTERFACE_LINK_OPTIONS "")
