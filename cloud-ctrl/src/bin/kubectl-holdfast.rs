//! `kubectl holdfast`.

use std::process::ExitCode;

use clap::Parser;
use holdfast_ctrl::plugin::Plugin;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match Plugin::parse().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kubectl holdfast: {error:#}");
            ExitCode::FAILURE
        }
    }
}
