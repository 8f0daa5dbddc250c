"""Our own format, the capture folder. docs/capture-format.md is its specification."""
