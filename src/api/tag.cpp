#include "ullage/tag.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "process/job.hpp"

namespace ullage {
namespace {

using detail::DevicePool;
using detail::Pauser;
using detail::Tag;

/// One pause or resume of every pool that has the tag. Unless it is finished, it is cancelled.
class EveryPool {
 public:
  using Cancel = void (Pauser::*)(Tag) noexcept;

  EveryPool(Tag tag, Cancel cancel) : tag_(tag), cancel_(cancel) {
    for (const std::shared_ptr<DevicePool>& pool : living_) {
      if (!pool->is_inherited() && pool->pause_steps().has_tag(tag)) {
        pools_.push_back(pool.get());
      }
    }
  }
  EveryPool(const EveryPool&) = delete;
  EveryPool& operator=(const EveryPool&) = delete;

  ~EveryPool() {
    for (std::size_t index = 0; index < begun_; ++index) {
      (pools_[index]->pauser().*cancel_)(tag_);
    }
  }

  template <typename Begin>
  Status begin(std::string_view verb, Begin step) {
    for (DevicePool* pool : pools_) {
      ++begun_;
      if (const Status status = step(pool->pauser()); !status) {
        const std::string what =
            fmt::format("cannot {} {} on {}", verb, detail::quote(*tag_), pool->display_name());
        return detail::with_prefix(what, status.error());
      }
    }
    return {};
  }

  template <typename Finish>
  void finish(bool is_pause, Finish step) noexcept {
    for (DevicePool* pool : pools_) {
      step(pool->pauser());
    }
    if (detail::Job* job = detail::Job::find()) {
      job->reporter().note_pause(tag_, is_pause);
    }
    begun_ = 0;
  }

 private:
  const std::vector<std::shared_ptr<DevicePool>> living_ = DevicePool::living();
  const std::lock_guard<std::mutex> guard_{detail::pausing_mutex()};
  Tag tag_;
  Cancel cancel_;
  std::vector<DevicePool*> pools_;
  std::size_t begun_ = 0;
};

}  // namespace

ScopedTag::ScopedTag(std::string_view name)
    : outer_(detail::ThreadTag::exchange(detail::make_tag(name).value())) {}

ScopedTag::~ScopedTag() {
  detail::ThreadTag::exchange(outer_);
}

Result<std::uint64_t> pause(std::string_view tag, WhilePaused contents) {
  const Result<Tag> found = detail::find_tag(tag);
  if (!found) {
    return found.error();
  }
  EveryPool pools(*found, &Pauser::cancel_pause);
  const Status status = pools.begin("pause", [&](Pauser& pauser) {
    return pauser.begin_pause(*found, contents == WhilePaused::keep);
  });
  if (!status) {
    return status.error();
  }
  std::uint64_t released = 0;
  pools.finish(/*is_pause=*/true, [&](Pauser& pauser) { released += pauser.finish_pause(*found); });
  return released;
}

Status resume(std::string_view tag) {
  const Result<Tag> found = detail::find_tag(tag);
  if (!found) {
    return found.error();
  }
  EveryPool pools(*found, &Pauser::cancel_resume);
  Status status =
      pools.begin("resume", [&](Pauser& pauser) { return pauser.begin_resume(*found); });
  if (status) {
    pools.finish(/*is_pause=*/false, [&](Pauser& pauser) { pauser.finish_resume(*found); });
  }
  return status;
}

}  // namespace ullage
