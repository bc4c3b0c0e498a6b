use agent_core::{Message, Model, Request, Unobserved};
use agent_replay::{Comparison, Player, Recorder, Surroundings};
use agent_testkit::{ScriptedModel, say};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("run.jsonl");
    let request = Request::new("claude-opus-5-6", Default::default(), vec![Message::user("Where is the fault?")]);

    let model = ScriptedModel::new([say("In /home/dev/app/main.c")]);
    let recorder = Recorder::create(model, &file, Surroundings::new("/home/dev/app")).await?;
    recorder.call(request.clone(), &Unobserved).await?;

    let player = Player::open(&file, Surroundings::new("/builds/42"), Comparison::Outcomes).await?;
    assert_eq!(player.call(request, &Unobserved).await?.message.text(), "In /builds/42/main.c");
    player.finish()?;
    Ok(())
}
