#include "driver/workers.h"

#include <fcntl.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/raw_ostream.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <fstream>
#include <system_error>

#include "driver/terminal.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPollMilliseconds = 50;
constexpr int kPipeBytes = 1 << 16;
/// A worker's message ends in one of these.
constexpr char kResult = 'R';
constexpr char kFailure = 'F';
constexpr const char* kOutOfMemory =
    "it ran out of memory; give a smaller example, or use --static";

std::string message_of(const Task& task) {
  try {
    return task.run() + kResult;
  } catch (const InputError& error) {
    return error.what() + std::string(1, kFailure);
  } catch (const std::bad_alloc&) {
    return kOutOfMemory + std::string(1, kFailure);
  } catch (const std::exception& error) {
    // LibTorch's allocator throws its general error.
    if (llvm::StringRef(error.what()).contains("can't allocate memory"))
      return kOutOfMemory + std::string(1, kFailure);
    return format("torchvet failed ({0}); please report this", first_line(error.what())) + kFailure;
  } catch (...) {
    return "the model's code ended the check; make it run on its own first" +
           std::string(1, kFailure);
  }
}

[[noreturn]] void work(const Task& task, int pipe, pid_t parent, const WorkerOptions& options) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(EXIT_FAILURE);
  // When memory runs out, the kernel is to end a worker and not the command or the user's programs.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  Interruption::leave_to_parent();
  const std::string message = message_of(task);
  options.leave();
  llvm::raw_fd_ostream(pipe, /*shouldClose=*/false) << message;
  std::_Exit(EXIT_SUCCESS);
}

/// A running task. Its process does not outlive it.
class Worker {
 public:
  Worker(size_t index, const Task& task, const WorkerOptions& options)
      : index_(index), limit_(task.limit) {
    std::array<int, 2> ends{};
    const pid_t parent = getpid();
    process_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? options.fork() : -1;
    if (process_ < 0) throw std::system_error(errno, std::generic_category(), "no process starts");
    if (process_ == 0) work(task, ends[1], parent, options);
    close(ends[1]);
    pipe_ = ends[0];
    // A process that the model has started may keep the pipe open for ever.
    fcntl(pipe_, F_SETFL, O_NONBLOCK);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    if (!status_ && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
    close(pipe_);
  }

  size_t index() const { return index_; }
  pollfd event() const { return {pipe_, POLLIN, 0}; }

  /// Takes in what has come, and says whether the task is over.
  bool is_over() {
    if (int status = 0; waitpid(process_, &status, WNOHANG) == process_) status_ = status;
    std::array<char, kPipeBytes> buffer{};
    for (ssize_t count = 0; (count = read(pipe_, buffer.data(), buffer.size())) > 0;)
      message_.append(buffer.data(), count);
    return status_ || Clock::now() - start_ > limit_;
  }

  /// Whether more memory or more of the cores might have changed the outcome. A search stops at
  /// half of the time.
  bool was_starved() const { return was_killed() || (Clock::now() - start_) * 2 > limit_; }

  TaskResult outcome() const {
    if (!status_) {
      return {.failure = format("not done after {0} s; raise --timeout, or give a smaller example",
                                limit_.count())};
    }
    if (was_killed()) return {.failure = kOutOfMemory};
    if (WIFSIGNALED(*status_)) {
      return {.failure = format("checking it crashed ({0}); if PyTorch can load and run it, please "
                                "report this, and else save it again",
                                strsignal(WTERMSIG(*status_)))};
    }
    if (*status_ != 0 || message_.empty()) {
      return {.failure = format("its process ended with status {0} before the check was done",
                                WEXITSTATUS(*status_))};
    }
    std::string content = message_.substr(0, message_.size() - 1);
    return message_.back() == kResult ? TaskResult{std::move(content)}
                                      : TaskResult{.failure = std::move(content)};
  }

  bool had_company = false;

 private:
  bool was_killed() const {
    return status_ && WIFSIGNALED(*status_) && WTERMSIG(*status_) == SIGKILL;
  }

  size_t index_;
  std::chrono::seconds limit_;
  Clock::time_point start_ = Clock::now();
  pid_t process_;
  int pipe_;
  std::string message_;
  std::optional<int> status_;
};

class Pool {
 public:
  Pool(const std::vector<Task>& tasks, const WorkerOptions& options)
      : tasks_(tasks),
        options_(options),
        outcomes_(tasks.size(), {.failure = "not checked, since the command was interrupted"}) {}

  /// Returns the tasks that the others may have starved.
  std::deque<size_t> run(std::deque<size_t> pending, unsigned at_once) {
    std::deque<size_t> starved;
    std::vector<std::unique_ptr<Worker>> workers;
    while (true) {
      for (; !pending.empty() && workers.size() < at_once && !Interruption::flag();
           pending.pop_front()) {
        workers.push_back(std::make_unique<Worker>(pending[0], tasks_[pending[0]], options_));
      }
      if (workers.empty()) return starved;
      std::vector<pollfd> events;
      for (const auto& worker : workers) {
        worker->had_company |= workers.size() > 1;
        events.push_back(worker->event());
      }
      poll(events.data(), events.size(), kPollMilliseconds);
      std::erase_if(workers, [&](const auto& worker) {
        if (!worker->is_over()) return false;
        outcomes_[worker->index()] = worker->outcome();
        if (worker->had_company && worker->was_starved()) {
          starved.push_back(worker->index());
        } else {
          ++done_;
        }
        return true;
      });
      options_.waiting(done_);
    }
  }

  std::vector<TaskResult> finish() && { return std::move(outcomes_); }

 private:
  const std::vector<Task>& tasks_;
  const WorkerOptions& options_;
  std::vector<TaskResult> outcomes_;
  size_t done_ = 0;
};

}  // namespace

std::vector<TaskResult> run_in_workers(const std::vector<Task>& tasks,
                                       const WorkerOptions& options) {
  // If it is inherited as ignored, a worker's status is thrown away.
  std::signal(SIGCHLD, SIG_DFL);
  std::deque<size_t> all;
  for (size_t index = 0; index < tasks.size(); ++index) all.push_back(index);
  Pool pool(tasks, options);
  pool.run(pool.run(all, options.at_once), 1);
  return std::move(pool).finish();
}

}  // namespace torchvet
