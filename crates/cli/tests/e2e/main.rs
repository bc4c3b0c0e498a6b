//! The end-to-end tests: the built binary against scripted servers on loopback.

mod batch;
mod host;
mod long_runs;
mod main_job;
mod mcp;
mod pipelines;
mod providers;
mod replay;
mod review;
mod safety;
mod setup;
mod support;
mod telemetry;
