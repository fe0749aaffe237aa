//! The configuration and the kubeconfig as people write them.

use std::fs;

use tempfile::TempDir;

use super::kubeconfig::Kubeconfig;
use super::*;

const CONFIG: &str = "kubeconfig: kubelet.conf
stateDir: state # kept
servers:
  - https://a:6443
cache:
  maxSizeMiB: 64
";

const KUBECONFIG: &str = "current-context: node
contexts:
- name: node
  context: {cluster: cloud, user: node}
clusters:
- name: cloud
  cluster:
    server: https://a:6443
    certificate-authority: ca.pem
users:
- name: node
  user:
    client-certificate: ca.pem
    client-key-data: SECRETAA
";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let made = rcgen::generate_simple_self_signed([]).unwrap();
        folder.with("ca.pem", made.cert.pem().as_bytes());
        folder
    }

    fn with(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn config(&self, content: impl AsRef<[u8]>) -> Result<String, String> {
        let config = Config::load(&self.with("hub.yaml", content.as_ref()));
        config
            .map(|it| format!("{it:?}"))
            .map_err(|it| it.to_string())
    }

    fn kubeconfig(&self, content: impl AsRef<[u8]>) -> Result<String, String> {
        let read = Kubeconfig::load(&self.with("kubelet.conf", content.as_ref()));
        let all = |it: Kubeconfig| {
            let login = match it.login {
                kubeconfig::Login::Certificate { certificate, key } => (certificate.path, key.text),
                kubeconfig::Login::Token(_) => ("a token".into(), Vec::new()),
                kubeconfig::Login::Plugin(plugin) => (plugin.command, Vec::new()),
            };
            format!("{:?}", (it.server, it.cluster_ca, login))
        };
        read.map(all).map_err(|it| it.to_string())
    }
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(unit)
        .collect()
}

fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let texts = [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace('\n', "\r"),
        text.replace(' ', "\u{a0}"),
        text.replace(": ", ":\u{202f}"),
        text.replace('\n', "\u{a0}\n"),
        format!("---\n{text}---\n# no more\n"),
        text.trim_end().to_owned(),
    ];
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|unit| utf16(text, unit));
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain(wide)
        .collect()
}

/// Each case replaces a text by another, and gives a part of the message.
fn assert_explained(
    good: &str,
    read: impl Fn(String) -> Result<String, String>,
    cases: &[[&str; 3]],
) {
    let unclear = cases.iter().filter_map(|[right, wrong, expected]| {
        let said = read(good.replacen(right, wrong, 1)).unwrap_or_else(|refusal| refusal);
        let leaks = ["SECRET", "Option", "u32", "from_multiple", "\n"].map(|it| said.contains(it));
        (!said.contains(expected) || leaks.contains(&true)).then_some((wrong, said))
    });
    let unclear: Vec<_> = unclear.collect();
    assert!(unclear.is_empty(), "{unclear:#?}");
}

#[test]
fn the_editor_makes_no_difference() {
    let folder = Folder::new();
    let (config, kubeconfig) = (folder.config(CONFIG), folder.kubeconfig(KUBECONFIG));
    for saved in as_saved(CONFIG) {
        assert_eq!(Ok(folder.config(saved).unwrap()), config);
    }
    for saved in as_saved(KUBECONFIG) {
        assert_eq!(Ok(folder.kubeconfig(saved).unwrap()), kubeconfig);
    }
    let pem = fs::read_to_string(folder.0.path().join("ca.pem")).unwrap();
    folder.with("ca.pem", &utf16(&pem, u16::to_le_bytes));
    assert_eq!(folder.kubeconfig(KUBECONFIG), kubeconfig);
}

#[test]
fn a_no_break_space_within_a_path_is_part_of_it() {
    let read = Folder::new().config("kubeconfig: a\u{a0}b").unwrap();
    assert!(read.contains(r"a\u{a0}b"), "{read}");
}

#[test]
fn a_section_with_nothing_under_it_has_its_defaults() {
    let folder = Folder::new();
    let defaults = folder.config("kubeconfig: k").unwrap();
    for section in [
        "cache:",
        "cache:\n  # maxSizeMiB: 1",
        "listen:",
        "servers:",
        "ipam:",
        "csi:",
        "csi:\n  taints:\n  requireVolumeCount:",
    ] {
        let read = folder.config(format!("{section}\nkubeconfig: k\n"));
        assert_eq!(read.as_ref(), Ok(&defaults), "{section}");
    }
}

#[test]
fn a_context_may_leave_out_the_only_cluster() {
    let folder = Folder::new();
    let short = folder.kubeconfig(KUBECONFIG.replace("cluster: cloud, ", ""));
    assert_eq!(short.unwrap(), folder.kubeconfig(KUBECONFIG).unwrap());
}

#[test]
fn a_mistake_in_the_configuration_gets_its_key_and_cause() {
    let folder = Folder::new();
    let number = "cache.maxSizeMiB: expected a whole number in range at line 6; write only digits";
    let cases = [
        [": 64", ": 128Mi", number],
        [": 64", ": -1", number],
        [": 64", ": 1.5", number],
        [": 64", ": 99999999999", number],
        [
            ": 64",
            ":",
            "cache.maxSizeMiB: a key has no value at line 6",
        ],
        [": 64", ":64", "cache: expected keys with values at line 6"],
        [
            ": 64",
            ": 64\n  maxSizeMiB: 1",
            "cache.maxSizeMiB: the key is given a second time at line 7",
        ],
        [
            "cache:",
            "stateDir: b\ncache:",
            "stateDir: the key is given a second time at line 5",
        ],
        [
            "cache:",
            "---\ncache:",
            "a second document starts at line 6",
        ],
        [
            "maxSizeMiB",
            "maxSizeMB",
            "cache.maxSizeMB: unknown key at line 6; did you mean `maxSizeMiB`?",
        ],
        [
            "  maxSizeMiB",
            "maxSizeMiB",
            "maxSizeMiB: unknown key at line 6; the keys here are",
        ],
        ["  maxSizeMiB", "\tmaxSizeMiB", "indent with spaces"],
        [
            "stateDir",
            "state\u{200b}Dir",
            r"state\u{200b}Dir: unknown key",
        ],
        [
            "state #",
            "[a] #",
            "stateDir: expected a single value at line 2",
        ],
        [
            "state #",
            "\n  a: b #",
            "stateDir: expected a single value at line 3",
        ],
        ["state #", "“state” #", "stateDir is in curly quotes"],
        ["state #", "\"state #", "this is not valid YAML"],
        ["state #", "st\0ate #", "not UTF-8 text at line 2"],
        [
            "\n  - https",
            " https",
            "servers: expected a list at line 3",
        ],
        [
            "https",
            "http",
            "servers[0]: \"http://a:6443\" is not an API server's address",
        ],
        [
            "cache:",
            "listen:\n  pods:\ncache:",
            "listen.pods: a key has no value at line 6",
        ],
        [
            "cache:",
            "listen:\n  admin: off\ncache:",
            "listen.admin: this listener cannot be off",
        ],
        [
            "kubeconfig",
            "```yaml\nkubeconfig",
            "remove Markdown's ``` lines",
        ],
        [CONFIG, "# nothing\n", "the file is empty"],
    ];
    assert_explained(CONFIG, |text| folder.config(text), &cases);
}

#[test]
fn a_mistake_in_the_kubeconfig_gets_its_key_and_cause_but_no_secret() {
    let folder = Folder::new();
    nix::unistd::mkfifo(&folder.0.path().join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let huge = fs::File::create(folder.0.path().join("huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    let key = "SECRETAA";
    let cases = [
        [
            key,
            "[SECRET]",
            "users[0].user.client-key-data: expected a single value at line 14",
        ],
        [
            key,
            "SECRET\n    client-key-data: SECRET",
            "users[0].user.client-key-data: the key is given a second time",
        ],
        [key, "*SECRET", "refers to no anchor"],
        [key, "\"SECRET", "this is not valid YAML"],
        [
            key,
            "SECRET\n---\nusers: []",
            "a second document starts at line 16",
        ],
        [
            key,
            "A\n    exec: {interactiveMode: SECRET}",
            "interactiveMode: unknown value",
        ],
        [
            key,
            "A\n    as-groups: SECRET",
            "as-groups: expected a list",
        ],
        [": SECRETAA", ":SECRETAA", "this is not valid YAML"],
        ["- name: cloud\n ", "-", "clusters[0]: missing field `name`"],
        [
            "    server: https://a:6443\n",
            "",
            "server: \"\" is not an API server's address",
        ],
        [
            "ca.pem",
            "/dev/null",
            "/dev/null: cannot read it: it is a device",
        ],
        [
            "ca.pem",
            "pipe",
            "pipe: cannot read it: it is a pipe that nothing writes to",
        ],
        [
            "ca.pem",
            "huge",
            "huge: cannot read it: it is larger than 8 MiB",
        ],
    ];
    assert_explained(KUBECONFIG, |text| folder.kubeconfig(text), &cases);
}

#[test]
fn the_runtimes_socket_may_be_written_as_the_kubelet_has_it() {
    let folder = Folder::new();
    let socket = Some(PathBuf::from("/run/cri.sock"));
    for (written, expected) in [
        ("/run/cri.sock", socket.clone()),
        ("unix:///run/cri.sock", socket),
        ("", None),
    ] {
        let file = folder.with(
            "hub.yaml",
            format!("{CONFIG}runtimeSocket: {written}\n").as_bytes(),
        );
        assert_eq!(Config::load(&file).unwrap().runtime_socket, expected);
    }
}
