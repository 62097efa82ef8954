// The part of the command that has LibTorch and no Python. `torchvet` starts it for archives.

#include <cstdlib>

#include "driver/command_line.h"

int main(int argc, char** argv) {
  // Taking LibTorch's operator tables apart would cost as much as a small check.
  std::_Exit(torchvet::run_command_line({argv + 1, argv + argc}, {}));
}
