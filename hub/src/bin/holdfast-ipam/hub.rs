//! One exchange with the hub.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use holdfast_hub::ipam::protocol::{LONGEST_LINE, Reply, Request, SOCKET_NAME};

const SOCKET_TIMEOUT: Duration = Duration::from_secs(10);

/// The error says why there is no reply, and what to look at.
pub fn ask(run_dir: &Path, request: &Request) -> Result<Reply, String> {
    let socket = run_dir.join(SOCKET_NAME);
    exchange(&socket, request).map_err(|cause| {
        format!(
            "holdfast-hub does not answer on {}: {cause}; check that it runs and that its NodePool has spec.ipam",
            socket.display()
        )
    })
}

fn exchange(socket: &Path, request: &Request) -> io::Result<Reply> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    stream.set_write_timeout(Some(SOCKET_TIMEOUT))?;
    stream.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
    let mut line = String::new();
    BufReader::new(stream.take(LONGEST_LINE)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
