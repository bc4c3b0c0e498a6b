use agent_batch::{Error, Tasks};

const CLEAN: &str = "{\"id\":\"a\",\"prompt\":\"Grüße\"}\n{\"id\":\"b\",\"prompt\":\"Go\"}\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<Tasks, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Tasks::read(&file)
}

fn with(fields: &str) -> Result<Tasks, Error> {
    format!(r#"{{"id": "a", "prompt": "Go", {fields}}}"#).parse()
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let marked = format!("\u{feff}{CLEAN}");
    let saved: [Vec<u8>; 8] = [
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', " \t\n\u{feff}").into(),
        CLEAN.trim_end().into(),
        format!("{CLEAN}\n  \n").into(),
    ];
    for bytes in saved {
        assert_eq!(read(&bytes).unwrap(), CLEAN.parse().unwrap(), "{bytes:?}");
    }
}

#[test]
fn another_encoding_is_refused_and_not_guessed() {
    let latin = CLEAN.chars().map(|character| character as u8).collect::<Vec<_>>();
    let unmarked = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [latin, unmarked] {
        assert_eq!(read(bytes).unwrap_err().to_string(), "line 1: this is not UTF-8 text; save the file as UTF-8");
    }
}

#[test]
fn a_fields_forms_mean_the_same() {
    let pairs = [
        (r#""until": "make""#, r#""until": ["make"]"#),
        (r#""max_turns": 3.0, "max_budget_usd": "2.50""#, r#""max_turns": "3", "max_budget_usd": 2.5"#),
        (r#""timeout": 90"#, r#""timeout": "1m30s""#),
        (r#""timeout": "90""#, r#""timeout": 90.0"#),
        (r#""worktree": true"#, r#""worktree": "HEAD""#),
        (r#""worktree": false, "dir": ".""#, r#""worktree": null, "dir": null, "max_turns": null"#),
    ];
    for (one, other) in pairs {
        assert_eq!(with(one).unwrap(), with(other).unwrap(), "{one}");
    }
    assert!(r#"{"id": 17, "prompt": "Go"}"#.parse::<Tasks>().unwrap().ids().eq(["17"]));
}

#[test]
fn a_bad_field_is_named() {
    let cases = [
        (r#""prompt": "Again""#, "duplicate field `prompt`"),
        (r#""max_turns": 0"#, "`max_turns`: expected a whole number"),
        (r#""max_turns": 2.5"#, "`max_turns`: expected a whole number"),
        (r#""max_budget_usd": "2,50""#, "`max_budget_usd`: expected dollars"),
        (r#""model": 4"#, "`model`: invalid type"),
        (r#""max_budget_usd": -1"#, "`max_budget_usd`: expected dollars"),
        (r#""timeout": "soon""#, "`timeout`: expected seconds"),
        (r#""until": [" "]"#, "`until` is blank"),
        (r#""until": 1"#, "`until`: expected a command"),
        (r#""worktree": 1"#, "`worktree`: expected true"),
        (r#""dir": """#, "`dir` is blank"),
    ];
    for (fields, problem) in cases {
        let error = with(fields).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line 1: {problem}")), "{fields}: {error}");
    }
}

#[test]
fn what_is_not_one_task_a_line_is_refused() {
    let cases = [
        (r#"["a", "Go"]"#, "line 1: expected one JSON object"),
        ("{\n\"id\": \"a\"\n}", "line 1: the JSON does not end on this line"),
        (r#"{"id": "a", "prompt": "Go"},"#, "line 1: trailing characters (column 28)"),
        (r#"{"id": "a"}"#, "line 1: missing field `prompt`"),
        ("{\"id\":\"a\",\"prompt\":\"Go\"}\n\n{\"id\":\"A\",\"prompt\":\"Go\"}", "line 3: `id`: line 1 already has"),
        ("\n \n", "the tasks: there are none"),
    ];
    for (text, problem) in cases {
        let error = text.parse::<Tasks>().unwrap_err().to_string();
        assert!(error.starts_with(problem), "{text}: {error}");
    }
}

#[test]
fn an_array_and_comments_are_read_and_a_table_is_named() {
    let array = "[{\"id\": \"a\", \"prompt\": \"Grüße\",}, // the first\r\n {\"id\": \"b\",\n \"prompt\": \"Go\"},\n]";
    for text in [array, &CLEAN.replace("}\n", ",} // done\n")] {
        assert_eq!(read(text).unwrap(), CLEAN.parse().unwrap(), "{text}");
    }
    for (text, problem) in [
        (r#"[{"id": "a", "prompt": "Go"}, {"id": "a", "prompt": "Go"}]"#, "line 1: `id`: line 1 already has"),
        ("[\n\n{\"id\": \"a\", \"prompt\": 1}]", "line 3: `prompt`: invalid type"),
        ("[\n{\"id\": \"a\"", "line 2: the array of tasks is not JSON"),
        ("Tasks\nid;prompt\na;Go\n", "line 2: this looks like CSV"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.starts_with(problem), "{text}: {error}");
    }
}

#[test]
fn an_id_is_a_plain_file_name() {
    let parse = |id: &str| serde_json::json!({"id": id, "prompt": "Go"}).to_string().parse::<Tasks>();
    for id in ["", "..", "../a", "a/b", "-rf", ".a", "a b", "é", &"a".repeat(101)] {
        assert!(parse(id).unwrap_err().to_string().starts_with("line 1: `id`"), "{id}");
    }
    assert!(parse("org_Repo-1.2").is_ok() && parse(&"a".repeat(100)).is_ok());
}

#[test]
fn a_file_has_limits() {
    let many: String = (0..=100_000).map(|id| format!("{{\"id\":{id},\"prompt\":\"Go\"}}\n")).collect();
    assert_eq!(many.parse::<Tasks>().unwrap_err().to_string(), "line 100001: past the limit of 100000 tasks");
    assert!(read(vec![b' '; (64 << 20) + 1]).unwrap_err().to_string().ends_with("the limit of 64 MiB"));
}
