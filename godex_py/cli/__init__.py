"""The `godex` commands. They only parse arguments and print results; the work is done in the other packages."""
