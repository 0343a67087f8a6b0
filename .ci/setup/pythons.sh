# shellcheck shell=bash
# The newest Python that libaudit knows, as a target for tests whose oracle is the real import.
newest_python="${XDG_CACHE_HOME:-$HOME/.cache}/libaudit-tests/python3.15"
if [ ! -x "$newest_python/bin/python3.15" ]; then
  command -v micromamba >/dev/null || { echo "the tests of Python 3.15 need micromamba on PATH" >&2; return 1; }
  micromamba create --quiet --yes --prefix "$newest_python" --override-channels --channel conda-forge python=3.15
fi
export LIBAUDIT_TEST_PYTHONS="$newest_python/bin/python3.15${LIBAUDIT_TEST_PYTHONS:+:$LIBAUDIT_TEST_PYTHONS}"
unset newest_python
