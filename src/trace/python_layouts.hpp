#pragma once

#include <array>
#include <cstddef>
#include <optional>

/// Where 64-bit CPython keeps what a stack is read from. Each minor release fixes its own layout.
/// The comments give the fields' names in CPython's headers.
namespace ullage::detail::trace {

struct PythonLayout {
  unsigned minor_version;

  std::optional<std::size_t> thread_c_frame;  ///< `cframe`, which then holds the next field.
  std::size_t thread_frame;                   ///< `current_frame`, or `frame`.

  std::size_t frame_caller;                ///< `previous`, or `f_back`.
  std::size_t frame_code;                  ///< `f_executable`, or `f_code`.
  std::size_t frame_instruction;           ///< `instr_ptr`, `prev_instr`, or `f_lasti`.
  std::optional<std::size_t> frame_owner;  ///< `owner`, where some frames are the interpreter's.

  std::size_t code_first_line;  ///< `co_firstlineno`.
  std::size_t code_file;        ///< `co_filename`.
  std::size_t code_function;    ///< `co_name`.
  std::size_t code_line_table;  ///< `co_linetable`.
  /// `co_code_adaptive`. Without it, a frame's instruction is an index and not a pointer.
  std::optional<std::size_t> code_instructions;

  std::size_t ascii_header;  ///< The size of `PyASCIIObject`.
  std::size_t text_header;   ///< The size of `PyCompactUnicodeObject`.
};

inline constexpr std::array<PythonLayout, 6> kPythonLayouts = {{
    {10, {}, 24, 24, 32, 96, {}, 40, 104, 112, 120, {}, 48, 72},
    {11, 56, 8, 48, 32, 56, {}, 72, 112, 120, 136, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 70, 68, 112, 120, 136, 192, 40, 56},
    {13, {}, 72, 8, 0, 56, 70, 68, 112, 120, 136, 200, 40, 56},
    {14, {}, 72, 8, 0, 56, 74, 68, 112, 120, 136, 208, 40, 56},
    {15, {}, 72, 8, 0, 56, 74, 68, 112, 120, 136, 208, 40, 56},
}};

// Offsets that are the same in every release.
inline constexpr std::size_t kObjectType = 8;
inline constexpr std::size_t kObjectLength = 16;
inline constexpr std::size_t kBytesData = 32;
inline constexpr std::size_t kTextState = 32;
inline constexpr unsigned kTextWidthBits = 0x1c;
inline constexpr unsigned kTextIsCompact = 0x20;
inline constexpr unsigned kTextIsAscii = 0x40;
inline constexpr char kFirstInterpreterOwner = 3;
inline constexpr std::size_t kReferenceTagBits = 3;

}  // namespace ullage::detail::trace
