//! Runs the commands of docs/tutorial.md on a kubeadm cluster, and compares what they print.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_testbed::{Cluster, Kubelet, NodeSpec, Options, wait};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug)]
struct Step {
    host: &'static str,
    script: String,
    shown: Vec<&'static str>,
}

/// In a `console` block, `HOST$ ` begins a command and `> ` continues it.
fn steps() -> Result<Vec<Step>> {
    let blocks = TUTORIAL.split("```console\n").skip(1);
    let mut steps = Vec::<Step>::new();
    for line in blocks.flat_map(|block| block.lines().take_while(|line| *line != "```")) {
        match (
            line.split_once("$ ")
                .filter(|(host, _)| !host.contains(' ')),
            line.strip_prefix("> "),
        ) {
            (Some((host, script)), _) => steps.push(Step {
                host,
                script: script.to_owned(),
                shown: Vec::new(),
            }),
            (None, Some(more)) => {
                steps.last_mut().context("a block has no prompt")?.script += &format!("\n{more}")
            }
            (None, None) => steps
                .last_mut()
                .context("a block has no prompt")?
                .shown
                .push(line),
        }
    }
    Ok(steps)
}

/// Ages, addresses and generated names differ between runs, so a word with a digit matches any,
/// unless it is the whole line, or names the node or site that the line is about. `...` stands for the rest.
fn is_like(shown: &str, printed: &str) -> bool {
    let mut printed = printed.split_whitespace();
    let mut words = shown
        .split_whitespace()
        .take_while(|word| *word != "...")
        .enumerate();
    words.all(|(nth, word)| {
        let is_subject = nth == 0 && (word.starts_with("edge-") || word.starts_with("site-"));
        let varies = !is_subject && word != shown && word.contains(|it: char| it.is_ascii_digit());
        printed.next().is_some_and(|it| varies || it == word)
    })
}

async fn run(cluster: &Cluster, step: &Step) -> Result<()> {
    let mut shell = cluster.command(step.host, "sh");
    let output = shell
        .args(["-ec", &step.script])
        .env("HOME", cluster.dir())
        .output()
        .await?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(
        output.status.success(),
        "`{}` fails:\n{printed}",
        step.script
    );
    for shown in step.shown.iter().filter(|line| **line != "...") {
        ensure!(
            printed.lines().any(|line| is_like(shown, line)),
            "no line is like {shown:?}:\n{printed}"
        );
    }
    println!("{}$ {}\n{printed}", step.host, step.script);
    Ok(())
}

#[test]
fn lines_are_compared_word_by_word() {
    assert!(is_like("edge-2  NotReady  3m", "edge-2 NotReady 10s"));
    assert!(!is_like("edge-2  NotReady  3m", "edge-1 NotReady 3m"));
    assert!(!is_like("edge-2  NotReady  3m", "edge-2 Ready 3m"));
}

#[tokio::test]
async fn the_tutorial_works_as_it_is_written() -> Result<()> {
    let steps = steps()?;
    assert!(steps.len() > 15, "{steps:?}");
    let cluster = Cluster::start(Options {
        kubeadm: true,
        ..Options::without_holdfast()
    })
    .await?;
    let edges = ["edge-1", "edge-2"].map(|name| NodeSpec {
        kubelet: Kubelet::Real,
        ..NodeSpec::new(name, "site-1")
    });
    cluster.add_nodes_without_holdfast(&edges).await?;
    for step in &steps {
        // A reader, too, asks again until the cluster has come to what the page shows.
        match step.shown.is_empty() {
            true => run(&cluster, step).await?,
            false => {
                wait::until(&step.script, WAIT_TIMEOUT, || async {
                    run(&cluster, step).await.map(Some)
                })
                .await?
            }
        }
    }
    cluster.stop().await
}
