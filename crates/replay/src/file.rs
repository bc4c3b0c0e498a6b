//! A recording on disk.

use std::{
    fs::{self, File, OpenOptions, Permissions},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use crate::{
    Error, FORMAT_VERSION,
    format::{Exchange, Header},
};

/// The largest recording that is written or read.
pub const MAX_BYTES: u64 = 256 << 20;
const OWNER_ONLY: u32 = 0o600;

pub(crate) struct Writer {
    file: agent_core::FileLock,
    length: u64,
}

impl Writer {
    /// Replaces an earlier recording, and no other file.
    pub(crate) fn create(path: &Path) -> Result<Self, Error> {
        if path.exists() && !(path.is_file() && path.metadata()?.len() == 0) {
            Lines::open(path)?.header()?;
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = OpenOptions::new().append(true).create(true).mode(OWNER_ONLY).open(path)?;
        let file = agent_core::FileLock::try_new(file)?.ok_or(Error::InUse)?;
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        file.set_len(0)?;
        Ok(Self { file, length: 0 })
    }

    /// The line is with the operating system when this returns, so a killed run keeps it.
    pub(crate) fn append(&mut self, line: String) -> Result<(), Error> {
        self.length += line.len() as u64 + 1;
        if self.length > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        Ok(self.file.write_all((line + "\n").as_bytes())?)
    }
}

/// Reads a whole recording. Each exchange comes with its line number.
pub(crate) fn read(path: &Path) -> Result<(Header, Vec<(usize, Exchange)>), Error> {
    let mut lines = Lines::open(path)?;
    let (header, mut exchanges) = (lines.header()?, Vec::new());
    while let Some(line) = lines.next()? {
        match serde_json::from_slice(&line) {
            Ok(exchange) => exchanges.push((lines.number, exchange)),
            // The recorded run was killed in the middle of its last write.
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => {}
            Err(error) => return Err(Error::Damaged { line: lines.number, problem: without_position(&error) }),
        }
    }
    Ok((header, exchanges))
}

/// The parser counts lines from the start of this one.
fn without_position(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column {}", error.line(), error.column()), "")
}

struct Lines {
    reader: BufReader<io::Take<File>>,
    number: usize,
}

impl Lines {
    fn open(path: &Path) -> Result<Self, Error> {
        let metadata = path.metadata()?;
        // Opening a pipe or a device could wait for ever.
        if !metadata.is_file() {
            return Err(Error::NotARecording);
        }
        if metadata.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        Ok(Self { reader: BufReader::new(File::open(path)?.take(MAX_BYTES)), number: 0 })
    }

    fn header(&mut self) -> Result<Header, Error> {
        let line = self.next()?.unwrap_or_default();
        let header: serde_json::Value = serde_json::from_slice(&line).unwrap_or_default();
        match header["agent_recording"].as_u64() {
            Some(version) if version > FORMAT_VERSION => Err(Error::NewerFormat(version)),
            _ => serde_json::from_value(header).map_err(|_| Error::NotARecording),
        }
    }

    /// The next line that is not blank.
    fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            if self.reader.read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !line.trim_ascii().is_empty() {
                return Ok(Some(line.to_vec()));
            }
        }
    }
}
