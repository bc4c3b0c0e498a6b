use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::exec;

const START_LIMIT: Duration = Duration::from_secs(300);
const PROBE_LIMIT: Duration = Duration::from_secs(5);

/// A server on loopback. Dropping this kills its process, so start the server itself and not a wrapper of it.
pub(super) struct Service {
    child: Child,
    port: u16,
    log: NamedTempFile,
}

/// A loopback port that nothing listens on now.
pub(super) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

impl Service {
    /// Starts a command that is to listen on this port of 127.0.0.1, and waits until it does.
    pub(super) fn start(command: &mut Command, port: u16) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let output = log.reopen()?;
        let child = exec::spawn(command.stdout(output.try_clone()?).stderr(output))?;
        let mut service = Self { child, port, log };
        service.wait_until("listen", |service| service.connect().is_ok())?;
        Ok(service)
    }

    /// Such as `http://127.0.0.1:40123`.
    pub(super) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// All that it has printed.
    pub(super) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Whether a GET of this path gives 200.
    pub(super) fn serves(&self, path: &str) -> bool {
        let status_line = || -> io::Result<[u8; 12]> {
            let (mut socket, mut start) = (self.connect()?, [0; 12]);
            socket.set_read_timeout(Some(PROBE_LIMIT))?;
            write!(socket, "GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n\r\n")?;
            socket.read_exact(&mut start).map(|()| start)
        };
        status_line().is_ok_and(|line| line.ends_with(b" 200"))
    }

    /// Waits for it to do what `action` names, and fails with its log if it ends or takes minutes.
    pub(super) fn wait_until(&mut self, action: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let done = exec::poll(START_LIMIT, || match self.child.try_wait()? {
            Some(status) => bail!("the server ended ({status}) before it could {action}:\n{}", self.log()),
            None => Ok(is_done(self).then_some(())),
        })?;
        ensure!(done.is_some(), "the server did not {action} within {START_LIMIT:?}:\n{}", self.log());
        Ok(())
    }

    fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, self.port).into(), PROBE_LIMIT)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
