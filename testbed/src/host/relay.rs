//! One address in front of several replicas.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;

pub(super) fn start(listen: SocketAddr, backends: Vec<SocketAddr>) -> Result<()> {
    let listener = TcpListener::bind(listen)?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Ok(backend) = TcpStream::connect(&backends[..]) {
                thread::spawn(move || {
                    thread::scope(|scope| {
                        scope.spawn(|| pass(&client, &backend));
                        pass(&backend, &client);
                    });
                });
            }
        }
    });
    Ok(())
}

fn pass(mut from: &TcpStream, mut to: &TcpStream) {
    // However the copy ends, the other side learns of it from the shutdown.
    let _ = to.set_nodelay(true);
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Write);
}
