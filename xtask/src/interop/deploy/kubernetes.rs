//! A real API server and Job controller on loopback. With no node, this module does a kubelet's part: it runs each
//! pod's command here, and reports how that ended. The controller decides what is tried again.

use std::{collections::HashSet, fs, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    CheckEnv,
    fixture::{FIRST_CODES, Fixture},
    items, text,
};
use crate::{
    exec,
    interop::service::{Service, free_port},
};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const TOKEN: &str = "token-for-this-check";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

struct Cluster<'a> {
    check: &'a CheckEnv<'a>,
    fixture: &'a Fixture,
    folder: PathBuf,
    /// In the order in which they are ended.
    services: Vec<Service>,
}

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let fixture = Fixture::of_batch(check, "tasks.jsonl")?;
    let cluster = Cluster::start(check, &fixture)?;
    let labels = ["enforce", "warn"].map(|mode| format!("pod-security.kubernetes.io/{mode}=restricted"));
    exec::run(cluster.kubectl().args(["label", "namespace", "default"]).args(labels))?;

    let manifest = check.read("deploy/kubernetes/job.yaml")?;
    let misspelt = cluster.apply(&manifest.replace("backoffLimitPerIndex", "backofLimitPerIndex"))?;
    ensure!(misspelt.stderr.contains("unknown field"), "the server does not check manifests: {misspelt}");
    let applied = cluster.apply(&manifest)?;
    ensure!(applied.status.success(), "job.yaml is refused: {applied}");

    let (job, pods) = cluster.serve("agent-batch", true)?;
    let by_try = |failures: &str| pods.iter().filter(|pod| pod.failures == failures).map(|pod| pod.code).collect();
    let (mut first, second): (Vec<_>, Vec<_>) = (by_try("0"), by_try("1"));
    first.sort_unstable();
    ensure!(first == FIRST_CODES && second == [0] && pods.len() == 5, "first tries {first:?}, second ones {second:?}");
    let failed = pods.iter().find(|pod| pod.code == 1).map(|pod| pod.index.as_str());
    ensure!(job["status"]["succeeded"] == 3 && job["status"]["failedIndexes"].as_str() == failed, "{}", job["status"]);

    let applied = cluster.apply(&check.read("deploy/kubernetes/merge.yaml")?)?;
    ensure!(applied.status.success(), "merge.yaml is refused: {applied}");
    let (_, pods) = cluster.serve("agent-batch-merge", false)?;
    ensure!(pods.iter().map(|pod| pod.code).eq([1]), "the merge did not tell that a task has failed");
    fixture.check_results(&fixture.folder("volume")?.join("out"))?;
    println!("Kubernetes: an eviction cost no try, exit 75 was tried again, exit 1 was not, and the merge is whole");
    Ok(())
}

/// A pod whose command has run.
struct PodRun {
    index: String,
    /// How many tries of its index had counted as failed.
    failures: String,
    code: i32,
}

impl<'a> Cluster<'a> {
    fn start(check: &'a CheckEnv, fixture: &'a Fixture) -> Result<Self> {
        let mut cluster = Self { check, fixture, folder: fixture.folder("cluster")?, services: Vec::new() };
        let (port, peer_port) = (free_port()?, free_port()?);
        let (store, peers) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{peer_port}"));
        let mut etcd = cluster.command("etcd");
        etcd.args(["--listen-client-urls", &store, "--advertise-client-urls", &store, "--listen-peer-urls", &peers]);
        etcd.args(["--initial-advertise-peer-urls", &peers, "--initial-cluster", &format!("default={peers}")]);
        cluster.services.push(Service::start(&mut etcd, port)?);

        let port = free_port()?;
        fs::copy(
            check.workspace.root.join("crates/cli/tests/e2e/providers/throwaway_key.pem"),
            cluster.folder.join("key.pem"),
        )?;
        fs::write(cluster.folder.join("tokens"), format!("{TOKEN},admin,1,system:masters\n"))?;
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"});
        let config = json!({
            "clusters": [{"name": "here", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": TOKEN}}],
            "contexts": [{"name": "here", "context": {"cluster": "here", "user": "admin"}}],
            "current-context": "here",
        });
        fs::write(cluster.folder.join("config"), config.to_string())?;
        let mut api = cluster.command("kube-apiserver");
        api.args(["--etcd-servers", &store, "--secure-port", &port.to_string(), "--bind-address=127.0.0.1"]);
        api.args(["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=."]);
        api.args(["--token-auth-file=tokens", "--service-account-issuer=test"]);
        api.args(["--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"]);
        let mut api = Service::start(&mut api, port)?;
        let answers =
            |words: [&str; 2]| exec::capture(cluster.kubectl().args(words)).is_ok_and(|it| it.status.success());
        api.wait_until("get ready", |_| answers(["get", "--raw=/readyz"]) && answers(["get", "namespace/default"]))?;
        cluster.services.insert(0, api);
        exec::run(cluster.kubectl().args(["create", "serviceaccount", "default"]))?;

        let port = free_port()?;
        let mut controller = cluster.command("kube-controller-manager");
        controller.args(["--kubeconfig=config", "--controllers=job-controller", "--leader-elect=false"]);
        controller.args(["--bind-address=127.0.0.1", "--secure-port", &port.to_string()]);
        cluster.services.insert(0, Service::start(&mut controller, port)?);
        Ok(cluster)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.fixture.scratch.command(self.check.programs.join(program));
        command.current_dir(&self.folder);
        command
    }

    fn kubectl(&self) -> Command {
        let mut kubectl = self.command("kubectl");
        kubectl.args(["--kubeconfig=config", "--warnings-as-errors"]);
        kubectl
    }

    fn apply(&self, manifest: &str) -> Result<exec::Output> {
        let repository = self.fixture.scratch.project.display().to_string();
        let filled = manifest.replace("REPLACE_IMAGE", "agent").replace("REPLACE_REPOSITORY_URL", &repository);
        let filled = filled.replace("REPLACE_STORAGE_CLASS", "shared");
        fs::write(self.folder.join("manifest.yaml"), filled)?;
        exec::capture(self.kubectl().args(["apply", "--validate=strict", "--filename=manifest.yaml"]))
    }

    fn get(&self, what: &[&str]) -> Result<Value> {
        Ok(exec::read(self.kubectl().args(["get", "--output=json"]).args(what))?.parse()?)
    }

    /// Runs the job's pods until it has ended, and gives the job and them. The first may be evicted before it runs.
    fn serve(&self, name: &str, mut evict: bool) -> Result<(Value, Vec<PodRun>)> {
        let (mut seen, mut ran) = (HashSet::new(), Vec::new());
        let ended = exec::poll(TIME_LIMIT, || {
            for pod in items(&self.get(&["pods", "--selector", &format!("job-name={name}")])?["items"]) {
                if !seen.insert(pod["metadata"]["name"].clone()) {
                    continue;
                }
                if std::mem::take(&mut evict) {
                    self.report(pod, 143, json!([{"type": "DisruptionTarget", "status": "True"}]))?;
                    continue;
                }
                let (code, note) = (self.run_pod(pod)?, |key| text(&pod["metadata"]["annotations"][key]).to_owned());
                self.report(pod, code, json!([]))?;
                ran.push(PodRun { index: note(INDEX), failures: note(FAILURES), code });
            }
            std::thread::sleep(Duration::from_millis(500));
            let job = self.get(&["job", name])?;
            let is_end = |condition: &Value| matches!(text(&condition["type"]), "Complete" | "Failed");
            let has_ended = items(&job["status"]["conditions"]).any(is_end);
            Ok(has_ended.then_some(job))
        })?;
        Ok((ended.with_context(|| format!("{name} did not end:\n{}", self.services[0].log()))?, ran))
    }

    fn run_pod(&self, pod: &Value) -> Result<i32> {
        for container in items(&pod["spec"]["initContainers"]) {
            ensure!(self.run_container(pod, container)? == 0, "the container {} failed", container["name"]);
        }
        self.run_container(pod, &pod["spec"]["containers"][0])
    }

    /// A scratch folder takes the place of the volume, and the dummy key that of the secret.
    fn run_container(&self, pod: &Value, container: &Value) -> Result<i32> {
        let mut words = items(&container["args"]).map(text);
        let mut command = self.fixture.command(words.next().context("the container has no command")?)?;
        for variable in items(&container["env"]) {
            let name = text(&variable["name"]);
            match &variable["value"] {
                value if *value == container["volumeMounts"][0]["mountPath"] => {
                    command.env(name, self.fixture.folder("volume")?)
                }
                Value::String(value) => command.env(name, value),
                _ if text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).contains(INDEX) => {
                    command.env(name, text(&pod["metadata"]["annotations"][INDEX]))
                }
                _ => continue,
            };
        }
        let output = exec::capture(command.args(words).current_dir(&self.fixture.scratch.home))?;
        eprint!("{}", output.stderr);
        output.status.code().context("a pod's command was killed")
    }

    fn report(&self, pod: &Value, code: i32, conditions: Value) -> Result<()> {
        let container =
            json!({"name": pod["spec"]["containers"][0]["name"], "state": {"terminated": {"exitCode": code}}});
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        let patch = json!({"status": {"phase": phase, "conditions": conditions, "containerStatuses": [container]}});
        let target = ["patch", "pod", text(&pod["metadata"]["name"]), "--subresource=status", "--type=merge"];
        exec::read(self.kubectl().args(target).args(["--patch", &patch.to_string()])).map(drop)
    }
}
