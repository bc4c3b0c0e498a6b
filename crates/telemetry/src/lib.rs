//! Engine events as OpenTelemetry traces and metrics.
