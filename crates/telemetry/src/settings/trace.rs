use std::collections::HashMap;

use agent_core::TraceContext;
use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, TraceState},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{IdGenerator, RandomIdGenerator, Sampler, SamplingDecision, ShouldSample},
};

use super::variables::Variables;

/// The trace that a run's spans belong to.
#[derive(Clone)]
pub(crate) struct Trace {
    id: TraceId,
    state: TraceState,
    /// The caller's span; invalid if there is none.
    pub parent: SpanId,
}

impl Trace {
    /// `None` if the sampler leaves this run out.
    pub(super) fn read(variables: &mut Variables<'_>) -> Option<Self> {
        let context = callers_context(variables);
        let parent = context.span().span_context().clone();
        let id = if parent.is_valid() { parent.trace_id() } else { RandomIdGenerator::default().new_trace_id() };
        let sampled = sampler(variables).should_sample(Some(&context), id, "", &SpanKind::Internal, &[], &[]);
        let trace = Self { id, state: parent.trace_state().clone(), parent: parent.span_id() };
        (sampled.decision == SamplingDecision::RecordAndSample).then_some(trace)
    }

    /// This span, for the work that the engine starts.
    pub(crate) fn propagated(&self, span: SpanId) -> TraceContext {
        let (trace, span) = (u128::from_be_bytes(self.id.to_bytes()), u64::from_be_bytes(span.to_bytes()));
        TraceContext::new(trace, span, &self.state.header())
    }

    pub(crate) fn context_of(&self, span: SpanId) -> SpanContext {
        SpanContext::new(self.id, span, TraceFlags::SAMPLED, false, self.state.clone())
    }
}

fn callers_context(variables: &mut Variables<'_>) -> Context {
    let field = |name: &str| Some((name.to_ascii_lowercase(), variables.get(name)?));
    let carrier: HashMap<_, _> = ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(field).collect();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    if carrier.contains_key("traceparent") && !context.span().span_context().is_valid() {
        variables.ignore("TRACEPARENT", "it is not a W3C trace context, so the run starts a trace of its own");
    }
    context
}

fn sampler(variables: &mut Variables<'_>) -> Sampler {
    let following_parent = |root| Sampler::ParentBased(Box::new(root));
    match variables.word("OTEL_TRACES_SAMPLER").as_deref() {
        Some("always_on") => Sampler::AlwaysOn,
        Some("always_off") => Sampler::AlwaysOff,
        Some("traceidratio") => by_ratio(variables),
        None | Some("parentbased_always_on") => following_parent(Sampler::AlwaysOn),
        Some("parentbased_always_off") => following_parent(Sampler::AlwaysOff),
        Some("parentbased_traceidratio") => following_parent(by_ratio(variables)),
        Some(_) => {
            variables.ignore("OTEL_TRACES_SAMPLER", "that sampler is not supported, so parentbased_always_on applies");
            following_parent(Sampler::AlwaysOn)
        }
    }
}

fn by_ratio(variables: &mut Variables<'_>) -> Sampler {
    match variables.get("OTEL_TRACES_SAMPLER_ARG").map_or(Ok(1.0), |ratio| ratio.parse()) {
        Ok(ratio @ 0.0..=1.0) => Sampler::TraceIdRatioBased(ratio),
        _ => {
            variables.ignore("OTEL_TRACES_SAMPLER_ARG", "it is not a number from 0 to 1, so 1 applies");
            Sampler::AlwaysOn
        }
    }
}
