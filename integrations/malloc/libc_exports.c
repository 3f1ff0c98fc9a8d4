#include "malloc/libc_exports.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "malloc/large.h"
#include "symbols.h"

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF keeps addresses as numbers. */

static struct {
  void (*free)(void* block);
  void* (*realloc)(void* block, size_t size);
  size_t (*usable_size)(void* block);
} glibc;

static void guarded_free(void* block) {
  if (!free_if_large(block)) {
    glibc.free(block);
  }
}

static void* guarded_realloc(void* block, size_t size) {
  return size_if_large(block) != 0 ? resize_large(block, size, CALLER) : glibc.realloc(block, size);
}

static size_t guarded_usable_size(void* block) {
  const size_t size = size_if_large(block);
  return size != 0 ? size : glibc.usable_size(block);
}

static const void* table_of(const struct link_map* library, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = library->l_ld;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
    ++entry;
  }
  return entry->d_tag == tag ? (const void*)entry->d_un.d_ptr : NULL;
}

/* Looks a name up in the library's GNU hash table, as the loader does. */
static Elf64_Sym* find_export(const struct link_map* library, const char* name) {
  const uint32_t* table = table_of(library, DT_GNU_HASH);
  if (table == NULL) {
    return NULL;
  }
  uint32_t hash = 5381;
  for (const char* letter = name; *letter != '\0'; ++letter) {
    hash = hash * 33 + (unsigned char)*letter;
  }
  const uint32_t* buckets = table + 4 + (size_t)table[2] * 2;
  const uint32_t* chain = buckets + table[0] - table[1];
  Elf64_Sym* symbols = (Elf64_Sym*)table_of(library, DT_SYMTAB);
  const char* names = table_of(library, DT_STRTAB);
  for (uint32_t index = buckets[hash % table[0]]; index != 0; ++index) {
    if (strcmp(names + symbols[index].st_name, name) == 0) {
      return &symbols[index];
    }
    if ((chain[index] & 1U) != 0) {
      break;
    }
  }
  return NULL;
}

/* Older libraries keep their symbols in the same segment as their code, which is the first. */
static int protection_of_symbols(const struct link_map* library) {
  const Elf64_Ehdr* header = (const Elf64_Ehdr*)library->l_addr;
  const Elf64_Phdr* segment = (const Elf64_Phdr*)(library->l_addr + header->e_phoff);
  while (segment->p_type != PT_LOAD) {
    ++segment;
  }
  return PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

static bool redirect(const struct link_map* library, const char* name, const void* function) {
  Elf64_Sym* symbol = find_export(library, name);
  if (symbol == NULL) {
    return false;
  }
  const size_t page_size = (size_t)getpagesize();
  void* page = (void*)((uintptr_t)&symbol->st_value / page_size * page_size);
  const int protection = protection_of_symbols(library);
  if (mprotect(page, page_size, protection | PROT_WRITE) != 0) {
    return false;
  }
  symbol->st_value = (uintptr_t)function - library->l_addr;
  (void)mprotect(page, page_size, protection);
  return true;
}

bool guard_libc_exports(void* libc) {
  struct link_map* library = NULL;
  return dlinfo(libc, RTLD_DI_LINKMAP, (void*)&library) == 0 && library->l_addr != 0 &&
         LINK(glibc.free, libc, "free") && LINK(glibc.realloc, libc, "realloc") &&
         LINK(glibc.usable_size, libc, "malloc_usable_size") &&
         redirect(library, "free", guarded_free) && redirect(library, "realloc", guarded_realloc) &&
         redirect(library, "malloc_usable_size", guarded_usable_size);
}

/* NOLINTEND(performance-no-int-to-ptr) */
