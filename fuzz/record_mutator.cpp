// Changes one record of an archive and zips it again, so that the change gets past the checksums.
// Each input stays a file that `torchvet check` can be given.

#include <caffe2/serialize/inline_container.h>
#include <llvm/ADT/StringExtras.h>

#include <nlohmann/json.hpp>
#include <random>

#include "fuzz/support.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

namespace torchvet {
namespace {

using Json = nlohmann::json;
using Random = std::minstd_rand;

constexpr size_t kMostGrowth = 256;
constexpr int64_t kEdges[] = {0, 1, 2, 3, 5, -1, -2, -7, 64, 1 << 20, INT64_MAX, INT64_MIN};

template <typename Sequence>
auto& pick(Sequence& sequence, Random& random) {
  return sequence[random() % std::size(sequence)];
}

/// Each value below `value`, with the key that it or its list stands under.
void collect(Json& value, const std::string& key, std::vector<std::pair<std::string, Json*>>& all) {
  all.emplace_back(key, &value);
  if (value.is_array()) {
    for (Json& element : value) collect(element, key + "[]", all);
  } else if (value.is_object()) {
    for (auto& [name, element] : value.get_ref<Json::object_t&>()) collect(element, name, all);
  }
}

/// Changed bytes seldom leave valid JSON. This swaps a value for another of its kind.
void mutate_json(std::string& text, Random& random) {
  Json document = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) return;
  std::vector<std::pair<std::string, Json*>> all;
  collect(document, "", all);
  const auto [key, target] = pick(all, random);
  if (target->is_number()) {
    *target = pick(kEdges, random);
  } else if (target->is_array() && !target->empty() && random() % 2 == 0) {
    target->erase(random() % target->size());
  } else if (target->is_array() && !target->empty() && random() % 2 == 0) {
    target->push_back(Json(pick(*target, random)));
  } else {
    std::erase_if(all, [&](const auto& other) { return other.first != key; });
    *target = Json(*pick(all, random).second);
  }
  text = document.dump();
}

/// Changed bytes seldom leave code that compiles. This swaps a name or a number for another.
void mutate_code(std::string& text, Random& random) {
  const auto in_word = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  std::vector<llvm::StringRef> words;
  for (llvm::StringRef rest = text; !(rest = rest.drop_until(in_word)).empty();)
    rest = rest.drop_front(words.emplace_back(rest.take_while(in_word)).size());
  if (words.empty()) return;
  const llvm::StringRef target = pick(words, random);
  const auto sign_before = [&](llvm::StringRef word) {
    return word.begin() == text.c_str() ? ' ' : word.begin()[-1];
  };
  std::erase_if(words,
                [&](llvm::StringRef word) { return sign_before(word) != sign_before(target); });
  text.replace(target.data() - text.data(), target.size(),
               llvm::isDigit(target.front()) ? std::to_string(pick(kEdges, random))
                                             : pick(words, random).str());
}

void mutate(const std::string& name, std::string& content, Random& random) {
  const bool keeps_syntax = random() % 8 != 0;
  if (keeps_syntax && name.ends_with(".json")) return mutate_json(content, random);
  if (keeps_syntax && name.ends_with(".py")) return mutate_code(content, random);
  const size_t size = content.size();
  content.resize(size + kMostGrowth);
  content.resize(LLVMFuzzerMutate(content.data(), size, content.size()));
}

std::string mutated(const Archive& archive, Random& random) {
  std::vector<std::string> names = archive.records();
  // Large records and those that hold the graph are picked more often.
  std::vector<double> weights;
  for (const std::string& name : names) {
    const bool is_graph = name.ends_with(".py") || name.ends_with("/model.json");
    weights.push_back(static_cast<double>(archive.read(name).view.size() + 1) * (is_graph ? 8 : 1));
  }
  const size_t chosen = std::discrete_distribution<size_t>(weights.begin(), weights.end())(random);

  std::string zipped;
  caffe2::serialize::PyTorchStreamWriter writer([&](const void* data, size_t size) {
    zipped.append(static_cast<const char*>(data), size);
    return size;
  });
  for (const std::string& name : names) {
    std::string content(archive.read(name).view);
    if (name == names[chosen]) mutate(name, content, random);
    writer.writeRecord(name, content.data(), content.size());
  }
  writer.writeEndOfFile();
  return zipped;
}

}  // namespace
}  // namespace torchvet

extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(char* data, size_t size,
                                                                         size_t max_size,
                                                                         unsigned seed) {
  torchvet::Random random(seed);
  try {
    const std::string zipped =
        torchvet::mutated(torchvet::Archive(torchvet::copy_of(data, size)), random);
    return zipped.size() > max_size ? size : zipped.copy(data, max_size);
  } catch (const std::exception&) {  // It is no archive any more.
    return LLVMFuzzerMutate(data, size, max_size);
  }
}
