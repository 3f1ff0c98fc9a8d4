#include "ullage/memory_resource.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "core/log.hpp"

namespace ullage {
namespace {

class ExplainedBadAlloc final : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it is kept for its message.
  explicit ExplainedBadAlloc(Error error) noexcept : error_(std::move(error)) {}

  [[nodiscard]] const char* what() const noexcept override { return error_.what(); }

 private:
  Error error_;
};

}  // namespace

void* detail::allocate_or_throw(const Pool& pool, std::size_t bytes, Stream stream,
                                std::size_t alignment) {
  const Result<Block> block = pool.allocate(bytes, stream, alignment);
  if (!block) {
    throw ExplainedBadAlloc(block.error());
  }
  if (bytes != 0 && block->data() == nullptr) {
    static_cast<void>(pool.deallocate(*block, stream));
    throw ExplainedBadAlloc(
        Error(ErrorCode::invalid_argument, "the memory of " + pool.device().info().name +
                                               " has no addresses, so no container can use it"));
  }
  return block->data();
}

void detail::deallocate_or_report(const Pool& pool, void* address, Stream stream) noexcept {
  if (const Status status = pool.deallocate(address, stream); !status) {
    say(status.error().what());
  }
}

void* MemoryResource::do_allocate(std::size_t bytes, std::size_t alignment) {
  // The standard wants a distinct address even for zero bytes.
  return detail::allocate_or_throw(pool_, std::max<std::size_t>(bytes, 1), {}, alignment);
}

void MemoryResource::do_deallocate(void* address, std::size_t /*bytes*/,
                                   std::size_t /*alignment*/) {
  detail::deallocate_or_report(pool_, address, {});
}

bool MemoryResource::do_is_equal(const std::pmr::memory_resource& other) const noexcept {
  const auto* resource = dynamic_cast<const MemoryResource*>(&other);
  return resource != nullptr && resource->pool_ == pool_;
}

}  // namespace ullage
