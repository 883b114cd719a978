//! File trees as values.
