"""Says which runtime a binary is, by its contents. Numbers such as O5 refer to docs/runtimes.md."""
