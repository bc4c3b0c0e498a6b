//! Asks the kernel which sockets a connection could end at.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    net::{IpAddr, SocketAddr},
};

const TCP_LISTEN: &str = "0A";
const UNIX_LISTEN: &[u8] = b"00010000";
/// Listeners come first in the kernel's tables. Small reads spare it most of the walk over all connections.
const READ_BYTES: usize = 256;

/// The inodes of the TCP listeners for this address. One on the address itself wins over those on all addresses.
pub(super) fn on_address(address: SocketAddr) -> Vec<u64> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    let listeners = tables.flat_map(|table| {
        let rows = BufReader::with_capacity(READ_BYTES, table).lines().skip(1);
        rows.map_while(|row| parse_listener(&row.ok()?))
    });
    let on_port: Vec<_> = listeners.filter(|(local, _)| local.port() == address.port()).collect();
    let inodes = |is_chosen: &dyn Fn(IpAddr) -> bool| -> Vec<_> {
        on_port.iter().filter(|(local, _)| is_chosen(local.ip())).map(|(_, inode)| *inode).collect()
    };
    let exact = inodes(&|ip| ip == address.ip());
    if exact.is_empty() { inodes(&|ip| ip.is_unspecified() && (ip.is_ipv6() || address.is_ipv4())) } else { exact }
}

fn parse_listener(row: &str) -> Option<(SocketAddr, u64)> {
    let fields: Vec<_> = row.split_whitespace().collect();
    let (ip, port) = fields.get(1).filter(|_| fields.get(3) == Some(&TCP_LISTEN))?.split_once(':')?;
    // The address is printed as 32-bit words in the machine's own byte order.
    let words = (0..ip.len()).step_by(8).map(|at| u32::from_str_radix(ip.get(at..at + 8)?, 16).ok());
    let bytes = words.map(|word| word.map(u32::to_ne_bytes)).collect::<Option<Vec<_>>>()?.concat();
    let ip =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((SocketAddr::new(ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?), fields.get(9)?.parse().ok()?))
}

/// The inodes of the Unix listeners with this abstract name, which starts with a NUL.
pub(super) fn on_abstract_name(name: &[u8]) -> Vec<u64> {
    let shown: Vec<_> = b" ".iter().chain(name).map(|byte| if *byte == 0 { b'@' } else { *byte }).collect();
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let listeners = table.split(|byte| *byte == b'\n').filter_map(|row| {
        let fields: Vec<_> =
            row.strip_suffix(&*shown)?.split(|byte| *byte == b' ').filter(|it| !it.is_empty()).collect();
        let [_, _, _, UNIX_LISTEN, _, _, inode] = fields[..] else { return None };
        str::from_utf8(inode).ok()?.parse().ok()
    });
    listeners.collect()
}
