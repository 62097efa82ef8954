#include "driver/terminal.h"

#include <sys/mman.h>
#include <unistd.h>

#include <iostream>
#include <utility>

#include "reports/text.h"

namespace torchvet {
namespace {

constexpr std::chrono::milliseconds kQuietTime{500};
constexpr const char* kEraseLine = "\r\x1b[K";

std::atomic<bool>& interrupted() {
  static auto* const flag = [] {
    void* shared = mmap(nullptr, sizeof(std::atomic<bool>), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw std::bad_alloc();
    return new (shared) std::atomic<bool>(false);
  }();
  return *flag;
}

}  // namespace

void complain(const std::string& message) {
  std::cerr << "torchvet: " << printable(message) << '\n';
}

Interruption::Interruption() {
  interrupted() = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted() = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, &outer_);
}

Interruption::~Interruption() { sigaction(SIGINT, &outer_, nullptr); }

const std::atomic<bool>& Interruption::flag() { return interrupted(); }

// Unlike SIG_IGN, a handler is not passed on to the programs that a model starts.
void Interruption::leave_to_parent() {
  std::signal(SIGINT, [](int) {});
}

void Progress::show(const std::string& text) {
  if (isatty(STDERR_FILENO) == 0 || std::chrono::steady_clock::now() - start_ < kQuietTime) return;
  std::cerr << kEraseLine + printable(text) + " (Ctrl-C reports what is known)" << std::flush;
  shown_ = true;
}

void Progress::erase() {
  if (std::exchange(shown_, false)) std::cerr << kEraseLine << std::flush;
}

}  // namespace torchvet
