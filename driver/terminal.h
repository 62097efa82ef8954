#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <string>
#include <thread>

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

  static const std::atomic<bool>& flag();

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

/// Ends the program with status 2 if it lives for too long. Loops have limits of their own; this
/// also ends a single operator that would take for ever.
class Watchdog {
 public:
  Watchdog(std::chrono::seconds limit, std::string last_words);

 private:
  std::timed_mutex alive_;
  std::jthread thread_;
  std::unique_lock<std::timed_mutex> lock_{alive_};
};

}  // namespace torchvet
