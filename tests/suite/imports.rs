//! The files of a layer form no import cycle, so each can be understood from those below it.
//!
//! A path imports the deepest file that it names, and a `mod.rs` imports the children that it declares. So a file must
//! name its siblings directly, as in `super::task::Task`, and not through what `mod.rs` or `lib.rs` re-exports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::TokenTree::{self, Group, Ident, Punct};

#[test]
fn the_files_of_op_form_no_cycle() {
    assert_no_cycle("op");
}

#[test]
fn the_files_of_plan_form_no_cycle() {
    assert_no_cycle("plan");
}

/// The path of a module or an item from the root of the crate, such as `["op", "task", "Task"]`.
type Name = Vec<String>;

/// The modules that each module imports.
type Graph = BTreeMap<Name, BTreeSet<Name>>;

fn assert_no_cycle(layer: &str) {
    let graph = imports_within(layer);
    assert!(graph.len() > 1, "found no files in src/{layer}");
    let mut cleared = BTreeSet::new();
    if let Some(cycle) = graph.keys().find_map(|module| find_cycle(&graph, module, &mut Vec::new(), &mut cleared)) {
        let modules = Vec::from_iter(cycle.iter().map(|module| module.join("::")));
        panic!("these modules import each other: {}", modules.join(" -> "));
    }
}

/// A cycle that can be reached from `module`, to which `trail` has led. The modules in `cleared` reach none.
fn find_cycle(graph: &Graph, module: &Name, trail: &mut Vec<Name>, cleared: &mut BTreeSet<Name>) -> Option<Vec<Name>> {
    if let Some(start) = trail.iter().position(|earlier| earlier == module) {
        return Some(trail[start..].iter().chain([module]).cloned().collect());
    }
    if cleared.contains(module) {
        return None;
    }
    trail.push(module.clone());
    let cycle = graph[module].iter().find_map(|import| find_cycle(graph, import, trail, cleared));
    trail.pop();
    cleared.insert(module.clone());
    cycle
}

fn imports_within(layer: &str) -> Graph {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = files_under(&source.join(layer), &[layer.into()]);
    let exports = names_in_file(&source.join("lib.rs"), &[]);
    let defining_module = |name: &Name| {
        // `crate::Window` stands for the `op::Window` that `lib.rs` re-exports.
        let name = exports.iter().find(|export| export.len() > 1 && export.last() == name.first()).unwrap_or(name);
        files.keys().filter(|module| name.starts_with(module)).max_by_key(|module| module.len()).cloned()
    };
    let mut graph = Graph::new();
    for (module, file) in &files {
        let names = names_in_file(file, module);
        graph.insert(module.clone(), names.iter().filter_map(defining_module).filter(|it| it != module).collect());
    }
    graph
}

/// The file of `module`, whose folder this is, and of each module below it but those of tests.
fn files_under(folder: &Path, module: &[String]) -> BTreeMap<Name, PathBuf> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let name = if stem == "mod" { module.to_vec() } else { child(module, stem) };
        if stem == "tests" {
            continue;
        } else if path.is_dir() {
            files.extend(files_under(&path, &name));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.insert(name, path);
        }
    }
    files
}

fn child(module: &[String], name: impl ToString) -> Name {
    [module, &[name.to_string()]].concat()
}

/// Reads tokens and not a syntax tree, since that also finds the paths inside macros.
fn names_in_file(file: &Path, module: &[String]) -> Vec<Name> {
    let tokens: proc_macro2::TokenStream = fs::read_to_string(file).unwrap().parse().unwrap();
    let mut names = Vec::new();
    scan(&Vec::from_iter(tokens), module, &mut names);
    names
}

/// Adds to `names` what `tokens`, which stand in `module`, declare as a module, import, or name by a path.
fn scan(mut tokens: &[TokenTree], module: &[String], names: &mut Vec<Name>) {
    loop {
        tokens = match tokens {
            [] => return,
            [Ident(word), Ident(name), body, rest @ ..] if word == "mod" => {
                match body {
                    _ if name == "tests" => {}
                    Group(body) => scan(&Vec::from_iter(body.stream()), &child(module, name), names),
                    _ => names.push(child(module, name)),
                }
                rest
            }
            // `pub(in crate::plan)` names a module, but imports nothing from it.
            [Ident(word), Group(scope), rest @ ..]
                if word == "pub" && scope.stream().to_string().starts_with("in ") =>
            {
                rest
            }
            [Ident(word), rest @ ..] if word == "use" => read_path(rest, module.to_vec(), names),
            [Ident(word), rest @ ..] if (word == "crate" || word == "super") && after_colons(rest).is_some() => {
                read_path(tokens, module.to_vec(), names)
            }
            [Group(group), rest @ ..] => {
                scan(&Vec::from_iter(group.stream()), module, names);
                rest
            }
            [_, rest @ ..] => rest,
        };
    }
}

/// Continues `name` with the path at the start of `tokens`, which may branch as in a `use`. Returns the tokens after it.
fn read_path<'a>(tokens: &'a [TokenTree], mut name: Name, names: &mut Vec<Name>) -> &'a [TokenTree] {
    match tokens {
        [Group(branches), rest @ ..] => {
            let branches = Vec::from_iter(branches.stream());
            for branch in branches.split(|token| is(token, ',')).filter(|branch| !branch.is_empty()) {
                read_path(branch, name.clone(), names);
            }
            rest
        }
        [Ident(segment), rest @ ..] => {
            match segment.to_string().as_str() {
                "crate" => name.clear(),
                "super" => drop(name.pop()),
                "self" => {}
                other => name.push(other.into()),
            }
            match after_colons(rest) {
                Some(rest) => read_path(rest, name, names),
                None => {
                    names.push(name);
                    rest
                }
            }
        }
        // A glob or generic arguments end the path.
        _ => {
            names.push(name);
            tokens
        }
    }
}

/// What follows the `::` at the start of `tokens`, if there is one.
fn after_colons(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, rest @ ..] if is(first, ':') && is(second, ':') => Some(rest),
        _ => None,
    }
}

fn is(token: &TokenTree, symbol: char) -> bool {
    matches!(token, Punct(punct) if punct.as_char() == symbol)
}
