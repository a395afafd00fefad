"""When and where the detector looks: `--focus auto`."""
