//! A reply is the same however its bytes are split, and every call in it has an id of its own and an object as input.

#![no_main]

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, LazyLock, Mutex},
    thread,
};

use agent_api_client::{Anthropic, OpenAi, Options};
use agent_core::{model::SystemPrompt, *};
use agent_fuzz::{block_on, pieces};
use agent_transport::Client;

/// What the loopback server answers next.
static RESPONSE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static MODELS: LazyLock<[Box<dyn Model>; 2]> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(thread::spawn(|| serve(socket)))));
    let options = Options::new(Client::new(), Arc::default()).base_url(url);
    [Box::new(Anthropic::new(options.clone()).unwrap()), Box::new(OpenAi::new(options).unwrap())]
});

fn serve(socket: TcpStream) -> Option<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let head: Vec<_> = socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
        socket.read_exact(&mut vec![0; length]).ok()?;
        let response = RESPONSE.lock().unwrap().clone();
        socket.get_mut().write_all(&response).ok()?;
    }
}

/// The reply, less the ids that the client makes up.
fn read<'a>(model: &dyn Model, chunks: impl Iterator<Item = &'a [u8]>) -> Option<impl PartialEq + std::fmt::Debug> {
    let mut response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
    for chunk in chunks.filter(|chunk| !chunk.is_empty()).chain([&[][..]]) {
        response.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    *RESPONSE.lock().unwrap() = response;
    let prefix = Arc::new(Prefix::new(SystemPrompt::default(), Vec::new()));
    let reply = block_on(model.call(Request::new("any", prefix, vec![Message::user("Go.")]), &Unobserved)).ok()?;

    let mut ids = HashSet::new();
    assert!(
        reply.message.tool_uses().all(|call| !call.id.is_empty() && ids.insert(&call.id) && call.input.is_object())
    );
    let calls: Vec<_> = reply.message.tool_uses().map(|call| (call.name.clone(), call.input.clone())).collect();
    Some((reply.message.text(), calls, reply.stop_reason, reply.usage))
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for model in &*MODELS {
        let [whole, split] = [vec![body], pieces(body).collect()].map(|chunks| read(&**model, chunks.into_iter()));
        assert_eq!(whole, split);
    }
});
