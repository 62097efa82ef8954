#pragma once

#include <map>

#include "runtime/monitor/account.h"
#include "runtime/monitor/monitor.h"
#include "runtime/monitor/progress.h"

namespace torchvet::monitor {

/// A parameter of a watched model or optimizer, or this rank's shard of one.
struct Weight {
  at::Tensor value;
  at::Tensor gradient;
  bool requires_grad = false;
};

/// What stays true of a parameter from step to step.
struct WeightEntry {
  std::string name;
  std::vector<size_t> optimizers;
  bool is_declared_frozen = false;
};

/// The training run as a watch sees it.
class Trainee {
 public:
  Trainee() = default;
  Trainee(const Trainee&) = delete;
  Trainee& operator=(const Trainee&) = delete;
  virtual ~Trainee() = default;

  /// One for each entry that the watch was last given.
  virtual std::vector<Weight> weights() = 0;
  virtual std::vector<at::Tensor> buffers() = 0;
  virtual std::vector<std::string> buffer_names() = 0;
  /// Throws, unless the ranks of a job have to agree first.
  virtual void stop(Incident incident) = 0;
  /// Has the ranks agree, in place of a step that all of them skipped.
  virtual void meet() = 0;
};

/// Checks the loss, the gradients, the buffers and the parameters of a run around each step.
class Watch final : public StepListener, public std::enable_shared_from_this<Watch> {
 public:
  Watch(std::unique_ptr<Trainee> trainee, int64_t patience);
  ~Watch() override;

  Trainee& trainee() { return *trainee_; }
  Monitor& monitor() { return *monitor_; }
  bool has_entries() const { return !tracked_.empty(); }
  void set_entries(std::vector<WeightEntry> entries);
  /// Comes before training. A buffer that is not finite then is a mask or a placeholder.
  void note_masks();
  /// It follows the calling thread's operators. While it is paused, frozen parameters may change.
  void set_running(bool is_running);

  /// Reads the devices' slots. `skip_flag` is GradScaler's for a fused optimizer, or undefined.
  /// `is_repeat` is for a closure that one step calls again.
  void before_step(size_t optimizer, const at::Tensor& skip_flag, bool is_repeat);
  void begin_update();
  /// `is_plain_arithmetic` says that the update cannot make a NaN without raising a flag.
  void after_step(size_t optimizer, bool is_plain_arithmetic);
  /// Looks at the frozen parameters and the buffers a last time.
  void finish();
  void check_output(const std::string& name, const at::Tensor& output, Interval allowed,
                    const std::string& module_path);

  /// Of the parameters that were looked at since the last call.
  ProgressByName take_progress() { return std::exchange(progress_, {}); }

  void loss_is_spoiled(const Outcome& loss, SiteId site) override;
  void scale_was_updated(const at::Tensor& scale, const at::Tensor& skip_flag) override;

 private:
  struct History {
    std::optional<uint64_t> fingerprint;
    int64_t version = 0;
    int64_t steps = 0;  ///< Since the fingerprint.
    uint8_t bits = 0;
    bool may_be_infinite = false;
  };
  struct Tracked {
    WeightEntry entry;
    History history;

    bool is_in(size_t optimizer) const;
  };

  std::vector<Outcome> read(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint);
  void review(Tracked& tracked, const Weight& weight, const Outcome& outcome);
  void check_buffers(c10::ArrayRef<Outcome> outcomes);
  /// Returns whether it reported one.
  bool check_weights(SiteId site);
  void report_gradient(const std::string& name, const Outcome& outcome,
                       const OriginPtr& last_in_backward, const std::string& consequence);
  void report_collapse(double scale);
  void report(const std::string& damage, const OriginPtr& origin, SiteId site, const char* rule,
              const std::string& tensor);
  void report_weight(const std::string& name, const Summary& seen, const char* when, SiteId site);

  std::unique_ptr<Trainee> trainee_;
  int64_t patience_;
  std::shared_ptr<Monitor> monitor_ = Monitor::of_this_thread();
  std::vector<Tracked> tracked_;
  std::map<std::string, Summary> buffers_at_start_;
  ProgressByName progress_;
  bool has_own_flags_ = false;
  FloatFlags::Threads update_threads_ = FloatFlags::Threads::WithWorkers;
  bool has_read_since_scaling_ = false;
  bool has_reported_since_step_ = false;
};

}  // namespace torchvet::monitor
