#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/archive.h"
#include "ir/location.h"

namespace torchvet::script {

/// Maps places in an archive's generated code back to the Python that they came from.
class SourceMap {
 public:
  explicit SourceMap(const Archive& archive) : archive_(archive) {}

  /// Adds to `stack` what is known of the code at [begin, end) of a `code/` record. Scripted code
  /// gives one frame, in `function`. Traced code gives a whole stack, which replaces the earlier.
  void extend(CallStack& stack, const std::string& record, size_t begin, size_t end,
              const std::string& function);

  bool saw_trace() const { return saw_trace_; }

 private:
  /// The text of a Python function, or the stack of a traced call.
  struct Origin {
    std::string file;
    unsigned first_line = 0;
    std::string text;
    CallStack traced;

    /// TorchScript inlines `1 / x` and the like from a source of its own.
    bool is_builtin() const { return file == "<string>" && text.contains("b : Tensor) ->"); }
  };
  struct Entry {
    size_t offset;
    std::shared_ptr<const Origin> origin;
    size_t begin;
    size_t end;
  };

  std::vector<Entry> read(const std::string& record) const;
  const Entry* find(const std::string& record, size_t offset);
  static Frame frame_at(const Origin& origin, size_t begin, size_t end);
  static std::optional<Frame> near_builtin(const std::vector<Entry>& entries, const Entry& builtin);

  const Archive& archive_;
  std::map<std::string, std::vector<Entry>> entries_;
  bool saw_trace_ = false;
};

}  // namespace torchvet::script
