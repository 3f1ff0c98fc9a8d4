# shellcheck shell=bash disable=SC2154
# Makes the folder of ./dev gpu-check, which needs no checkout and holds no link.

# copy_package BUILD FOLDER lays ullage out as its wheel does, with the check's programs added.
copy_package() {
  local program
  mkdir -p "$2"/{bin,lib}
  tar -ch -C "$1/python/ullage" --exclude=./bin --exclude=./lib . | tar -x -C "$2"
  cp -rL "$1"/lib*/{libullage.so.0,ullage} "$2/lib"
  cp "$1"/bin/{ullage,conformance_tests,ullage_cuda_cost,ullage_opencl_cost} "$2/bin"
  if command -v nvcc >/dev/null; then
    quietly nvcc -std=c++20 -Iinclude examples/cuda/thrust_sort.cu -L"$2/lib" -l:libullage.so.0 \
      -o "$2/bin/thrust_sort"
  fi
  # Each would otherwise look for libullage where it was built.
  for program in "$2"/bin/*; do
    patchelf --set-rpath "\$ORIGIN/../lib" "$program"
  done
  patchelf --force-rpath --set-rpath "\$ORIGIN/lib" "$2"/_native*.so
}

# prepare_gpu_check FOLDER
prepare_gpu_check() {
  need_test_tools
  need_python_build
  need_packages patchelf
  # This is plain Python, and so serves whichever has PyTorch there.
  need_wheels "$cache/pytest" pytest
  local programs="conformance_tests ullage_cuda_cost ullage_opencl_cost"
  target="ullage ullage_cli ullage_hooks _native $programs" \
    build tests "${with_python[@]}"

  rm -rf "$1"
  copy_package build/release "$1/python/ullage"
  cp -r "$front_packages"/* "$1/python"
  cp -r "$cache"/pytest/* "$1/python"
  sources 'tests/gpu_check' 'tests/pytorch' 'tests/python/*.py' 'bench/*.py' 'examples/*.py' \
    'docs/*.md' pyproject.toml | xargs -0 cp --parents --target-directory="$1"
  cp bench/gpu_check.py "$1/__main__.py"
  git describe --always --dirty >"$1/version.txt"
  find "$1" -name __pycache__ -prune -exec rm -r {} +
  say "$1 is ready ($(du -sh "$1" | cut -f 1)); on a machine with a GPU, run: python3 FOLDER"
}
