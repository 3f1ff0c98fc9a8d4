#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include "ullage/result.hpp"

// Objective-C from plain C++, so that building needs neither Apple's SDK nor its compiler.

namespace ullage::detail::metal {

using Object = void*;
using Selector = void*;
using Method = void (*)();

/// `BOOL` is a `signed char` on Intel, and `bool` on Apple silicon. Both come back in one byte.
using Boolean = signed char;

/// Loads the runtime and Metal, or says why it cannot. All else here requires that it succeeded.
Status load_framework();

/// The caller owns the array.
Object copy_all_devices();

Object find_class(const char* name);
Selector find_selector(const char* name);
Method find_method(Object receiver, Selector selector);

/// A selector, with the exact signature that its method must be called by.
template <typename Signature>
struct Message {
  const char* name;
};

/// As in Objective-C, a message to nil gives zero.
template <typename Reply, typename... Parameters>
Reply send(Object receiver, Message<Reply(Parameters...)> message,
           std::type_identity_t<Parameters>... arguments) {
  if (receiver == nullptr) {
    return Reply();
  }
  Selector selector = find_selector(message.name);
  using Exact = Reply (*)(Object, Selector, Parameters...);
  return reinterpret_cast<Exact>(find_method(receiver, selector))(receiver, selector, arguments...);
}

bool responds_to(Object receiver, const char* selector);

/// Copies an `NSString`.
std::string text_of(Object string);

/// Any call into Metal may autorelease, even a release, and a C++ thread has no pool of its own.
class AutoreleasePool {
 public:
  AutoreleasePool() noexcept;
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  ~AutoreleasePool();

 private:
  void* token_;
};

/// One reference to an object, or nil.
class Owned {
 public:
  Owned() = default;

  /// Takes over the result of a `new…` method or a `Copy` function.
  static Owned adopt(Object object) noexcept { return Owned(object); }
  static Owned retain(Object object) noexcept;

  Owned(const Owned& other) noexcept : Owned(retain(other.object_)) {}
  Owned(Owned&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  ~Owned();

  Owned& operator=(Owned other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  [[nodiscard]] Object get() const noexcept { return object_; }

 private:
  explicit Owned(Object object) noexcept : object_(object) {}

  Object object_ = nullptr;
};

}  // namespace ullage::detail::metal
