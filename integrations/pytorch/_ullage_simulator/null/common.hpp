#pragma once

// What the null libraries share. They are compiled without NVIDIA's headers, so a handle is a
// `void*` and an enumeration is an `int`.

constexpr int kSuccess = 0;

/// Throws an exception that names the feature, which PyTorch turns into a RuntimeError.
[[noreturn]] void not_modelled(const char* feature);

/// Gives a handle that differs from all others, and points to nothing.
int create(void** handle);

template <typename T, typename Value>
int answer(T* result, Value value) {
  *result = static_cast<T>(value);
  return kSuccess;
}
