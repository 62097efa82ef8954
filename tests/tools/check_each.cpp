// Runs many torchvet commands and starts LibTorch only once.
//
//   check_each ARCHIVE OUTPUT SECONDS MEGABYTES
//
// Each line of standard input is a JSON list of arguments. The command runs in a forked process,
// within that much processor time and memory, and prints to OUTPUT. The answer is a line with its
// wait status and peak memory in megabytes. Reading ARCHIVE first fills LibTorch's lazy tables.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "driver/command_line.h"
#include "driver/pipeline.h"

// NOLINTNEXTLINE(bugprone-exception-escape): a test that is set up wrongly may as well abort.
int main(int argc, char** argv) {
  if (argc != 5) return 2;
  torchvet::list_tensors({argv[1]}, {});
  const rlimit seconds{std::stoul(argv[3]), RLIM_INFINITY};
  const rlimit bytes{std::stoul(argv[4]) << 20, RLIM_INFINITY};
  for (std::string line; std::getline(std::cin, line);) {
    if (fork() == 0) {
      const int output = creat(argv[2], S_IRUSR | S_IWUSR);
      dup2(output, STDOUT_FILENO);
      dup2(output, STDERR_FILENO);
      setrlimit(RLIMIT_CPU, &seconds);
      setrlimit(RLIMIT_DATA, &bytes);
      std::_Exit(torchvet::run_command_line(nlohmann::json::parse(line), {}));
    }
    int status = 0;
    rusage used{};
    wait3(&status, 0, &used);
    std::cout << status << ' ' << used.ru_maxrss / 1024 << '\n' << std::flush;
  }
}
