"""The file that `godex trace export` writes, and the comparison of an export with its replay."""
