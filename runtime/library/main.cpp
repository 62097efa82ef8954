// libtorchvet_checks: linking it lets a C++ program load instrumented TorchScript.

#include "runtime/checks.h"

namespace {

__attribute__((constructor)) void register_on_load() { torchvet::register_checks(); }

}  // namespace
