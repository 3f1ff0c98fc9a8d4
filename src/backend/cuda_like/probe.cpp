#include "backend/cuda_like/gpu_context.hpp"
#include "backend/cuda_like/gpu_pages.hpp"

namespace ullage::detail::cuda_like {
namespace {

class Probe {
 public:
  Probe(const Gpu& gpu, Mapper mapper)
      : gpu_(gpu), page_size_(mapper.granularity()), pages_(std::move(mapper), /*limit=*/0) {}

  ~Probe() {
    if (stream_ != nullptr) {
      gpu_.try_call(gpu_.api.destroy_stream, stream_);
    }
  }

  Status run() {
    for (const auto step : {&Probe::prepare, &Probe::work_across_two_pages, &Probe::move_one,
                            &Probe::read_both, &Probe::give_pages_back}) {
      if (Status status = (this->*step)(); !status) {
        return status;
      }
    }
    return pages_.release(pages(0, 3));
  }

 private:
  static constexpr unsigned char kMark = 0x5c;

  [[nodiscard]] Range pages(Bytes first, Bytes count) const noexcept {
    return Range::sized(start_ + first * page_size_, count * page_size_);
  }

  /// Waits even if the call failed, so that no page is unmapped under its work.
  template <typename Signature, typename... Arguments>
  Status queue_and_wait(const DriverFunction<Signature>& function, Arguments... arguments) {
    const Status queued = gpu_.call(function, arguments..., stream_);
    const Status waited = gpu_.call(gpu_.api.synchronize_stream, stream_);
    return queued ? waited : queued;
  }

  Status prepare() {
    const Result<Address> address = pages_.reserve(3 * page_size_);
    if (!address) {
      return address.error();
    }
    start_ = *address;
    return gpu_.call(gpu_.api.create_stream, &stream_, kStreamNonBlocking);
  }

  /// A driver checks the size of each kind of transfer in its own way, so all are tried.
  Status work_across_two_pages() {
    const Api& api = gpu_.api;
    const Address across = pages(0, 1).end - 1;
    std::array<unsigned char, 2> bytes{};
    Status status = pages_.commit(pages(0, 2));
    status = status ? queue_and_wait(api.upload, across, bytes.data(), bytes.size()) : status;
    status = status ? queue_and_wait(api.fill, across, kMark, bytes.size()) : status;
    status = status ? queue_and_wait(api.copy, start_, across, bytes.size()) : status;
    return status ? queue_and_wait(api.download, bytes.data(), across, bytes.size()) : status;
  }

  Status move_one() {
    const Status status = pages_.decommit(pages(1, 1));
    return status ? pages_.commit(pages(2, 1)) : status;
  }

  Status read_both() {
    for (const Address byte : {pages(0, 1).end - 1, pages(2, 1).begin}) {
      unsigned char seen = 0;
      if (Status status = queue_and_wait(gpu_.api.download, &seen, byte, std::size_t{1}); !status) {
        return status;
      }
      if (seen != kMark) {
        return Error(ErrorCode::unavailable, "a page lost its contents when it was mapped again");
      }
    }
    return {};
  }

  Status give_pages_back() {
    // With the hole filled, a driver that claims to unmap runs has one to unmap.
    Status status = gpu_.features.unmaps_runs ? pages_.commit(pages(1, 1)) : Status();
    status = status ? pages_.decommit(pages(0, 3)) : status;
    if (!status || gpu_.features.release_is_trusted) {
      return status;
    }
    const Result<Bytes> before = gpu_.free_bytes();
    pages_.drop_spares();
    const Result<Bytes> after = before ? gpu_.free_bytes() : before;
    if (!after) {
      return after.error();
    }
    // Half is enough, since others use the device meanwhile.
    if (*after < *before + page_size_) {
      return Error(ErrorCode::unavailable, "the driver keeps the memory of released pages");
    }
    return {};
  }

  const Gpu& gpu_;
  const Bytes page_size_;
  GpuPages pages_;
  Address start_ = 0;
  StreamHandle stream_ = nullptr;
};

}  // namespace

Status probe_virtual_memory(const Gpu& gpu, HandleKind kind) {
  const RelaxedCapture relaxed(gpu);
  Result<Mapper> mapper = Mapper::create(gpu, kind);
  if (!mapper) {
    return mapper.error();
  }
  return Probe(gpu, std::move(*mapper)).run();
}

}  // namespace ullage::detail::cuda_like
