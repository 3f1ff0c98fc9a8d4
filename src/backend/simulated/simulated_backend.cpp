#include "backend/simulated/simulated_backend.hpp"

namespace ullage::detail {

Bytes SimulatedBackend::address_room() const {
  return device_.address_space == kUnlimited ? kUnlimited : device_.address_space - reserved_;
}

Result<Address> SimulatedBackend::reserve(Bytes size) {
  if (size > address_room() || size > kMaxSize - next_address_) {
    return Error(ErrorCode::out_of_memory, "the simulated device has no more addresses");
  }
  const Address address = next_address_;
  next_address_ += size;
  reserved_ += size;
  return address;
}

Status SimulatedBackend::release(Range range) {
  reserved_ -= range.size();
  return {};
}

Status SimulatedBackend::commit(Range range) {
  if (range.size() > device_.capacity - committed_) {
    return Error(ErrorCode::out_of_memory, "the simulated device is full");
  }
  committed_ += range.size();
  return {};
}

Status SimulatedBackend::decommit(Range range) {
  committed_ -= range.size();
  return {};
}

MoveOutcome SimulatedBackend::move(Range /*from*/, Address /*to*/) {
  return MoveOutcome::moved;
}

}  // namespace ullage::detail
