"""From a suite file, its manifests and its options to a plan."""
