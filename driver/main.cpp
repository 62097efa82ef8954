// The `torchvet` program. Loading LibTorch takes longer than many a check, so this has none: it
// answers what it can, and hands the rest to torchvet-engine or to Python.

#include <llvm/ADT/STLExtras.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "driver/request.h"
#include "driver/terminal.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

/// The Python that is named by the launcher, or that stands beside the command, as in a virtual
/// environment, or else the first on the path.
std::string python_for(const fs::path& command) {
  if (const char* named = std::getenv("TORCHVET_PYTHON")) return named;
  const fs::path beside = command.parent_path() / "python";
  return command.has_parent_path() && fs::exists(beside) ? beside.string() : "python3";
}

[[noreturn]] void hand_over(const Request& request, const char* command, const Strings& arguments) {
  // Beside other workers or other programs, idle threads that spin make a check ten times as slow.
  setenv("OMP_WAIT_POLICY", "passive", /*replace=*/0);
  Strings words = request.needs_python()
                      ? Strings{python_for(command), "-m", "torchvet"}
                      : Strings{fs::read_symlink("/proc/self/exe").replace_filename(ENGINE_NAME)};
  llvm::append_range(words, arguments);
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execvp(pointers[0], pointers.data());
  throw InputError(
      request.needs_python()
          ? format("this needs Python, and {0} cannot be run; set TORCHVET_PYTHON", words[0])
          : format("{0} cannot be run ({1}); install torchvet again", words[0], strerror(errno)));
}

}  // namespace
}  // namespace torchvet

int main(int argc, char** argv) {
  using namespace torchvet;
  try {
    const Strings arguments(argv + 1, argv + argc);
    if (auto given = parse_arguments(arguments))
      hand_over(Request(std::move(*given)), argv[0], arguments);
    return std::cout.flush() ? kClean : kFailed;
  } catch (const std::exception& error) {
    complain(error.what());
    return kFailed;
  }
}
