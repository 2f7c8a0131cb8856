"""Jobs built on the library."""
