//! Reading that ends, whatever a path leads to.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The content of a regular file of at most `most_mib` MiB.
///
/// A larger one is [`ErrorKind::FileTooLarge`], and a device or a pipe [`ErrorKind::InvalidInput`].
pub fn read(path: &Path, most_mib: u32) -> io::Result<Vec<u8>> {
    let file = OpenOptions::new()
        .read(true)
        // Opening a pipe would otherwise wait for a writer.
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() && !metadata.is_dir() {
        let cause = "it is a device or a pipe, not a regular file";
        return Err(io::Error::new(ErrorKind::InvalidInput, cause));
    }
    // A file may grow, and those in /proc do not know their size.
    let (limit, mut content) = (u64::from(most_mib) << 20, Vec::new());
    if metadata.len() > limit || file.take(limit + 1).read_to_end(&mut content)? as u64 > limit {
        let cause = format!("it is larger than {most_mib} MiB");
        return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
    }
    Ok(content)
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use nix::sys::stat::Mode;

    use super::*;

    #[test]
    fn the_limit_is_exact() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        let file = File::create(&path).unwrap();
        file.set_len(1 << 20).unwrap();
        assert_eq!(read(&path, 1).unwrap().len(), 1 << 20);
        file.set_len((1 << 20) + 1).unwrap();
        let refusal = read(&path, 1).unwrap_err();
        assert_eq!(refusal.to_string(), "it is larger than 1 MiB");
    }

    #[test]
    fn only_a_regular_file_is_read() {
        let dir = tempfile::tempdir().unwrap();
        let pipe = dir.path().join("pipe");
        nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
        for (path, expected) in [
            (pipe.as_path(), ErrorKind::InvalidInput),
            (Path::new("/dev/zero"), ErrorKind::InvalidInput),
            (dir.path(), ErrorKind::IsADirectory),
            (&dir.path().join("absent"), ErrorKind::NotFound),
        ] {
            assert_eq!(read(path, 1).unwrap_err().kind(), expected, "{path:?}");
        }
    }
}
