"""What the tests share: compilers, scratch environments and the command line."""
