# shellcheck shell=bash
# Windows CPython from conda-forge, and a wine prefix to run it in, for tests/windows. Needs micromamba.
windows_cache="${XDG_CACHE_HOME:-$HOME/.cache}/libaudit-tests/windows"
if [ ! -e "$windows_cache/ready" ]; then
  command -v micromamba >/dev/null || { echo "tests/windows needs micromamba on PATH" >&2; return 1; }
  rm -rf "$windows_cache"
  mkdir -p "$windows_cache"
  micromamba create --quiet --yes --prefix "$windows_cache/python" --override-channels --channel conda-forge \
    --platform win-64 python=3.12
  # micromamba on Linux puts pip in Unix folders, which a real prefix lacks.
  rm -rf "$windows_cache/python/lib" "$windows_cache/python/bin"
  WINEPREFIX="$windows_cache/wine" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" \
    unshare -rn sh -c 'ip link set lo up && wine wineboot --init && wineserver --wait' 2>/dev/null
  touch "$windows_cache/ready"
fi
unset windows_cache
