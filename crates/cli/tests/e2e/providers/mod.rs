//! Every provider, through the binary, against servers on loopback.

mod aws;
mod ceiling;
mod contract;
mod google;
mod issuer;
mod models;
mod openai;
mod provider;
mod selection;
