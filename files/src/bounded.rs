//! Reading that ends, whatever a path leads to.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

/// The content of a file, or of a pipe as `<(command)` makes, of at most `most_mib` MiB.
///
/// A larger one is [`ErrorKind::FileTooLarge`], and a device or an idle pipe [`ErrorKind::InvalidInput`].
pub fn read(path: &Path, most_mib: u32) -> io::Result<Vec<u8>> {
    let file = OpenOptions::new()
        .read(true)
        // Opening a pipe would otherwise wait for a writer.
        .custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits())
        .open(path)?;
    let metadata = file.metadata()?;
    let is_pipe = metadata.file_type().is_fifo();
    if is_pipe {
        fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    } else if !metadata.is_file() && !metadata.is_dir() {
        let cause = "it is a device, not a file";
        return Err(io::Error::new(ErrorKind::InvalidInput, cause));
    }
    // A file may grow, and those in /proc do not know their size.
    let (limit, mut content) = (u64::from(most_mib) << 20, Vec::new());
    if metadata.len() > limit || file.take(limit + 1).read_to_end(&mut content)? as u64 > limit {
        let cause = format!("it is larger than {most_mib} MiB");
        return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
    }
    if is_pipe && content.is_empty() {
        let cause = "it is a pipe that nothing writes to";
        return Err(io::Error::new(ErrorKind::InvalidInput, cause));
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
    fn a_pipe_is_read_to_its_end() {
        use std::io::Write;
        use std::os::fd::AsRawFd;
        let (reader, mut writer) = io::pipe().unwrap();
        let text = vec![b'x'; 200_000];
        let path = format!("/dev/fd/{}", reader.as_raw_fd());
        std::thread::scope(|threads| {
            threads.spawn(|| {
                writer.write_all(&text).unwrap();
                drop(writer);
            });
            assert!(read(Path::new(&path), 1).unwrap() == text);
        });
    }

    #[test]
    fn what_would_never_end_is_refused() {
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
