"""One state machine for each platform's loader. Numbers such as G5 refer to docs/loaders.md."""
