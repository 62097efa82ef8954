#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <string>

namespace torchvet {

/// Prints one line on standard error.
void complain(const std::string& message);

/// For as long as it lives, the first Ctrl-C sets a flag and the second ends the program.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// Workers see it too.
  static const std::atomic<bool>& flag();
  /// A terminal sends Ctrl-C to the workers as well, where it must not count a second time.
  static void leave_to_parent();

 private:
  struct sigaction outer_{};
};

/// A line on a terminal that says what long work is doing. It is erased at the end.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void show(const std::string& text);
  void erase();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool shown_ = false;
};

}  // namespace torchvet
