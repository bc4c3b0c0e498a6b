use std::io::Cursor;

use agent_core::{Block, ToolOutput};
use base64::{Engine, prelude::BASE64_STANDARD};
use image::{GenericImageView, ImageFormat, RgbImage};
use serde_json::json;

use crate::support::{Bench, assert_fails, text};

pub(crate) fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    RgbImage::new(width, height).write_to(&mut Cursor::new(&mut bytes), format).unwrap();
    bytes
}

/// The type and bytes of the last block.
pub(crate) fn attached(output: &ToolOutput) -> (&str, Vec<u8>) {
    let Some(Block::Image(media) | Block::Document(media)) = output.content.last() else { panic!("{output:?}") };
    let field = |name| media.source[name].as_str().unwrap();
    (field("media_type"), BASE64_STANDARD.decode(field("data")).unwrap())
}

#[test]
fn an_image_is_known_by_its_bytes_and_sent_as_it_is() {
    let mut bench = Bench::new();
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
        let bytes = picture(8, 4, format);
        bench.put("wrong.txt", &bytes);
        assert_eq!(attached(&bench.read("wrong.txt")), (format.to_mime_type(), bytes));
    }
    bench.put("text.png", "<html>");
    assert_eq!(text(bench.read("text.png")), "1\t<html>");
}

#[test]
fn a_large_image_is_scaled_down_and_a_damaged_one_refused() {
    let mut bench = Bench::new();
    for (size, scaled) in [((4_000, 20), (2_000, 10)), ((1, 9_000), (1, 2_000))] {
        bench.put("f", picture(size.0, size.1, ImageFormat::Png));
        assert_eq!(image::load_from_memory(&attached(&bench.read("f")).1).unwrap().dimensions(), scaled);
    }
    bench.put("f", &picture(64, 64, ImageFormat::Png)[..50]);
    assert_fails(bench.read("f"), "damaged");
}

#[test]
fn a_pdf_is_sent_whole_unless_the_api_would_reject_it() {
    let pdf = |middle: &str| format!("%PDF-1.4\n<< /Type /Pages >>\n{middle}\n%%EOF\n");
    let mut bench = Bench::new();
    let longest = pdf(&"<< /Type /Page >>".repeat(100));
    bench.put("f", &longest);
    assert_eq!(attached(&bench.read("f")), ("application/pdf", longest.into_bytes()));
    for (content, cause) in [
        ("%PDF-1.4\nhalf".to_owned(), "cut short"),
        (pdf("/Encrypt 5 0 R"), "encrypted"),
        (pdf(&"<</Type/Page>>".repeat(101)), "100 pages"),
        (pdf(&" ".repeat(5_000_000)), "5 MB without allow_large"),
    ] {
        bench.put("f", content);
        assert_fails(bench.read("f"), cause);
    }
    assert_eq!(attached(&bench.call("Read", json!({"file_path": "f", "allow_large": true}))).0, "application/pdf");
}

#[test]
fn only_the_chosen_pages_of_a_pdf_are_sent() {
    use hayro_write::{
        hayro_syntax,
        pdf_writer::{Pdf, Rect, Ref},
    };

    let (mut pdf, tree, pages) = (Pdf::new(), Ref::new(2), 1..=150);
    pdf.catalog(Ref::new(1)).pages(tree);
    pdf.pages(tree).kids(pages.clone().map(|page| Ref::new(2 * page + 1))).count(150);
    for page in pages {
        let content = Ref::new(2 * page + 2);
        pdf.page(Ref::new(2 * page + 1)).parent(tree).media_box(Rect::new(0.0, 0.0, 99.0, 99.0)).contents(content);
        pdf.stream(content, format!("({page}) Tj").as_bytes());
    }
    let mut bench = Bench::new();
    bench.put("f", pdf.finish());
    let output = bench.call("Read", json!({"file_path": "f", "pages": "2, 149-200"}));
    assert!(output.to_text().starts_with("Pages 2,149-150 of 150"));
    let sent = hayro_syntax::Pdf::new(attached(&output).1).unwrap();
    let contents: Vec<_> = sent.pages().iter().map(|page| page.page_stream().unwrap().trim_ascii()).collect();
    assert_eq!(contents, [&b"(2) Tj"[..], b"(149) Tj", b"(150) Tj"]);
    for (pages, cause) in
        [("0", "has 150"), ("151", "has 150"), ("3-2", "has 150"), ("two", "1-5,8"), ("1-", "100 pages")]
    {
        assert_fails(bench.call("Read", json!({"file_path": "f", "pages": pages})), cause);
    }
}
