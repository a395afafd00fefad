"""Sources, the detector, the pipeline and its outputs."""
