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

void* MemoryResource::do_allocate(std::size_t bytes, std::size_t alignment) {
  // The standard wants a distinct address even for zero bytes.
  const Result<Block> block = pool_.allocate(std::max<std::size_t>(bytes, 1), {}, alignment);
  if (!block) {
    throw ExplainedBadAlloc(block.error());
  }
  return block->data();
}

void MemoryResource::do_deallocate(void* address, std::size_t /*bytes*/,
                                   std::size_t /*alignment*/) {
  if (const Status status = pool_.deallocate(address); !status) {
    detail::say(status.error().what());
  }
}

bool MemoryResource::do_is_equal(const std::pmr::memory_resource& other) const noexcept {
  const auto* resource = dynamic_cast<const MemoryResource*>(&other);
  return resource != nullptr && resource->pool_ == pool_;
}

}  // namespace ullage
