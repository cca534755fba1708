"""A regular package, or the `tests` that a dependency of PayPal's SDK installs would hide it."""
