//! Runs the built binary in a scratch repository against a scripted API.
//!
//! ```ignore
//! let project = Project::new();
//! project.write("a.txt", "hello");
//! let server = Server::start([call("Read", json!({"file_path": project.path("a.txt")})), say("Done.")]);
//! let run = project.agent(&server).prompt("Read a.txt").json().run();
//! assert_eq!(run.assert_success().result()["result"], "Done.");
//! assert!(server.request(1).result_texts()[0].contains("hello"));
//! ```

mod agent;
mod project;
mod run;
mod running;
mod wait;

pub(crate) use agent::{API_KEY, Agent};
pub(crate) use project::Project;
pub(crate) use run::Run;
pub(crate) use running::Running;
pub(crate) use rustix::process::Signal;
pub(crate) use wait::{is_alive, wait_for, wait_until, wait_until_dead};
