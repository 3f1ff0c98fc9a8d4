// The pool against the bare driver on opencl:0, in one context and on one queue. Prints JSON.

#include <CL/cl.h>

#include <iostream>

#include <ullage/ullage.hpp>

#include "race.hpp"

namespace ullage::bench {
namespace {

constexpr std::size_t kMiB = 1 << 20;

class OpenClRaces {
 public:
  explicit OpenClRaces(std::size_t size) : host_(size, std::byte{1}) {}

  nlohmann::ordered_json first_write() {
    const auto pooled = [&] {
      const Block block = pool_.allocate(host_.size(), stream_).value();
      finish(pool_.upload(host_, block, stream_));
      must(pool_.deallocate(block, stream_));
    };
    const auto bare = [&] {
      cl_mem buffer = create_buffer();
      write(buffer);
      must(clReleaseMemObject(buffer));
    };
    return race({{"ullage", pooled}, {"driver", bare}}, rounds());
  }

  void add_copies(nlohmann::ordered_json& results) {
    const Block first = pool_.allocate(host_.size(), stream_).value();
    const Block second = pool_.allocate(host_.size(), stream_).value();
    cl_mem bare_first = create_buffer();
    cl_mem bare_second = create_buffer();
    const auto add = [&](const char* name, auto pooled, auto bare) {
      results[name] = race({{"ullage", [&] { finish(pooled()); }}, {"driver", bare}}, rounds());
    };
    add(
        "upload", [&] { return pool_.upload(host_, first, stream_); }, [&] { write(bare_first); });
    add(
        "copy", [&] { return pool_.copy(first, second, stream_); },
        [&] {
          finish(clEnqueueCopyBuffer(queue_, bare_first, bare_second, 0, 0, host_.size(), 0,
                                     nullptr, nullptr));
        });
    add(
        "download", [&] { return pool_.download(second, host_, stream_); },
        [&] {
          finish(clEnqueueReadBuffer(queue_, bare_second, CL_FALSE, 0, host_.size(), host_.data(),
                                     0, nullptr, nullptr));
        });
    must(clReleaseMemObject(bare_first));
    must(clReleaseMemObject(bare_second));
  }

 private:
  [[nodiscard]] std::size_t rounds() const { return host_.size() <= kMiB ? 401 : 21; }

  [[nodiscard]] cl_mem create_buffer() const {
    auto* context = static_cast<cl_context>(device_.native_context().value());
    cl_int code = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, host_.size(), nullptr, &code);
    must(code);
    return buffer;
  }

  void write(cl_mem buffer) {
    finish(clEnqueueWriteBuffer(queue_, buffer, CL_FALSE, 0, host_.size(), host_.data(), 0, nullptr,
                                nullptr));
  }

  void finish(const Status& queued) const {
    must(queued);
    must(device_.synchronize(stream_));
  }

  void finish(cl_int queued) const {
    must(queued);
    must(clFinish(queue_));
  }

  std::vector<std::byte> host_;
  Pool pool_ = Pool::create({.device = "opencl:0"}).value();
  Device device_ = pool_.device();
  HeldStream stream_ = device_.create_stream().value();
  cl_command_queue queue_ = static_cast<cl_command_queue>(stream_.handle());
};

}  // namespace
}  // namespace ullage::bench

int main(int argc, char** argv) try {
  using namespace ullage::bench;
  if (argc != 2) {
    std::cerr << "usage: ullage_opencl_cost MEBIBYTES\n";
    return 2;
  }
  OpenClRaces races(std::stoul(argv[1]) * kMiB);
  nlohmann::ordered_json document;
  document["model"] = ullage::Device::open("opencl:0").value().info().model;
  document["cases"]["allocate, first write, free"] = races.first_write();
  races.add_copies(document["cases"]);
  std::cout << document << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
