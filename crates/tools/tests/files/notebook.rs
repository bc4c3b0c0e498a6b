use base64::{Engine, prelude::BASE64_STANDARD};
use image::ImageFormat;
use serde_json::{Value, json};

use crate::{
    media::{attached, picture},
    support::{Bench, Saved, assert_fails, text},
};

fn notebook(cells: &[&Value]) -> Value {
    json!({"cells": cells, "metadata": {"title": "é"}, "nbformat": 4, "nbformat_minor": 5})
}

fn code(id: &str, source: &str, outputs: Value) -> Value {
    let source: Vec<_> = source.split_inclusive('\n').collect();
    json!({"cell_type": "code", "execution_count": null, "id": id, "metadata": {}, "outputs": outputs, "source": source})
}

fn change(bench: &mut Bench, mut input: Value) -> agent_core::ToolOutput {
    input["notebook_path"] = "n.ipynb".into();
    bench.call("NotebookEdit", input)
}

#[test]
fn read_shows_cells_outputs_and_images() {
    let png = picture(2, 2, ImageFormat::Png);
    let outputs = json!([
        {"output_type": "stream", "text": ["1\n"]},
        {"output_type": "error", "ename": "Bad", "evalue": "x", "traceback": ["\u{1b}[31mline 2\u{1b}[0m"]},
        {"output_type": "display_data", "data": {"image/png": BASE64_STANDARD.encode(&png)}},
    ]);
    let mut bench = Bench::new();
    bench.put("n.ipynb", notebook(&[&code("one", "print(1)", outputs)]).to_string());
    let output = bench.read("n.ipynb");
    assert_eq!(attached(&output), ("image/png", png));
    let shown = text(output);
    for part in ["1\t--- code cell, id one ---\n2\tprint(1)\n", "4\t1\n", "Bad: x\n7\tline 2\n", "[Image 1]"] {
        assert!(shown.contains(part), "{part:?} in {shown}");
    }
}

#[test]
fn a_change_to_a_cell_leaves_every_other_byte() {
    let (one, two) = (code("one", "a", json!([{"output_type": "stream", "text": "old"}])), code("two", "b", json!([])));
    let replaced = code("one", "x\n\"y\"", json!([]));
    let prose = json!({"cell_type": "markdown", "id": "two", "metadata": {}, "source": ["# T"]});
    let layouts: [fn(Value) -> Vec<u8>; 3] = [
        |value| value.to_string().into(),
        |value| format!("{value:#}\n").into(),
        |value| Saved::Utf8WithMark.bytes(&format!("{value:#}").replace('\n', "\r\n")),
    ];
    for saved in layouts {
        for (input, cells) in [
            (json!({"cell_id": "one", "new_source": "x\n\"y\""}), vec![&replaced, &two]),
            (json!({"cell_id": "two", "new_source": "# T", "cell_type": "markdown"}), vec![&one, &prose]),
            (json!({"cell_id": "one", "edit_mode": "delete"}), vec![&two]),
            (json!({"cell_id": "two", "edit_mode": "delete"}), vec![&one]),
        ] {
            let mut bench = Bench::new();
            bench.put("n.ipynb", saved(notebook(&[&one, &two])));
            text(bench.read("n.ipynb"));
            text(change(&mut bench, input));
            assert_eq!(String::from_utf8(bench.bytes("n.ipynb")), String::from_utf8(saved(notebook(&cells))));
        }
    }
}

#[test]
fn cells_are_inserted_at_the_top_or_after_another() {
    let mut bench = Bench::new();
    bench.put("n.ipynb", format!("{:#}", notebook(&[])));
    text(bench.read("n.ipynb"));
    let mut insert = |source: &str, after: Option<&Value>| {
        let input = json!({"edit_mode": "insert", "cell_type": "code", "new_source": source, "cell_id": after});
        let id = change(&mut bench, input).details["cell_id"].clone();
        code(id.as_str().unwrap(), source, json!([]))
    };
    let (last, first) = (insert("3", None), insert("1", None));
    let middle = insert("2", Some(&first["id"]));
    assert_eq!(String::from_utf8(bench.bytes("n.ipynb")), Ok(format!("{:#}", notebook(&[&first, &middle, &last]))));
    assert_fails(change(&mut bench, json!({"cell_id": "none", "new_source": ""})), "No cell has the id none");
}

#[test]
fn a_broken_notebook_is_shown_as_text_and_not_spliced() {
    let mut bench = Bench::new();
    bench.put("n.ipynb", "{\"cells\": [");
    assert_eq!(text(bench.read("n.ipynb")), "1\t{\"cells\": [");
    assert_fails(change(&mut bench, json!({"cell_id": "a", "new_source": ""})), "not a valid notebook");
}

#[test]
fn ids_that_are_positions_must_be_read_again_once_they_shift() {
    let cells = ["a", "b", "c"].map(|source| json!({"cell_type": "markdown", "metadata": {}, "source": [source]}));
    let mut bench = Bench::new();
    bench.put("n.ipynb", json!({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).to_string());
    bench.read("n.ipynb");
    let replace = json!({"cell_id": "cell-1", "new_source": "new"});
    assert!(!change(&mut bench, replace.clone()).is_error);
    assert!(text(change(&mut bench, json!({"cell_id": "cell-0", "edit_mode": "delete"}))).contains("new ids"));
    assert!(change(&mut bench, replace.clone()).is_error);
    assert!(text(bench.read("n.ipynb")).contains("id cell-1 ---\n4\tc"));
    assert!(!change(&mut bench, replace).is_error);
}
