use agent_telemetry::Telemetry;
use agent_transport::Client;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{Variables, settings};

const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid:4318");
const COMPATIBLE: (&str, &str) = ("CLAUDE_CODE_ENABLE_TELEMETRY", "1");
const UNSAMPLED: (&str, &str) = ("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00");
const BOTH: &[&str] = &["traces", "metrics"];

#[test]
fn variables_choose_the_signals() {
    let cases: &[(Variables<'_>, &[&str])] = &[
        (&[], &[]),
        (&[COMPATIBLE], &[]),
        (&[("OTEL_EXPORTER_OTLP_ENDPOINT", " \r\n")], &[]),
        (&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("TRACEPARENT", "nonsense")], &[]),
        (&[ENDPOINT], BOTH),
        (&[ENDPOINT, COMPATIBLE], BOTH),
        (&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")], &[]),
        (&[ENDPOINT, ("OTEL_SDK_DISABLED", "false")], BOTH),
        (&[ENDPOINT, ("OTEL_TRACES_EXPORTER", "none")], &["metrics"]),
        (&[ENDPOINT, ("OTEL_METRICS_EXPORTER", "None\r\n")], &["traces"]),
        (&[("OTEL_METRICS_EXPORTER", "otlp")], &["metrics"]),
        (&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "https://collector.invalid/spans")], &["traces"]),
        (&[("OTEL_LOGS_EXPORTER", "otlp")], &[]),
        (&[("OTEL_LOGS_EXPORTER", "otlp"), COMPATIBLE], &["logs"]),
        (&[ENDPOINT, UNSAMPLED], &["metrics"]),
        (&[ENDPOINT, UNSAMPLED, ("OTEL_TRACES_SAMPLER", "always_on")], BOTH),
        (&[ENDPOINT, ("OTEL_TRACES_SAMPLER", "traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0")], &["metrics"]),
    ];
    for (variables, signals) in cases {
        let settings = settings(variables);
        assert_eq!((settings.signals().as_slice(), settings.notices()), (*signals, &[][..]), "{variables:?}");
    }
}

#[test]
fn what_cannot_be_used_gives_one_notice_that_names_the_variable() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", &[]),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc", &["metrics"]),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift", &[]),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "user:hunter2@collector.invalid:4317", &[]),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "http://a b/?key=hunter2", &["traces"]),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer hunter2", &[]),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0D%0Aother: 1", &[]),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", BOTH),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0", BOTH),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", BOTH),
        ("OTEL_METRICS_EXPORTER", "prometheus", &["traces"]),
        ("OTEL_TRACES_EXPORTER", "console, otlp", BOTH),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", BOTH),
        ("OTEL_TRACES_SAMPLER", "xray", BOTH),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "rate", BOTH),
        ("TRACEPARENT", "00-short-01", BOTH),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd", BOTH),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem", &[]),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "100", BOTH),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true", BOTH),
    ];
    for (name, value, signals) in cases {
        let settings = settings(&[ENDPOINT, (name, value)]);
        assert_eq!(settings.signals(), *signals, "{name}");
        let [notice] = settings.notices() else { panic!("{name}: {:?}", settings.notices()) };
        assert!(notice.contains(name) && !notice.contains("hunter2"), "{notice}");
    }
}

#[test]
fn when_off_it_needs_no_runtime() {
    assert!(Telemetry::start(settings(&[COMPATIBLE]), &Client::new()).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_headers_are_either_used_or_reported(headers in "[a-c=,% \\n0é:]{0,24}") {
        let settings = settings(&[ENDPOINT, ("OTEL_EXPORTER_OTLP_HEADERS", &headers)]);
        prop_assert_ne!(settings.signals().is_empty(), settings.notices().is_empty());
    }
}
