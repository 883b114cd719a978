//! Tests: rootless.
