#include "launcher/group_witness.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/file.hpp"

namespace ullage::cli {
namespace {

struct Question {
  int number;
  pid_t sender;
};

/// `pkill ullage` or `pkill -f "ullage run"` must not reach the witness, or it would look like a
/// signal to the group, and never be passed on.
void change_name() {
  constexpr const char* kName = "signal-witness";
  ::prctl(PR_SET_NAME, kName);
  const std::size_t size = detail::read_text("/proc/self/cmdline").value_or("").size();
  if (size > 0) {
    std::memset(program_invocation_name, 0, size);
    std::strncpy(program_invocation_name, kName, size - 1);
  }
}

bool take_pending(Question question) {
  sigset_t wanted;
  ::sigemptyset(&wanted);
  ::sigaddset(&wanted, question.number);
  // Long enough for a service manager that signals each process in turn.
  const timespec timeout{.tv_sec = 0, .tv_nsec = 30'000'000};
  siginfo_t signal{};
  return ::sigtimedwait(&wanted, &signal, &timeout) > 0 && signal.si_pid == question.sender;
}

[[noreturn]] void answer_questions(int socket) {
  // Holding these would keep the job's pipes open.
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (standard != socket) {
      ::close(standard);
    }
  }
  Question question{};
  while (::recv(socket, &question, sizeof question, 0) == sizeof question) {
    const bool answer = take_pending(question);
    ::send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
  }
  ::_exit(0);
}

}  // namespace

GroupWitness::GroupWitness() noexcept {
  std::array<int, 2> sockets{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    return;
  }
  pid_ = ::fork();
  if (pid_ == 0) {
    ::close(sockets[0]);
    change_name();
    answer_questions(sockets[1]);
  }
  ::close(sockets[1]);
  socket_ = sockets[0];
}

GroupWitness::~GroupWitness() {
  if (socket_ >= 0) {
    ::close(socket_);
  }
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
}

bool GroupWitness::also_got(const siginfo_t& signal) const noexcept {
  const Question question{signal.si_signo, signal.si_pid};
  bool answer = false;
  return ::send(socket_, &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
         ::recv(socket_, &answer, sizeof answer, 0) == sizeof answer && answer;
}

}  // namespace ullage::cli
