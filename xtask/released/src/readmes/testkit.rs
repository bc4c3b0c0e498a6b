use agent_testkit::{Fault, Script, Server, call, error, say, think};
use serde_json::json;
use std::io::{Read, Write};

fn main() -> Result<(), std::io::Error> {
    let script = Script::new([
        error(429, "Slow down").header("retry-after", 1),
        call("Read", json!({"file_path": "a.txt"})).fail_mid_block(Fault::Reset),
        think("I should look first.").call("Read", json!({"file_path": "a.txt"})),
        say("It says hello."),
    ])
    // Side requests get their own answers, and leave the list above where it is.
    .when(|request| request.model().contains("haiku"), Script::always(say("A title")));
    let server = Server::start(script);

    // Give `server.url()` to the program under test. Here, the client is a socket.
    let body = json!({"model": "claude-haiku-5-5", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]});
    let (body, head) = (body.to_string(), "x-api-key: test\r\nanthropic-version: 2023-06-01");
    let mut socket = std::net::TcpStream::connect(server.address())?;
    write!(socket, "POST /v1/messages HTTP/1.0\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    let mut response = String::new();
    socket.read_to_string(&mut response)?;

    assert!(response.contains("A title"));
    assert_eq!(server.request(0).last_user_text(), "Hi");
    server.assert_none_rejected();
    Ok(())
}
