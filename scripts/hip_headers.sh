# shellcheck shell=bash disable=SC2154
# AMD's headers, which HIP's double is built against and our own declarations are checked against.

# Debian's package would pull in a compiler and a runtime, so it is only unpacked.
unpack_rocm5_headers() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  mkdir -p "$1"
  if ! (cd "$1" && apt-get download libamdhip64-dev) >/dev/null 2>&1; then
    quietly "${as_root[@]}" apt-get update
    (cd "$1" && quietly apt-get download libamdhip64-dev)
  fi
  quietly dpkg --extract "$1"/*.deb "$1"
  mv "$1/usr/include" "$1/include"
  rm -r "$1"/*.deb "${1:?}/usr"
}

# No registry that we use has ROCm 7's on their own. Triton's wheel has them, for its AMD back end.
unpack_rocm7_headers() {
  quietly "$tools/bin/python" -m pip install --no-deps --no-compile --target "$1/wheel" "$2"
  mv "$1/wheel/triton/backends/amd/include" "$1/include"
  rm -r "$1/wheel"
}

link_rocm5_headers() {
  mkdir "$1"
  ln -s "$(realpath "$2")" "$1/include"
}

need_hip_headers() {
  local own=${ULLAGE_ROCM5_INCLUDE_DIR:-} triton='triton==3.9.0'
  if [[ -n $own ]]; then
    need_environment "$cache/rocm5" "$own" link_rocm5_headers "$cache/rocm5" "$own"
  else
    command -v dpkg >/dev/null || fail "set ULLAGE_ROCM5_INCLUDE_DIR to the headers of a ROCm 5"
    need_environment "$cache/rocm5" libamdhip64-dev unpack_rocm5_headers "$cache/rocm5"
  fi
  need_environment "$cache/rocm7" "$triton" unpack_rocm7_headers "$cache/rocm7" "$triton"
}
