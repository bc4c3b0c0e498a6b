//! The prompt: the argument, then whatever is piped in.

use std::{io::IsTerminal, time::Duration};

use agent_runtime::SetupError;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::{args::StdinChoice, stderr};

const MAX_PIPED_BYTES: u64 = 10 * 1024 * 1024;
const FIRST_BYTE_WAIT: Duration = Duration::from_secs(3);

pub(crate) async fn read(argument: Option<String>, choice: Option<StdinChoice>) -> Result<String, SetupError> {
    let piped = match choice {
        Some(StdinChoice::Ignore) => None,
        None if std::io::stdin().is_terminal() => None,
        _ => read_piped(choice.is_none() && argument.is_some()).await?,
    };
    let prompt = argument.into_iter().chain(piped).collect::<Vec<_>>().join("\n");
    if prompt.trim().is_empty() {
        return Err(SetupError::new("no prompt", "give one as an argument (agent -p \"fix the tests\") or on stdin"));
    }
    Ok(prompt)
}

async fn read_piped(optional: bool) -> Result<Option<String>, SetupError> {
    let mut stdin = BufReader::new(tokio::io::stdin()).take(MAX_PIPED_BYTES + 1);
    if optional && tokio::time::timeout(FIRST_BYTE_WAIT, stdin.fill_buf()).await.is_err() {
        stderr::print(
            "nothing came on stdin within 3 s, so the run continues without it (--stdin wait or --stdin ignore avoids this)",
        );
        return Ok(None);
    }
    let mut bytes = Vec::new();
    if stdin.read_to_end(&mut bytes).await.map_err(|error| SetupError::caused_by("stdin", error))? as u64
        > MAX_PIPED_BYTES
    {
        return Err(SetupError::new(
            "stdin",
            "larger than the limit of 10 MiB; save it to a file and name that in the prompt",
        ));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        stderr::print("stdin is not all UTF-8 text, so the model may misread some of it");
    }
    Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
}
