//! The variables that send programs to the sandbox's temporary folder, home and proxy.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// These would send a program to the job's own proxy, which commands cannot reach.
const OTHER_PROXIES: [&str; 6] =
    ["all_proxy", "ftp_proxy", "npm_config_proxy", "npm_config_https_proxy", "npm_config_noproxy", "cargo_http_proxy"];
/// The JVM reads none of the usual variables, but takes options from this one. The last of a name counts.
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

pub(super) fn use_folders(variables: &mut Variables, temp: &Path) {
    variables.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), temp.into())));
    variables.entry("XDG_RUNTIME_DIR".into()).and_modify(|folder| *folder = temp.into());
    let home = variables.get(&OsString::from("HOME")).map(Path::new);
    let folders = [("java.io.tmpdir", Some(temp)), ("user.home", home)];
    let options = folders.iter().filter_map(|(name, folder)| Some(java_property(name, &(*folder)?.to_string_lossy())));
    let mut options = OsString::from(options.collect::<Vec<_>>().join(" "));
    if let Some(callers) = variables.get(&OsString::from(JAVA_OPTIONS)) {
        options.extend([" ".as_ref(), callers.as_os_str()]);
    }
    variables.insert(JAVA_OPTIONS.into(), options);
}

pub(super) fn use_proxy(variables: &mut Variables, port: u16) {
    variables.retain(|name, _| !OTHER_PROXIES.iter().any(|other| name.eq_ignore_ascii_case(other)));
    let url = format!("http://127.0.0.1:{port}");
    for (name, value) in [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0")]
    {
        variables.extend([name.to_owned(), name.to_uppercase()].map(|name| (name.into(), value.into())));
    }
    let options = variables.entry(JAVA_OPTIONS.into()).or_default();
    for scheme in ["http", "https"] {
        options.push(format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
    }
}

/// Quotes only where it must, since some start scripts split the variable themselves.
fn java_property(name: &str, value: &str) -> String {
    match value.contains(|c: char| c.is_whitespace() || c == '"' || c == '\'') {
        true => format!("-D{name}=\"{}\"", value.replace('"', "\"'\"'\"")),
        false => format!("-D{name}={value}"),
    }
}
