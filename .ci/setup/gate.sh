# actionlint checks action.yml and the workflows in the docs. Debian has no package for it.
if ! command -v actionlint > /dev/null; then
  actionlint_prefix="${XDG_CACHE_HOME:-$HOME/.cache}/libaudit-ci/actionlint"
  if [ ! -x "$actionlint_prefix/bin/actionlint" ]; then
    command -v micromamba > /dev/null || { echo "install actionlint or micromamba first" >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$actionlint_prefix" --channel conda-forge actionlint
  fi
  export PATH="$PATH:$actionlint_prefix/bin"
fi
