#pragma once

#include <sys/types.h>

#include <csignal>

namespace ullage::cli {

/// Tells a signal sent to this process alone from one sent to its whole process group.
///
/// A signal to this process must be passed on to the job. One to the group has reached it already,
/// and passing that on would turn one Ctrl-C into two. Nothing in a signal says which it was, so a
/// tiny process waits in the same group, and is asked whether it got the signal too.
class GroupWitness {
 public:
  /// The signals in question must already be blocked. If the witness cannot start, it sees nothing.
  GroupWitness() noexcept;
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;
  ~GroupWitness();

  [[nodiscard]] bool also_got(const siginfo_t& signal) const noexcept;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace ullage::cli
