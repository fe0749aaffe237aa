//! Rebuilds the testbed when a file that it embeds is added or changed.

fn main() {
    println!("cargo::rerun-if-changed=../deploy");
    println!("cargo::rerun-if-changed=assets");
    println!("cargo::rerun-if-changed=drills");
}
