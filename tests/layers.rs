//! The imports of `src/` follow the picture in `docs/internals/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::UseTree;
use syn::visit::{self, Visit};

/// Lowest first. Those in one row do not import each other.
const LAYERS: [&[&str]; 12] = [
    &["model"],
    &["storage", "waiting"],
    &["engine"],
    &["maintenance"],
    &["postgres"],
    &["calls"],
    &["backend"],
    &["store"],
    &["queue"],
    &["flow"],
    &["map", "mpsc", "worker"],
    &["untyped"],
];

/// A layer, and the only ones that may name it.
const HIDDEN: [(&str, &[&str]); 3] = [
    ("storage", &["engine", "maintenance", "calls"]),
    ("engine", &["maintenance", "postgres", "calls", "backend"]),
    ("postgres", &["calls", "backend"]),
];

/// A path from the crate's root.
type ModulePath = Vec<String>;

/// The paths within the crate that one file names, outside its unit tests.
struct Imports {
    module: ModulePath,
    paths: BTreeSet<ModulePath>,
}

impl Imports {
    fn of(module: &[String], source: &str) -> Self {
        let mut imports = Self { module: module.to_vec(), paths: BTreeSet::new() };
        imports.visit_file(&syn::parse_file(source).unwrap());
        imports
    }

    fn add(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|part| *part == "super").count();
        if path[0] == "crate" {
            self.paths.insert(path[1..].to_vec());
        } else if ups > 0 {
            self.paths.insert([&self.module[..self.module.len() - ups], &path[ups..]].concat());
        }
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.add(&with(&name.ident)),
            UseTree::Rename(rename) => self.add(&with(&rename.ident)),
            UseTree::Glob(_) => self.add(prefix),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add_tree(prefix, item)),
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            self.module.push(item.ident.to_string());
            visit::visit_item_mod(self, item);
            self.module.pop();
        }
    }

    /// `pub(in path)` is no import.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read_folder(folder: &Path, module: &[String], files: &mut Vec<Imports>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let inner = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        // The command and the dashboard use the library from outside.
        if inner == ["lib"] || inner == ["bin"] || inner == ["web"] {
            continue;
        } else if path.is_dir() {
            read_folder(&path, &inner, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(Imports::of(&inner, &fs::read_to_string(path).unwrap()));
        }
    }
}

fn files_in(folder: &str, module: &[String]) -> Vec<Imports> {
    let mut files = Vec::new();
    read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), module, &mut files);
    files
}

fn library() -> Vec<Imports> {
    files_in("src", &[])
}

fn imports_across_layers(files: &[Imports]) -> Vec<String> {
    let height = |layer: &str| LAYERS.iter().position(|row| row.contains(&layer));
    let is_allowed = |from: &str, to: &str| {
        let is_visible = HIDDEN.iter().all(|(hidden, users)| *hidden != to || users.contains(&from));
        // What is no layer is a name from `lib.rs`.
        from == to || is_visible && height(to).is_some_and(|to| Some(to) < height(from))
    };
    let imports = files.iter().flat_map(|file| file.paths.iter().map(|path| (&file.module, path)));
    let wrong = imports.filter(|(module, path)| !path.first().is_some_and(|to| is_allowed(&module[0], to)));
    wrong.map(|(module, path)| format!("{} imports {}", module.join("::"), path.join("::"))).collect()
}

/// The files and folders that are in a circle of imports with their siblings, or lead to one.
fn circles(files: &[Imports]) -> Vec<String> {
    let mut edges = BTreeMap::<&[String], BTreeSet<&[String]>>::new();
    for (module, path) in files.iter().flat_map(|file| file.paths.iter().map(|path| (&file.module, path))) {
        if let Some(fork) = module.iter().zip(path).position(|(ours, theirs)| ours != theirs) {
            edges.entry(&module[..=fork]).or_default().insert(&path[..=fork]);
        }
    }
    while let Some((&leaf, _)) =
        edges.iter().find(|(_, targets)| !targets.iter().any(|to| edges.contains_key(to)))
    {
        edges.remove(leaf);
    }
    edges.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_layer_imports_from_one_above_it() {
    assert_eq!(imports_across_layers(&library()), [""; 0]);
}

#[test]
fn no_folder_has_a_circle_of_imports() {
    assert_eq!(circles(&library()), [""; 0]);
    assert_eq!(circles(&files_in("src/bin/sledq", &[])), [""; 0]);
    assert_eq!(circles(&files_in("src/web", &["web".to_owned()])), [""; 0]);
}

#[test]
fn these_checks_see_each_way_to_break_the_rules() {
    let file =
        |module: &str, source| Imports::of(&Vec::from_iter(module.split("::").map(str::to_owned)), source);
    for (module, source) in [
        ("model::job", "use crate::{model::JobId, storage::Key};"),
        ("queue::take", "use crate::storage::Key;"),
        ("engine::jobs", "fn open() { crate::store::Store::open(); }"),
        ("engine::jobs", "use super::super::store::Store;"),
        ("engine::jobs", "use crate::Error;"),
    ] {
        assert_eq!(imports_across_layers(&[file(module, source)]).len(), 1, "{source}");
    }
    let circle = [file("engine::a::x", "use crate::engine::b::Y;"), file("engine::b", "use super::a::z::Z;")];
    assert_eq!(circles(&circle), ["engine::a", "engine::b"]);
}
