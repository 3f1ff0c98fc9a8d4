#include "adapters/malloc/native_code.hpp"

#include <cxxabi.h>
#include <link.h>
#include <unwind.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <thread>

#include <fmt/format.h>

#include "core/file.hpp"
#include "core/fork.hpp"

namespace ullage::detail {
namespace {

constexpr std::size_t kMostNativeFrames = 48;
constexpr std::size_t kLongestSymbol = 1024;

/// How many threads are walking the loader's list of libraries. A fork waits until none is, since
/// glibc would leave the list locked for ever in the child.
constinit std::atomic<int> library_walkers = 0;
constexpr int kForking = -1;

[[maybe_unused]] const bool forks_wait_for_walks = [] {
  const auto close = [] {
    for (int none = 0; !library_walkers.compare_exchange_weak(none, kForking); none = 0) {
      std::this_thread::yield();
    }
  };
  const auto open = [] { library_walkers = 0; };
  at_fork(close, open, open);
  return true;
}();

template <typename Walk>
void walk_libraries(Walk walk) {
  for (int count = 0; !library_walkers.compare_exchange_weak(count, count + 1);) {
    if (count == kForking) {
      count = 0;
      std::this_thread::yield();
    }
  }
  walk();
  --library_walkers;
}

template <typename Entry>
std::vector<Entry> read_entries(const File& file, Bytes offset, Bytes count) {
  std::vector<Entry> entries(count);
  const bool is_whole = file.fill_from(offset, std::as_writable_bytes(std::span(entries))).ok();
  return is_whole ? entries : std::vector<Entry>();
}

/// Where the name of the function at `offset` begins, in the table's strings.
std::optional<Bytes> find_function(const File& file, const Elf64_Shdr& table, Address offset) {
  constexpr Bytes kSymbolsPerRead = 4096;
  const Bytes count = table.sh_size / sizeof(Elf64_Sym);
  for (Bytes first = 0; first < count; first += kSymbolsPerRead) {
    for (const Elf64_Sym& symbol :
         read_entries<Elf64_Sym>(file, table.sh_offset + first * sizeof(Elf64_Sym),
                                 std::min(kSymbolsPerRead, count - first))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
          Range::sized(symbol.st_value, symbol.st_size).contains(offset)) {
        return symbol.st_name;
      }
    }
  }
  return std::nullopt;
}

/// A C++ function's name, without its result, its template's arguments and its parameters.
std::string bare_name(std::string_view signature) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  std::string name;
  for (int depth = 0; !signature.empty(); signature.remove_prefix(1)) {
    const char letter = signature.front();
    const bool is_operator = name.ends_with("operator");
    if (signature.starts_with(kUnnamed)) {
      signature.remove_prefix(kUnnamed.size() - 1);
    } else if (is_operator) {
      return name + std::string(signature.substr(0, signature.find('(', 1)));
    } else if (letter == '<' || letter == '>') {
      depth += letter == '<' ? 1 : -1;
    } else if (depth == 0 && letter == '(') {
      break;
    } else if (depth == 0 && letter == ' ') {
      name.clear();
    } else if (depth == 0) {
      name += letter;
    }
  }
  return name;
}

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      std::strncmp(name, "_Z", 2) == 0 ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr)
                                       : nullptr,
      std::free);
  return plain ? bare_name(plain.get()) : name;
}

/// It reads the file, because `dladdr` knows only exported functions, and a program has none.
std::string name_function(const std::string& path, Address offset) {
  const Result<File> file = File::open(path, File::Mode::read);
  const auto header = file ? read_entries<Elf64_Ehdr>(*file, 0, 1) : std::vector<Elf64_Ehdr>();
  const std::vector<Elf64_Shdr> sections =
      header.empty() ? std::vector<Elf64_Shdr>()
                     : read_entries<Elf64_Shdr>(*file, header[0].e_shoff, header[0].e_shnum);
  for (const Elf64_Shdr& table : sections) {
    const bool has_symbols = (table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) &&
                             table.sh_link < sections.size();
    if (const auto name = has_symbols ? find_function(*file, table, offset) : std::nullopt) {
      std::string text(kLongestSymbol, '\0');
      text.resize(file->read_at(sections[table.sh_link].sh_offset + *name, text));
      return demangled(text.c_str());
    }
  }
  return fmt::format("{:#x}", offset);
}

trace::SourcePlace place_in(const Binary& binary, Address offset) {
  using Key = std::pair<std::string, Address>;
  static constinit std::map<Key, trace::SourcePlace>* known = nullptr;
  const Key key(binary.path, offset);
  {
    const RecordsLock lock;
    known = known != nullptr ? known : new std::map<Key, trace::SourcePlace>;
    if (const auto found = known->find(key); found != known->end()) {
      return found->second;
    }
  }
  std::error_code ignored;
  const std::string path = std::filesystem::weakly_canonical(
      binary.path.empty() ? "/proc/self/exe" : binary.path, ignored);
  const trace::SourcePlace place{.file = path, .line = 0, .function = name_function(path, offset)};
  const RecordsLock lock;
  return known->try_emplace(key, place).first->second;
}

struct Unwinding {
  Address innermost = 0;
  std::array<Address, kMostNativeFrames> returns{};
  std::size_t count = 0;
};

_Unwind_Reason_Code note_frame(_Unwind_Context* context, void* data) {
  auto& stack = *static_cast<Unwinding*>(data);
  const Address address = _Unwind_GetIP(context);
  if (address != 0 && (stack.count > 0 || address == stack.innermost)) {
    stack.returns[stack.count++] = address;
  }
  return stack.count < stack.returns.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

std::optional<Binary> binary_at(const void* code) {
  struct Search {
    Address address;
    const char* path = nullptr;
    Address base = 0;
  } search{address_of(code)};
  const auto look = [](dl_phdr_info* binary, std::size_t /*size*/, void* data) {
    auto& wanted = *static_cast<Search*>(data);
    for (const Elf64_Phdr& segment : std::span(binary->dlpi_phdr, binary->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD &&
          Range::sized(binary->dlpi_addr + segment.p_vaddr, segment.p_memsz)
              .contains(wanted.address)) {
        wanted.path = binary->dlpi_name;
        wanted.base = binary->dlpi_addr;
        return 1;
      }
    }
    return 0;
  };
  walk_libraries([&] { ::dl_iterate_phdr(look, &search); });
  return search.path != nullptr ? std::optional(Binary{search.path, search.base}) : std::nullopt;
}

std::vector<trace::SourcePlace> read_native_stack(const void* innermost) {
  Unwinding stack{.innermost = address_of(innermost)};
  walk_libraries([&] { _Unwind_Backtrace(note_frame, &stack); });
  std::vector<trace::SourcePlace> frames;
  for (const Address address : std::span(stack.returns).first(stack.count)) {
    // The call is just before where it returns to, which may be in the next function.
    if (const std::optional<Binary> binary = binary_at(to_pointer(address - 1))) {
      frames.push_back(place_in(*binary, address - 1 - binary->base));
    }
  }
  return frames;
}

}  // namespace ullage::detail
