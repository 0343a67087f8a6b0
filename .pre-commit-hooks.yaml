- id: libaudit
  name: libaudit
  description: Audit a lock file or a Python environment for native library conflicts. The first of args names it.
  language: python
  entry: libaudit scan
  args: [.]
  pass_filenames: false
  files: (?i)(requirements.*\.(txt|in)|\.lock|(pyproject|pixi|libaudit|pylock.*)\.toml|(environment|conda).*\.ya?ml|pipfile|baseline\.json)$
