"""The benchmark: `make bench`. Its README explains the method."""
