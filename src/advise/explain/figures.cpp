#include "advise/explain/figures.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "advise/explain/phrases.hpp"
#include "advise/explain/quantities.hpp"
#include "advise/explain/tensor_size.hpp"

namespace ullage::detail {
namespace {

/// The words on either side of a figure.
struct Label {
  std::string_view before;
  std::string_view after{};
  bool needs_unit = true;
};

constexpr auto kRequestLabels = std::to_array<Label>({
    {"allocate"},
    {"allocating"},
    {"alloc"},
    {"alloc async"},
    {"allocation of"},
    {"asked for"},
    {"attempting to reserve"},
    {"buffer size:"},
    {"gpu memory ("},
    {"request for"},
    {"requested:"},
    {"requested size:"},
    {"unable to mmap"},
    {"size ="},
    {"(size=", "", false},
    {"of size", "", false},
    {"(needed", "", false},
    {"requested bytes of", "", false},
});

/// Some text, and the quantities in it.
class Passage {
 public:
  explicit Passage(std::string_view text) : text_(text), quantities_(find_quantities(text)) {}

  [[nodiscard]] const std::vector<Quantity>& quantities() const { return quantities_; }

  [[nodiscard]] bool has_label(const Quantity& quantity, const Label& label) const {
    return (quantity.has_unit || !label.needs_unit) &&
           ends_with_phrase(text_.substr(0, quantity.begin), label.before) &&
           skip_phrase(text_.substr(quantity.end), label.after);
  }

  /// The first figure with any of these labels.
  [[nodiscard]] std::optional<Bytes> figure(std::initializer_list<Label> labels) const {
    for (const Quantity& quantity : quantities_) {
      for (const Label& label : labels) {
        if (has_label(quantity, label)) {
          return quantity.bytes;
        }
      }
    }
    return std::nullopt;
  }

 private:
  std::string_view text_;
  std::vector<Quantity> quantities_;
};

/// Whether `exact` could have been rounded to `rounded`.
bool agrees_with(Bytes exact, Bytes rounded) {
  return std::max(exact, rounded) - std::min(exact, rounded) <= rounded / 100;
}

/// The first request after the wording, or else the last before it.
std::optional<Quantity> stated_request(const Passage& passage, std::size_t wording_begin) {
  std::optional<Quantity> request;
  for (const Quantity& quantity : passage.quantities()) {
    const auto labels_it = [&](const Label& label) { return passage.has_label(quantity, label); };
    // Old versions of PyTorch round a request down to "0GB".
    if (quantity.bytes > 0 &&
        std::any_of(kRequestLabels.begin(), kRequestLabels.end(), labels_it)) {
      request = quantity;
      if (quantity.end > wording_begin) {
        break;
      }
    }
  }
  return request;
}

/// The exact count if there is one, else the size of the tensor, else the rounded figure.
std::optional<Bytes> read_request(const OomMessage& message) {
  const Passage passage(message.core());
  const std::optional<Quantity> stated = stated_request(passage, message.wording_begin);
  const std::optional<Bytes> of_tensor = tensor_size(message.core());
  if (!stated) {
    return of_tensor;
  }
  if (!stated->is_rounded) {
    return stated->bytes;
  }
  for (const Quantity& quantity : passage.quantities()) {
    const bool is_count = quantity.has_unit ||
                          passage.has_label(quantity, {"rounded to", "", false}) ||
                          passage.has_label(quantity, {"of size", "", false});
    if (is_count && !quantity.is_rounded && agrees_with(quantity.bytes, stated->bytes)) {
      return quantity.bytes;
    }
  }
  return of_tensor && agrees_with(*of_tensor, stated->bytes) ? *of_tensor : stated->bytes;
}

/// PyTorch's allocators for devices, in every version's words.
void read_pytorch_figures(const Passage& passage, OomFigures& figures) {
  if (!figures.requested) {
    // The asynchronous allocator gives it some lines down.
    figures.requested = passage.figure({{"requested:"}});
  }
  figures.capacity = passage.figure({{"total capacity of"},
                                     {"total capacty of"},
                                     {"", "total capacity"},
                                     {"device limit:"},
                                     {"max allowed:"}});
  figures.free = passage.figure({{"of which", "is free"}, {";", "free"}, {"according to cuda):"}});
  figures.allocated = passage.figure({{"", "is allocated by pytorch"},
                                      {"", "already allocated"},
                                      {"currently allocated:"},
                                      {"mps allocated:"}});
  figures.in_private_pools = passage.figure({{"", "allocated in private pools"}}).value_or(0);
  figures.in_process = passage.figure({{"this process has"}});
  figures.allowed = passage.figure({{"", "allowed;"}, {"memory fraction):"}});
  figures.outside = passage.figure({{"other allocations:"}});

  const std::optional<Bytes> reserved = passage.figure({{"", "reserved in total"}});
  const Bytes spare = excess_over(reserved.value_or(0), figures.allocated.value_or(kUnlimited));
  figures.cached = passage.figure({{"", "is reserved by pytorch but unallocated"}, {";", "cached"}})
                       .value_or(spare);
}

}  // namespace

OomFigures read_figures(const OomMessage& message) {
  OomFigures figures;
  figures.requested = read_request(message);

  const Wording& wording = *message.wording;
  const Passage passage(message.from_wording());
  if (wording.source.starts_with("pytorch") && wording.place == OomPlace::device) {
    read_pytorch_figures(passage, figures);
  } else if (wording.source == "ullage") {
    figures.capacity = passage.figure({{"the device has only"}});
    figures.allocated = passage.figure({{"while", "is live"}});
    figures.allowed = passage.figure({{"a budget of"}});
  } else if (wording.source == "cupy") {
    figures.allocated = passage.figure({{"allocated so far:"}});
    figures.allowed = passage.figure({{"limit set to:"}});
  } else if (wording.source == "jax") {
    figures.capacity = passage.figure({{"of", "hbm"}, {"hbm capacity"}});
  }
  return figures;
}

}  // namespace ullage::detail
