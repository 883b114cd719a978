//! Tests: images.
