# shellcheck shell=bash
# Runs the presets of CMakePresets.json.

# Compilers take a twelfth less time with their heaps on huge pages.
huge_heap=glibc.malloc.hugetlb=1

# configure PRESET FOLDER [CMAKE OPTION...] does nothing if FOLDER was last configured in that way.
# Ninja notices every other reason to configure again.
configure() {
  local preset=$1 folder=$2 stamp
  stamp="$* CI=${CI:-} $(cksum <CMakePresets.json)"
  if [[ $(cat "$folder/.options" 2>/dev/null) != "$stamp" ]]; then
    rm -f "$folder/.options"
    # CMake forgets a preset's options when the compiler changes. Presets add up in build/release.
    [[ $folder == build/release ]] || rm -f "$folder/CMakeCache.txt"
    quietly cmake --preset "$preset" "${@:3}"
    echo "$stamp" >"$folder/.options"
  fi
}

# Passes Ninja's output on, but its status line only once in each tenth of the build.
thin_out_progress() {
  local line tenth shown=0
  while IFS= read -r line; do
    if [[ $line =~ ^\[([0-9]+)/([0-9]+)\] ]]; then
      tenth=$((10 * BASH_REMATCH[1] / BASH_REMATCH[2]))
      ((tenth == shown)) || echo "$line"
      shown=$tenth
    elif [[ $line != "ninja: no work to do." ]]; then
      echo "$line"
    fi
  done
}

# build PRESET [CMAKE OPTION...] builds what $target lists, or else the preset's own targets.
build() {
  local folder=build/$1 targets
  [[ $1 != tests && $1 != bench ]] || folder=build/release
  read -ra targets <<<"${target:+--target $target}"
  need_build_tools
  configure "$1" "$folder" "${@:2}"
  say "building $folder"
  local command=(env GLIBC_TUNABLES="$huge_heap"
    cmake --build --preset "$1" --parallel "$(nproc)" "${targets[@]}")
  if [[ -t 2 ]]; then
    "${command[@]}"
  else
    "${command[@]}" | thin_out_progress
  fi >&2 || fail "the build of $folder failed"
}

# run_ctest PRESET
run_ctest() {
  ctest --preset "$1" --parallel "$(nproc)"
}
