//! Commands reach each other's servers and none of the host's, with and without namespaces and on older kernels.

use std::{
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
};

use agent_process::{HostRules, Launcher, SandboxMode};

use super::{Host, assert_ran, host_has, hosts_with_python, kernel};

/// The Landlock versions of Linux 6.17 and of this kernel.
const VERSIONS: [u8; 2] = [7, u8::MAX];

fn hosts() -> Vec<Host> {
    if host_has("Linux 5.19", kernel() >= vec![5, 19]) { hosts_with_python() } else { Vec::new() }
}

fn launcher(host: &Host, version: u8, network: bool, allowed: &[String]) -> Launcher {
    let rules = HostRules::new(allowed.iter().map(|host| host.parse().unwrap()).collect(), Vec::new());
    let builder = host.builder(SandboxMode::Workspace).landlock_abi(version).network(network).proxy(rules);
    Launcher::new(std::env::vars_os().filter(|(name, _)| name == "PATH")).sandboxed(builder.build().unwrap())
}

#[tokio::test]
async fn a_command_reaches_the_servers_that_an_earlier_one_left() {
    let servers = "import os
tcp = create_server(('0.0.0.0', 0)); print(tcp.getsockname()[1], end='', flush=True)
path = str(tcp.getsockname()[1]); unix = socket(AF_UNIX); unix.bind(path); unix.listen()
if os.fork() == 0:
    os.close(1); os.close(2)
    for server in tcp, unix: server.accept()[0].send(b'hello')";
    for host in hosts() {
        for (version, network) in [(7, false), (7, true), (u8::MAX, false)] {
            let launcher = launcher(&host, version, network, &[]);
            let started = host.python(&launcher, servers).await;
            assert_ran(&started);
            let port = started.stdout.text();
            let clients = format!(
                "import os; assert create_connection(('localhost', {port})).recv(5) == b'hello'
unix = socket(AF_UNIX); unix.connect('{port}'); assert unix.recv(5) == b'hello'; os.remove('{port}')"
            );
            assert_ran(&host.python(&launcher, &clients).await);
        }
    }
}

#[tokio::test]
async fn sockets_behave_as_they_do_outside() {
    let script = "import asyncio, os
probe = socket(); probe.bind(('127.0.0.1', 0)); address = probe.getsockname(); probe.close()
try: create_connection(address); assert False
except ConnectionRefusedError: pass
first = socket(); first.bind(address); server = first.dup(); first.close(); socket().bind(('127.0.0.1', 0))
server.listen()
client = socket(); client.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1); client.bind(('127.0.0.1', 0)); client.connect(address)
assert client.getsockopt(IPPROTO_TCP, TCP_NODELAY) and not client.get_inheritable()
accepted = server.accept()[0]; client.close(); assert accepted.recv(1) == b''
asyncio.run(asyncio.open_connection(*address))
for _ in range(1200): socket().close()
name = f'\\0own-{os.getpid()}'; unix = socket(AF_UNIX); unix.bind(name); unix.listen(); socket(AF_UNIX).connect(name)
assert if_nameindex() and socket(AF_INET, SOCK_DGRAM)";
    for host in hosts() {
        for version in VERSIONS {
            assert_ran(&host.python(&launcher(&host, version, false, &[]), script).await);
        }
    }
}

#[tokio::test]
async fn the_hosts_own_servers_stay_out_of_reach() {
    for (index, host) in hosts().into_iter().enumerate() {
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let name = format!("host-{}-{index}", std::process::id());
        let by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let by_path = UnixListener::bind(host.root.join("outside/daemon")).unwrap();
        let (port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let script = format!(
            "own = create_server(('127.0.0.2', {port}))
for attempt in [
    lambda: create_connection(('127.0.0.1', {port})),
    lambda: create_connection(('0.0.0.0', {port})),
    lambda: socket(AF_INET6).connect(('::ffff:127.0.0.1', {port})),
    lambda: socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port})),
    lambda: socket(AF_UNIX).connect('\\0{name}'),
    lambda: socket(AF_UNIX).connect('out/daemon'),
]:
    try: attempt()
    except OSError: print('refused', end=' ')
for flags in 0, MSG_MORE:
    try: datagrams = socket(AF_INET, SOCK_DGRAM); datagrams.sendto(b'x', flags, ('127.0.0.1', {udp_port})); datagrams.send(b'x')
    except OSError: pass"
        );
        for version in VERSIONS {
            let launcher = launcher(&host, version, false, &[]);
            let output = host.python(&launcher, &script).await;
            assert_eq!(output.stdout.text(), "refused ".repeat(6), "{}", output.stderr.text());
            let sandbox = launcher.sandbox().unwrap();
            if !sandbox.has_namespaces() {
                assert_eq!(sandbox.refusals()[0].host.to_string(), format!("127.0.0.1:{port}"));
            }
        }
        [tcp.set_nonblocking(true), udp.set_nonblocking(true)].into_iter().for_each(Result::unwrap);
        assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err());
        for unix in [by_name, by_path] {
            unix.set_nonblocking(true).unwrap();
            assert!(unix.accept().is_err());
        }
    }
}

#[tokio::test]
async fn an_allowed_port_of_localhost_leads_to_the_service_or_to_its_relay() {
    for host in hosts() {
        let service = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = service.local_addr().unwrap();
        let launcher = launcher(&host, 7, false, &[format!("localhost:{}", address.port())]);
        let listeners = launcher.sandbox().unwrap().take_listeners().unwrap();
        let script = format!(
            "import os
for port in {}, os.environ['https_proxy'].split(':')[2]: create_connection(('127.0.0.1', port))",
            address.port()
        );
        assert_ran(&host.python(&launcher, &script).await);
        let relay = listeners.relays.iter().find(|(_, targets)| targets[0] == address).map(|(relay, _)| relay);
        assert_eq!(relay.is_some(), launcher.sandbox().unwrap().has_namespaces());
        for listener in [relay.unwrap_or(&service), &listeners.proxy] {
            listener.set_nonblocking(true).unwrap();
            listener.accept().unwrap();
        }
    }
}

#[tokio::test]
async fn a_closed_socket_frees_its_port_while_other_commands_start() {
    // No other test uses this address, so nothing else can take the port in between.
    let script = "for _ in range(400):
    probe = socket(); probe.bind(('127.0.0.77', 0)); address = probe.getsockname(); probe.close()
    with socket() as server: server.bind(address)";
    for host in hosts() {
        let launcher = launcher(&host, 7, false, &[]);
        let starts = async {
            loop {
                assert!(host.works(&launcher, "true").await);
            }
        };
        tokio::select! {
            output = host.python(&launcher, script) => assert_ran(&output),
            () = starts => {}
        }
    }
}
