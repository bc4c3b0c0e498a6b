//! The rules for hosts, on their decisions alone.

use agent_process::{HostPattern, HostRules, Sandbox, SandboxError, SandboxMode};

fn rules(allowed: &[&str], denied: &[&str]) -> HostRules {
    let parse = |patterns: &[&str]| patterns.iter().map(|pattern| pattern.parse().unwrap()).collect();
    HostRules::new(parse(allowed), parse(denied))
}

#[test]
fn patterns_are_read_or_refused() {
    for (text, shown) in [("Example.COM.", "example.com"), ("*.example.com:443", "*.example.com:443"), ("::1", "[::1]")]
    {
        assert_eq!(text.parse::<HostPattern>().unwrap().to_string(), shown);
    }
    for text in ["", "https://example.com", "example.com/a", "a*.example.com", "*.10.0.0.1", "a:0", "a:65536", "a b"] {
        assert!(text.parse::<HostPattern>().is_err(), "{text}");
    }
    let whole = Sandbox::builder(SandboxMode::ReadOnly, "/").proxy(rules(&["localhost"], &[])).build();
    assert!(matches!(whole, Err(SandboxError::NoPort(_))));
}

#[test]
fn a_host_must_be_allowed_and_not_denied() {
    let rules = rules(&["*.example.com", "example.org:443", "localhost:5432"], &["secret.example.com"]);
    for (host, port, allowed) in [
        ("a.b.EXAMPLE.com.", 80, true),
        ("example.com", 443, false),
        ("badexample.com", 443, false),
        ("a.example.com.example.net", 443, false),
        ("Secret.example.com.", 443, false),
        ("example.org", 443, true),
        ("example.org", 22, false),
        ("[::1]", 5432, true),
        ("127.0.0.1", 5433, false),
    ] {
        assert_eq!(rules.allows(host, port), allowed, "{host}:{port}");
    }
}

#[test]
fn an_address_that_is_not_public_must_be_named() {
    let rules = rules(&["*", "registry.example.com", "10.0.0.7:443"], &["192.0.2.1"]);
    for (host, address, is_public, allowed) in [
        ("a.example.com", "192.0.2.2:443", true, true),
        ("a.example.com", "192.0.2.1:443", true, false),
        ("a.example.com", "10.0.0.1:443", false, false),
        ("10.0.0.1", "10.0.0.1:443", false, false),
        ("a.example.com", "[::ffff:10.0.0.7]:443", false, true),
        ("a.example.com", "10.0.0.7:80", false, false),
        ("registry.example.com", "10.0.0.1:443", false, true),
        ("registry.example.com", "127.0.0.1:443", false, false),
        ("registry.example.com", "169.254.169.254:80", false, false),
        ("registry.example.com", "[fd00:ec2::254]:80", false, false),
    ] {
        assert_eq!(rules.allows_address(host, address.parse().unwrap(), is_public), allowed, "{host} at {address}");
    }
}
