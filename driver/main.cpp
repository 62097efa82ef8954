// The `torchvet` program. It checks archives without Python, and hands anything else to it.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "driver/command_line.h"
#include "ir/error.h"

namespace {

/// The Python that is named by the launcher, or that stands beside the command, as in a virtual
/// environment, or else the first on the path.
std::string python_for(const std::filesystem::path& command) {
  if (const char* named = std::getenv("TORCHVET_PYTHON")) return named;
  const std::filesystem::path beside = command.parent_path() / "python";
  return command.has_parent_path() && std::filesystem::exists(beside) ? beside.string() : "python3";
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): run_command_line catches what the restart throws.
int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto restart_in_python = [&] {
    std::vector<std::string> words{python_for(argv[0]), "-m", "torchvet"};
    words.insert(words.end(), arguments.begin(), arguments.end());
    std::vector<char*> pointers(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
    execvp(pointers[0], pointers.data());
    throw torchvet::InputError("this needs Python, and " + words[0] +
                               " cannot be run; set TORCHVET_PYTHON");
  };
  // Taking LibTorch's operator tables apart would cost as much as a small check.
  std::_Exit(torchvet::run_command_line(arguments, {.require = restart_in_python}));
}
