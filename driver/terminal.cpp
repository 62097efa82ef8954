#include "driver/terminal.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include "reports/text.h"

namespace torchvet {
namespace {

constexpr std::chrono::milliseconds kQuietTime{500};
constexpr const char* kEraseLine = "\r\x1b[K";

std::atomic<bool> interrupted = false;

}  // namespace

void complain(const std::string& message) {
  std::cerr << "torchvet: " << printable(message) << '\n';
}

Interruption::Interruption() {
  interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, &outer_);
}

Interruption::~Interruption() { sigaction(SIGINT, &outer_, nullptr); }

const std::atomic<bool>& Interruption::flag() { return interrupted; }

void Progress::show(const std::string& text) {
  if (isatty(STDERR_FILENO) == 0 || std::chrono::steady_clock::now() - start_ < kQuietTime) return;
  std::cerr << kEraseLine << printable(text) << " (Ctrl-C reports what is known)" << std::flush;
  shown_ = true;
}

void Progress::erase() {
  if (std::exchange(shown_, false)) std::cerr << kEraseLine << std::flush;
}

Watchdog::Watchdog(std::chrono::seconds limit, std::string last_words) {
  thread_ = std::jthread([this, limit, last_words = std::move(last_words)] {
    if (std::unique_lock(alive_, limit)) return;
    complain(last_words);
    std::_Exit(2);
  });
}

}  // namespace torchvet
