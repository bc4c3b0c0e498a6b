use agent_transport::{Client, Timeouts};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await?;
        socket.read(&mut [0; 1024]).await?;
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello").await
    });
    let client = Client::new();
    let request = http::Request::get(url).body(bytes::Bytes::new())?;
    let response = client.send(request, Timeouts::default()).await?;
    assert_eq!(response.into_body().collect(1024).await?, "hello");
    Ok(())
}
