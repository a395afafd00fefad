"""From what the user typed, such as paths, globs and URLs, to sources with names."""
