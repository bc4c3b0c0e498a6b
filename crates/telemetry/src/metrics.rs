//! The metrics of the GenAI conventions, and our own.

use std::{iter::successors, time::Duration};

use agent_core::Charge;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};

use crate::span::Operation;

pub(crate) struct Metrics {
    tokens_per_call: Histogram<u64>,
    tokens: Counter<u64>,
    cost: Counter<f64>,
    pub retries: Counter<u64>,
    pub fallbacks: Counter<u64>,
    /// Input, output, cache reads and cache writes.
    inference_usage: [Counter<u64>; 4],
    /// Input and output.
    inference_sizes: [Histogram<u64>; 2],
    pub first_chunk: Histogram<f64>,
    durations: [(Operation, Histogram<f64>); 8],
}

impl Metrics {
    pub(crate) fn new(meter: &Meter) -> Self {
        let counter = |name, unit, about| meter.u64_counter(name).with_unit(unit).with_description(about).build();
        let seconds = |name, about| {
            // The conventions' bounds, carried on from 82 seconds to 87 minutes.
            let bounds = powers(0.01, 2.0, 20);
            meter.f64_histogram(name).with_unit("s").with_description(about).with_boundaries(bounds).build()
        };
        let sizes = |name, about| {
            let histogram = meter.u64_histogram(name).with_unit("{token}").with_description(about);
            histogram.with_boundaries(powers(1.0, 4.0, 14)).build()
        };
        Self {
            tokens_per_call: sizes("gen_ai.client.token.usage", "Tokens of one attempt"),
            inference_usage: [
                ("gen_ai.client.inference.usage.input_tokens", "Input tokens, cached ones included"),
                ("gen_ai.client.inference.usage.output_tokens", "Output tokens, thinking included"),
                ("gen_ai.client.inference.usage.cache_read.input_tokens", "Input tokens that came from the cache"),
                ("gen_ai.client.inference.usage.cache_write.input_tokens", "Input tokens that went into the cache"),
            ]
            .map(|(name, about)| counter(name, "{token}", about)),
            inference_sizes: [
                sizes("gen_ai.client.inference.operation.input_tokens", "Input tokens of one attempt"),
                sizes("gen_ai.client.inference.operation.output_tokens", "Output tokens of one attempt"),
            ],
            first_chunk: seconds("gen_ai.client.inference.time_to_first_chunk", "Waits for the start of a reply"),
            tokens: counter("agent.token.usage", "{token}", "Tokens, by the class in which they are priced"),
            cost: meter.f64_counter("agent.cost.usage").with_unit("USD").with_description("Money spent").build(),
            retries: counter("agent.model.retries", "{retry}", "Attempts that failed and were made again"),
            fallbacks: counter("agent.model.fallbacks", "{fallback}", "Moves away from a model that failed"),
            durations: [
                (Operation::ModelCall, seconds("gen_ai.client.inference.duration", "Model calls, with their retries")),
                (Operation::Turn, seconds("gen_ai.invoke_agent.duration", "Turns and subagents")),
                (Operation::ToolCall, seconds("gen_ai.execute_tool.duration", "Tool calls")),
                // The same three under their earlier names, which dashboards use.
                (Operation::ModelCall, seconds("gen_ai.client.operation.duration", "Model calls, with their retries")),
                (Operation::Turn, seconds("agent.turn.duration", "Turns and subagents")),
                (Operation::ToolCall, seconds("agent.tool.duration", "Tool calls")),
                (Operation::Hook, seconds("agent.hook.duration", "Hooks")),
                (Operation::Compaction, seconds("agent.compaction.duration", "Compactions")),
            ],
        }
    }

    pub(crate) fn record_duration(&self, operation: Operation, duration: Duration, labels: &[KeyValue]) {
        for (_, histogram) in self.durations.iter().filter(|(timed, _)| *timed == operation) {
            histogram.record(duration.as_secs_f64(), labels);
        }
    }

    pub(crate) fn record_charge(&self, Charge { tokens, cost, .. }: &Charge, labels: &[KeyValue]) {
        let with = |key, kind: &'static str| [labels, &[KeyValue::new(key, kind)]].concat();
        for (kind, count) in [("input", tokens.prompt()), ("output", tokens.output)] {
            self.tokens_per_call.record(count, &with("gen_ai.token.type", kind));
        }
        let counts = [tokens.prompt(), tokens.output, tokens.cache_read, tokens.cache_write()];
        // Providers do not say how many of the tokens are text and how many are images.
        let with_modality = with("gen_ai.token.modality", "unknown");
        self.inference_usage.iter().zip(counts).for_each(|(counter, count)| counter.add(count, &with_modality));
        self.inference_sizes.iter().zip(counts).for_each(|(histogram, count)| histogram.record(count, labels));
        for (kind, count) in [
            ("input", tokens.input),
            ("output", tokens.output),
            ("cache_read", tokens.cache_read),
            ("cache_write", tokens.cache_write()),
        ] {
            self.tokens.add(count, &with("agent.token.type", kind));
        }
        if let Some(cost) = cost {
            self.cost.add(cost.dollars(), labels);
        }
    }
}

fn powers(first: f64, factor: f64, count: usize) -> Vec<f64> {
    successors(Some(first), |bound| Some(bound * factor)).take(count).collect()
}
