#![doc = include_str!("../README.md")]

mod diff;
mod html;
mod markdown;
mod overview;
mod report;
mod text;
mod timeline;

pub use report::Report;
