//! Process-level calls for the container runtime.
