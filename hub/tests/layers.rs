//! The hub's imports go one way, between its top-level modules and between its files.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, ItemUse, UseTree};

/// The segments of a path. A module's own starts at the crate's root.
type Name = Vec<String>;
type Graph = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What each `use` calls a path.
    aliases: BTreeMap<String, Name>,
    /// Every path that its code names, as written.
    mentions: Vec<Name>,
    children: Vec<ItemMod>,
}

#[derive(Default)]
struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut all = Self::default();
        all.add(Name::new(), root, root.parent().unwrap(), &items_of(root));
        all
    }

    fn add(&mut self, name: Name, file: &Path, folder: &Path, items: &[Item]) {
        let mut module = Module {
            file: file.to_owned(),
            ..Module::default()
        };
        items.iter().for_each(|item| module.visit_item(item));
        for child in &module.children {
            let folder = folder.join(child.ident.to_string());
            let name = joined(&name, &child.ident);
            if let Some((_, items)) = &child.content {
                self.add(name, file, &folder, items);
            } else {
                let flat = Some(folder.with_extension("rs")).filter(|it| it.exists());
                let file = flat.unwrap_or(folder.join("mod.rs"));
                self.add(name, &file, &folder, &items_of(&file));
            }
        }
        self.0.insert(name, module);
    }

    /// The module that `path` is, or that defines it, and whether it is that module itself. `None`
    /// for another crate's. `passed` gets each module whose re-export was followed.
    fn resolve(
        &self,
        from: &Name,
        path: &[String],
        passed: &mut Vec<Name>,
    ) -> Option<(Name, bool)> {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let (child, rest) = (joined(&at, segment), &path[index + 1..]);
            let alias = self.0[&at].aliases.get(segment);
            // `use time::time` names a crate, not itself.
            let alias = alias.filter(|it| index > 0 || it[0] != *segment);
            match (segment.as_str(), alias) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                // A module and a re-exported function may share a name.
                _ if self.0.contains_key(&child) && (alias.is_none() || !rest.is_empty()) => {
                    at = child
                }
                (_, Some(alias)) => {
                    passed.push(at.clone());
                    return self.resolve(&at, &[alias, rest].concat(), passed);
                }
                _ => return (index > 0).then_some((at, false)),
            }
        }
        Some((at, true))
    }

    /// The cycles between top-level modules, then those between files.
    fn cycles(&self, base: &Path) -> Vec<String> {
        let (mut modules, mut files) = (Graph::new(), Graph::new());
        let file = |name: &Name| {
            self.0[name]
                .file
                .strip_prefix(base)
                .unwrap()
                .display()
                .to_string()
        };
        for (from, module) in &self.0 {
            for path in &module.mentions {
                let mut passed = Vec::new();
                let Some((to, is_module)) = self.resolve(from, path, &mut passed) else {
                    continue;
                };
                // Naming an ancestor takes nothing from it yet.
                if !(is_module && from.starts_with(&to)) {
                    files.entry(file(from)).or_default().insert(file(&to));
                }
                if let Some(own) = from.first() {
                    let used = passed.iter().chain([&to]).filter_map(|it| it.first());
                    modules
                        .entry(own.clone())
                        .or_default()
                        .extend(used.cloned());
                }
            }
        }
        [modules, files].iter().flat_map(cycles_in).collect()
    }
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let (original, alias) = match tree {
            UseTree::Path(it) => return self.import(&joined(prefix, &it.ident), &it.tree),
            UseTree::Group(it) => return it.items.iter().for_each(|it| self.import(prefix, it)),
            UseTree::Glob(_) => return self.mentions.push(joined(prefix, "*")),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        let alias = match prefix.last() {
            Some(module) if alias == "self" => module.clone(),
            _ => alias.to_string(),
        };
        self.aliases.insert(alias, joined(prefix, original));
        self.mentions.push(joined(prefix, original));
    }

    fn mention(&mut self, path: Name) {
        // A single word is a local name, or was counted at its `use`.
        self.mentions.extend(Some(path).filter(|it| it.len() > 1));
    }

    /// A macro's arguments have no syntax tree.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Name::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.mention(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(word) => path.push(word.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.mention(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let attributes: &[Attribute] = match item {
            Item::Const(it) => &it.attrs,
            Item::Fn(it) => &it.attrs,
            Item::Impl(it) => &it.attrs,
            Item::Mod(it) => &it.attrs,
            Item::Struct(it) => &it.attrs,
            Item::Use(it) => &it.attrs,
            _ => &[],
        };
        match item {
            _ if is_for_tests(attributes) => {}
            Item::Mod(child) => self.children.push(child.clone()),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(it) if is_for_tests(&it.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.mention(
                path.segments
                    .iter()
                    .map(|it| it.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn items_of(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap())
        .unwrap()
        .items
}

fn joined(name: &[String], last: impl ToString) -> Name {
    [name, &[last.to_string()]].concat()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes
        .iter()
        .filter_map(|it| it.meta.require_list().ok());
    lists.any(|it| it.path.is_ident("cfg") && it.tokens.to_string() == "test")
}

/// One cycle for each import that closes one.
fn cycles_in(graph: &Graph) -> Vec<String> {
    fn search<'a>(
        graph: &'a Graph,
        at: &'a str,
        trail: &mut Vec<&'a str>,
        seen: &mut BTreeSet<&'a str>,
    ) -> Vec<String> {
        if let Some(start) = trail.iter().position(|it| *it == at) {
            return vec![format!("{} -> {at}", trail[start..].join(" -> "))];
        }
        if !seen.insert(at) {
            return Vec::new();
        }
        trail.push(at);
        let others = graph.get(at).into_iter().flatten().filter(|it| *it != at);
        let found = others
            .flat_map(|next| search(graph, next, trail, seen))
            .collect();
        trail.pop();
        found
    }
    let mut seen = BTreeSet::new();
    graph
        .keys()
        .flat_map(|start| search(graph, start, &mut Vec::new(), &mut seen))
        .collect()
}

#[test]
fn the_hub_has_no_import_cycle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let roots = ["lib.rs", "main.rs", "bin/holdfast-ipam/main.rs"];
    let cycles = roots
        .map(|root| Crate::read(&source.join(root)).cycles(&source))
        .concat();
    assert!(cycles.is_empty(), "import cycles:\n{}", cycles.join("\n"));
}

#[test]
fn a_planted_cycle_is_found_however_it_is_spelled() {
    let through_b = ["a -> b -> a", "a/leaf.rs -> b.rs -> a/leaf.rs"];
    let with_parent = ["a/leaf.rs -> a/mod.rs -> a/leaf.rs"];
    for (planted, expected) in [
        ("", &[][..]),
        ("#[cfg(test)] mod tests { use crate::b::B; }", &[]),
        ("use super::Other; pub(in crate::a) fn f() {}", &[]),
        ("use crate::b::B;", &through_b),
        ("use crate::{b::{self as c}};", &through_b),
        ("fn f() -> super::super::b::B {}", &through_b),
        ("fn f() { println!(\"{}\", [crate::b::B]); }", &through_b),
        ("mod inner { use crate::b::*; }", &through_b),
        ("use super::Parent;", &with_parent),
        ("use crate::a; fn f(_: a::Parent) {}", &with_parent),
        ("use super::*;", &with_parent),
    ] {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("a")).unwrap();
        for (file, code) in [
            ("lib.rs", "mod a; mod b;"),
            (
                "a/mod.rs",
                "mod leaf; mod other; pub use self::leaf::Leaf; pub use other::Other; struct Parent;",
            ),
            ("a/leaf.rs", &format!("pub struct Leaf; {planted}")),
            ("a/other.rs", "pub struct Other;"),
            ("b.rs", "pub struct B(crate::a::Leaf);"),
        ] {
            fs::write(dir.path().join(file), code).unwrap();
        }
        let found = Crate::read(&dir.path().join("lib.rs")).cycles(dir.path());
        assert_eq!(found, expected, "{planted}");
    }
}
