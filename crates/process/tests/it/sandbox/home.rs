//! Tools write in a throwaway home and `/tmp`, and the real ones stay unchanged.

use std::{ffi::OsString, fs, os::unix::net::UnixListener};

use agent_process::{Launcher, Sandbox, SandboxMode};

use super::{Host, assert_ran, hosts, hosts_with_python};
use crate::support::sh;

fn write(host: &Host, path: &str, text: &str) {
    let path = host.root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn launcher(host: &Host, sandbox: Sandbox, folders: &[(&str, &str)]) -> Launcher {
    let folders = folders.iter().chain(&[("HOME", "home")]).map(|(name, path)| (*name, host.root.join(path).into()));
    Launcher::new(folders.chain([("PATH", OsString::from("/usr/bin:/bin"))])).sandboxed(sandbox)
}

#[tokio::test]
async fn tools_read_the_real_home_and_write_beside_it() {
    for host in hosts() {
        write(&host, "home/.gitconfig", "[user]\nname = dev\n");
        write(&host, "home/.cache/tool/warm", "warm");
        write(&host, "home/.npm/_cacache/index-v5/aa/bb/entry", "old");
        write(&host, "home/.cargo/credentials.toml", "token");
        write(&host, "outside/uv/.lock", "");
        let sandbox = host.builder(SandboxMode::Workspace).network(true).build().unwrap();
        let launcher = launcher(&host, sandbox, &[("GOCACHE", "extra/go"), ("UV_CACHE_DIR", "outside/uv")]);
        let script = "set -e; git config user.name; git config --global user.name other; cat ~/.cache/tool/warm
            mkdir -p ~/.new ~/.cache/tool/new ~/.local/share/new $GOCACHE; echo >> $UV_CACHE_DIR/.lock
            echo new >> ~/.npm/_cacache/index-v5/aa/bb/entry
            for hidden in .ssh/key .netrc .cargo/credentials.toml; do cat ~/$hidden || :; done; echo x >> ~/notes || :";
        let output = host.run(&launcher, sh(script)).await;
        assert_ran(&output);
        assert_eq!(output.stdout.text(), "dev\nwarm");
        let real = |path: &str| fs::read_to_string(host.root.join("home").join(path)).unwrap();
        assert_eq!([real("notes"), real(".npm/_cacache/index-v5/aa/bb/entry")], ["intact", "old"]);
        assert!(real(".gitconfig").contains("dev") && !host.root.join("home/.cache/tool/new").exists());
        assert!(host.root.join("extra/go").is_dir());
    }
}

#[tokio::test]
async fn registries_are_kept_and_their_credentials_dropped() {
    let Some(host) = hosts().pop() else { return };
    let npmrc = "registry=https://dev:SECRET@npm.example.com/\n@keys:registry=https://npm.example.com/@keys\n\
        //npm.example.com/:_authToken=SECRET\n_auth = SECRET==\n; old=SECRET\n//a/:_authToken=${PATH}\n//b/:_authToken=${UNSET}\n";
    write(&host, "home/.npmrc", npmrc);
    write(&host, "home/.pypirc", "[own]\nrepository = https://example.com/\npassword: SECRET=a\n  SECRET==\n");
    let launcher = launcher(&host, host.builder(SandboxMode::Workspace).build().unwrap(), &[]);
    assert_eq!(
        host.run(&launcher, sh("cat ~/.npmrc ~/.pypirc")).await.stdout.text(),
        "registry=https://npm.example.com/\n@keys:registry=https://npm.example.com/@keys\n//a/:_authToken=${PATH}\n\
         [own]\nrepository = https://example.com/\n"
    );
}

#[tokio::test]
async fn a_setup_sandbox_writes_in_a_read_only_workspace_and_hands_its_home_on() {
    for host in hosts() {
        let (sandbox, setup) = host.builder(SandboxMode::ReadOnly).build_with_setup(None).unwrap();
        let setup = launcher(&host, setup, &[]);
        assert!(host.works(&setup, "touch installed ~/.downloaded && ! touch out/new").await);
        setup.shutdown().await;
        assert!(host.works(&launcher(&host, sandbox, &[]), "test -f ~/.downloaded && ! rm installed").await);
    }
}

#[tokio::test]
async fn with_namespaces_tmp_shows_the_hosts_files_and_keeps_changes_private() {
    let Some(host) = hosts_with_python().into_iter().next() else { return };
    let _daemon = UnixListener::bind(host.root.join("outside/daemon")).unwrap();
    for version in [7, u8::MAX] {
        let sandbox = Sandbox::builder(SandboxMode::Workspace, host.root.join("work")).landlock_abi(version);
        let sandbox = sandbox.build().unwrap();
        if !host.root.starts_with("/tmp") || !super::host_has("overlays", sandbox.enforcement().private_tmp) {
            return;
        }
        let launcher = Launcher::new(std::env::vars_os().filter(|(name, _)| name == "PATH")).sandboxed(sandbox);
        let name = format!("{}-private", host.root.display());
        let script = format!(
            "assert open('out/file').read() == 'intact'; open('kept', 'w'); open('{name}', 'w')
own = socket(AF_UNIX); own.bind('{name}.sock'); own.listen(); socket(AF_UNIX).connect('{name}.sock')
assert socket(AF_UNIX).connect_ex('out/daemon')"
        );
        assert_ran(&host.python(&launcher, &script).await);
        assert!(host.root.join("work/kept").exists() && !std::path::Path::new(&name).exists());
    }
}

#[tokio::test]
async fn a_cached_git_dependency_can_gain_a_revision() {
    for host in hosts() {
        write(&host, "home/.cargo/git/db/dep-1/objects/pack/a.pack", &"x".repeat(40_000));
        write(&host, "home/.cargo/git/checkouts/dep-1/old/.cargo-ok", "");
        let sandbox = host.builder(SandboxMode::Workspace).network(true).build().unwrap();
        let script = "set -e; cd ~/.cargo/git; touch db/dep-1/FETCH_HEAD db/dep-1/objects/pack/b.pack
            test ! -L db/dep-1/objects/pack/a.pack; mkdir checkouts/dep-1/new; test -f checkouts/dep-1/old/.cargo-ok";
        assert_ran(&host.run(&launcher(&host, sandbox, &[]), sh(script)).await);
        assert!(!host.root.join("home/.cargo/git/db/dep-1/FETCH_HEAD").exists());
    }
}
