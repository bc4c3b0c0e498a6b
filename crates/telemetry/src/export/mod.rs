//! Exports each signal from one task, on the caller's runtime.
//!
//! The SDK's batch processors and periodic reader are not used: each starts a thread, blocks to flush and reads this
//! process's variables.

mod partial_success;
mod queue;
mod reader;
mod sender;

use std::{sync::Arc, time::Duration};

use agent_transport::Client;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_otlp::{ExporterBuildError, LogExporter, MetricExporter, SpanExporter};
use opentelemetry_sdk::{
    Resource,
    logs::{LogBatch, LogExporter as _, SdkLogRecord},
    metrics::{SdkMeterProvider, Temporality, exporter::PushMetricExporter},
    trace::{SpanData, SpanExporter as _},
};
pub(crate) use queue::Queue;
use reader::SharedReader;
use sender::Sender;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    names,
    settings::{Batching, Destination},
};

/// Leaves room for the rest of an exit within two seconds.
const FLUSH_LIMIT: Duration = Duration::from_millis(1_800);

/// Some of a signal did not reach the collector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("OpenTelemetry {signal} were lost: {cause}")]
#[non_exhaustive]
pub struct Undelivered {
    /// `traces`, `metrics` or `logs`.
    pub signal: &'static str,
    /// The first cause. It holds no header and nothing of the collector's answer but its status or a count.
    pub cause: String,
}

/// The running exports. Dropping this ends them.
pub(crate) struct Exports {
    client: Client,
    resource: Resource,
    /// Each set holds one task.
    running: Vec<(Arc<Sender>, JoinSet<()>)>,
    closing: agent_core::CancellationToken,
}

impl Exports {
    pub(crate) fn new(client: Client, resource: Resource) -> Self {
        Self { client, resource, running: Vec::new(), closing: Default::default() }
    }

    pub(crate) fn traces(&mut self, to: Destination, batching: Batching) -> Queue<SpanData> {
        let (sender, resource) = (self.sender(to), self.resource.clone());
        let (queue, mut batches) = Queue::new(batching, sender.clone());
        self.spawn(sender.clone(), async move {
            let mut exporter = sender.configure(SpanExporter::builder().with_http()).build()?;
            exporter.set_resource(&resource);
            while let Some(batch) = batches.next().await {
                sender.deliver(exporter.export(batch)).await;
            }
            Ok(())
        });
        queue
    }

    pub(crate) fn logs(&mut self, to: Destination, batching: Batching) -> Queue<SdkLogRecord> {
        let (sender, resource, scope) = (self.sender(to), self.resource.clone(), names::scope());
        let (queue, mut batches) = Queue::new(batching, sender.clone());
        self.spawn(sender.clone(), async move {
            let mut exporter = sender.configure(LogExporter::builder().with_http()).build()?;
            exporter.set_resource(&resource);
            while let Some(batch) = batches.next().await {
                let records: Vec<_> = batch.iter().map(|record| (record, &scope)).collect();
                sender.deliver(exporter.export(LogBatch::new(&records))).await;
            }
            Ok(())
        });
        queue
    }

    pub(crate) fn metrics(&mut self, to: Destination, interval: Duration, temporality: Temporality) -> Meter {
        let (sender, reader, closing) = (self.sender(to), SharedReader::new(temporality), self.closing.clone());
        let provider =
            SdkMeterProvider::builder().with_resource(self.resource.clone()).with_reader(reader.clone()).build();
        let meter = provider.meter_with_scope(names::scope());
        self.spawn(sender.clone(), async move {
            // Dropping it shuts the reader down.
            let _provider = provider;
            let exporter = sender.configure(MetricExporter::builder().with_http()).build()?;
            let mut is_last = false;
            while !is_last {
                is_last = timeout(interval, closing.cancelled()).await.is_ok();
                if let Some(metrics) = reader.take() {
                    sender.deliver(exporter.export(&metrics)).await;
                }
            }
            Ok(())
        });
        meter
    }

    /// Waits for the last exports, which go out side by side. The queues must have been dropped.
    pub(crate) async fn finish(self) -> Vec<Undelivered> {
        self.closing.cancel();
        let (deadline, mut losses) = (Instant::now() + FLUSH_LIMIT, Vec::new());
        for (sender, mut task) in self.running {
            if timeout_at(deadline, task.join_next()).await.is_err() {
                sender.record_loss(|| format!("the collector had not taken them {FLUSH_LIMIT:?} after the run"));
            }
            losses.extend(sender.loss());
        }
        losses
    }

    fn sender(&self, to: Destination) -> Arc<Sender> {
        Arc::new(Sender::new(self.client.clone(), to))
    }

    fn spawn(
        &mut self,
        sender: Arc<Sender>,
        exporting: impl Future<Output = Result<(), ExporterBuildError>> + Send + 'static,
    ) {
        let (mut task, reporter) = (JoinSet::new(), sender.clone());
        task.spawn(async move { exporting.await.unwrap_or_else(|error| reporter.record_loss(|| error.to_string())) });
        self.running.push((sender, task));
    }
}
