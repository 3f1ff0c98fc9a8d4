#include "streams/graph.hpp"

#include <utility>

namespace ullage::detail {

Graph::~Graph() {
  end_capture();
  fence_->close();
}

Status Graph::begin_capture(Stream stream, const std::function<void()>& prepare) {
  if (stream == Stream{}) {
    return Error(ErrorCode::invalid_argument, "the default stream cannot be captured");
  }
  Status status = check_not_capturing(
      streams_.queues(), stream,
      "the stream is already being captured; call begin_capture before that begins");
  if (!status) {
    return status;
  }
  Result<std::unique_ptr<StreamHold>> hold = streams_.hold(stream);
  if (!hold) {
    return hold.error();
  }
  Timeline& timeline = (*hold)->timeline();
  if (timeline.state().graph) {
    return Error(ErrorCode::invalid_argument,
                 "begin_capture was already called for this stream; call end_capture first");
  }
  prepare();

  const std::lock_guard guard(mutex_);
  capturing_.push_back(std::move(*hold));
  streams_.begin_capture();
  timeline.set_graph(fence_);
  return {};
}

void Graph::end_capture() noexcept {
  std::unique_lock guard(mutex_);
  const std::vector<std::unique_ptr<StreamHold>> ended = std::exchange(capturing_, {});
  guard.unlock();
  for (const auto& hold : ended) {
    hold->timeline().set_graph(nullptr);
    streams_.end_capture();
  }
}

}  // namespace ullage::detail
