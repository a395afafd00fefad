"""Commands that try a model or a machine out: a checked export, and `doctor`."""
