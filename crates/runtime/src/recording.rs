//! `--record` and `--replay`.
