//! A disk that fails at the start and is mended under the running hub.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;

use holdfast_core::Moment;
use holdfast_core::ipam::Book;
use holdfast_core::pool::{Member, Output, PoolHub, Roster};
use holdfast_hub::ipam::protocol::SOCKET_NAME;
use holdfast_hub::state_file;

use crate::machine::{Machine, until};

/// Makes each read of a file fail until the returned function is called.
fn obstruct(machine: &Machine, name: &str) -> impl FnOnce() + use<> {
    let (file, away) = (machine.path(name), machine.path("away"));
    fs::rename(&file, &away).unwrap();
    symlink(&file, &file).unwrap();
    move || fs::rename(away, file).unwrap()
}

fn with_address_book(format: u32) -> Machine {
    let machine = Machine::new();
    machine.write("hub.yaml", machine.config() + "ipam: {runDir: run}\n");
    state_file::store(&machine.path("state/addresses"), format, &Book::default()).unwrap();
    machine
}

/// The hub's reply to the CNI plugin's GC; empty if there is none.
fn collect_garbage(machine: &Machine) -> String {
    let mut reply = String::new();
    if let Ok(mut stream) = UnixStream::connect(machine.path("run").join(SOCKET_NAME)) {
        writeln!(stream, r#"{{"collectGarbage": ["pods", []]}}"#).unwrap();
        BufReader::new(stream).read_line(&mut reply).unwrap();
    }
    reply
}

#[test]
fn the_address_book_is_used_once_it_can_be_read() {
    let machine = with_address_book(1);
    let mend = obstruct(&machine, "state/addresses");
    fs::create_dir(machine.path("run")).unwrap();
    machine.write("run/addresses", "damaged");
    let _hub = machine.start(None);
    until("the plugin to be told of the fault", || {
        collect_garbage(&machine).contains("diskFailure")
    });
    assert!(machine.status()["addresses"]["problem"].is_string());
    mend();
    assert_eq!(collect_garbage(&machine), "{\"done\":[]}\n");
    assert!(machine.status()["addresses"]["problem"].is_null());
}

#[test]
fn a_later_release_s_address_book_is_reported_and_left_alone() {
    let machine = with_address_book(2);
    let book = || fs::read(machine.path("state/addresses")).unwrap();
    let before = book();
    let _hub = machine.start(None);
    until("the plugin to be told why", || {
        collect_garbage(&machine).contains("has format 2")
    });
    let problem = machine.status()["addresses"]["problem"].to_string();
    assert!(problem.contains("has format 2"), "{problem}");
    assert_eq!(book(), before);
}

#[test]
fn a_cut_off_hub_finds_its_pool_once_the_file_can_be_read() {
    let machine = Machine::new();
    let member = Member {
        name: "edge-1".into(),
        addresses: Vec::new(),
        voter: true,
    };
    let (start, silent) = (
        Moment::default(),
        slog::Logger::root(slog::Discard, slog::o!()),
    );
    let mut earlier = PoolHub::new(start, "edge-1".into(), None, 1, silent);
    let roster = Roster::new("site".into(), 1, vec![member]).unwrap();
    earlier.handle_roster(start, Some(roster.into()));
    let Some(Output::Save(saved)) = earlier.poll_output() else {
        panic!("a new roster is saved first");
    };
    state_file::store(&machine.path("state/pool"), 1, &saved).unwrap();
    let mend = obstruct(&machine, "state/pool");
    let _hub = machine.start(None);
    assert!(machine.status()["pool"]["name"].is_null());
    mend();
    until("the hub to lead its pool", || {
        machine.status()["pool"]["leader"] == "edge-1"
    });
}
