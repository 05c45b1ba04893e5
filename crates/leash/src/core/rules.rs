//! The rules about files, and the one function that decides an access against them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::fold;
use super::fs::{self, below};

/// What a rule does to its path and everything under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    Write,
    Hide,
    Protect,
}

/// Who made a rule, which decides what can overrule it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// The default grant. An explicit grant of the same path, or of one below, beats a hide or protect.
    Default,
    /// The owner.
    Explicit,
    /// Leash's own files, under any grant.
    Fixed,
}

/// What a refusal by this rule means for the program and for the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// Never offered as a remedy.
    Credentials,
    /// Reads as empty.
    Secret,
    /// Reads without its tokens.
    Tokens,
    /// It is protected, and the supervisor may save a text there that it has checked.
    Editable,
    /// It may be removed, with the worktree that it belongs to, and may not be changed or made again.
    Removable,
    /// A device or an inherited stream: its content may change, and its name, mode and owner may not.
    Stream,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) path: PathBuf,
    pub(crate) effect: Effect,
    pub(crate) origin: Origin,
    pub(crate) role: Role,
    /// A noun phrase: "the workspace", "a credential store".
    pub(crate) what: Cow<'static, str>,
    /// Nothing was at the path when this guard was added, which saves looking again.
    pub(crate) is_absent: bool,
}

impl Rule {
    pub(crate) fn new(effect: Effect, path: impl Into<PathBuf>, what: impl Into<Cow<'static, str>>) -> Self {
        Self {
            path: path.into(),
            effect,
            origin: Origin::Default,
            role: Role::Plain,
            what: what.into(),
            is_absent: false,
        }
    }

    pub(crate) fn from(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub(crate) fn is_guard(&self) -> bool {
        matches!(self.effect, Effect::Hide | Effect::Protect)
    }
}

/// What an operation needs of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Read a folder's names.
    List,
    /// Read or run a file.
    Read,
    /// Change a file's content.
    Write,
    /// Change a file's mode, owner, times or attributes.
    Metadata,
    /// Create, remove or rename the name itself, which is a change to its folder.
    Entry,
    /// Remove a file's name, which some protections allow.
    Removal,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict<'a> {
    /// By this rule; a folder may be listed with none.
    Allowed(Option<&'a Rule>),
    /// By this hide or protect rule.
    Guarded(&'a Rule),
    /// No rule allows it.
    Closed,
}

impl Verdict<'_> {
    pub(crate) fn is_allowed(&self) -> bool {
        matches!(self, Self::Allowed(_))
    }
}

/// How a path stands to a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Match {
    Yes,
    /// It does not match, and something below it could.
    Below,
    Never,
}

/// The paths below a hide or protect rule's own that it is about. Whatever lies under a match matches too.
pub(crate) trait Glob: std::fmt::Debug + Send + Sync {
    fn compare(&self, path: &[u8]) -> Match;
    /// Whether it matches at any depth, so that every folder under the rule's could hold a match.
    fn floats(&self) -> bool;
    fn glob(&self) -> String;
}

/// One folder or file that a rule names, or that leads to one.
#[derive(Clone, Debug, Default)]
struct Node {
    /// Boxed, because a map takes room for eleven values at once, and most folders have one.
    children: BTreeMap<Box<[u8]>, Box<Node>>,
    /// Indexes into `Rules::literal`, by `Effect`.
    rules: [Option<usize>; 4],
    guards_below: bool,
    /// Its name as [`fold::name`] gives it, if that differs.
    folded: Option<Box<[u8]>>,
}

impl Node {
    fn grow(&mut self, path: &Path, is_guard: bool) -> &mut Self {
        names(fs::bytes(path)).fold(self, |node, name| {
            node.guards_below |= is_guard;
            let folded = || Some(fold::name(name)).filter(|folded| **folded != *name).map(Into::into);
            node.children.entry(name.into()).or_insert_with(|| Box::new(Self { folded: folded(), ..Self::default() }))
        })
    }
}

/// A tree of rules: a decision costs one step for each component of the path, however many rules there are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    root: Node,
    literal: Vec<Rule>,
    wildcards: Vec<(Arc<dyn Glob>, Rule)>,
    /// A folder's name that is looked for at any depth, and the names that are looked for in it.
    pub(crate) known_anywhere: (&'static str, &'static [&'static str]),
    /// With these, they are the only folders that may be listed with no read or write rule.
    pub(crate) listable: Option<&'static [&'static [u8]]>,
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// The rules in force at one path.
#[derive(Default)]
struct Standing<'a> {
    read: Option<&'a Rule>,
    write: Option<&'a Rule>,
    /// The write rule that covers the path's folder.
    write_above: Option<&'a Rule>,
    hide: Option<&'a Rule>,
    protect: Option<&'a Rule>,
    /// The owner granted this very path for writing.
    named: bool,
}

impl Rules {
    /// Adds a rule for a path with no links in it. Of two rules for one path and effect, the higher origin stays.
    pub(crate) fn add(&mut self, rule: Rule) {
        let node = self.root.grow(&rule.path, rule.is_guard());
        match &mut node.rules[rule.effect as usize] {
            Some(at) if self.literal[*at].origin < rule.origin => self.literal[*at] = rule,
            Some(_) => {}
            slot => {
                *slot = Some(self.literal.len());
                self.literal.push(rule);
            }
        }
    }

    /// A path with its names as the rules spell them, if that differs. `ignores_case` is asked about a folder only when
    /// a name in it resembles a rule's.
    pub(crate) fn respell(&self, path: &[u8], ignores_case: &dyn Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        let (mut node, mut spelled, mut rest) = (&self.root, Vec::with_capacity(path.len()), path);
        for name in names(path) {
            let alike = || {
                let folded = fold::name(name);
                let mut children = node.children.iter();
                let found = children.find(|(known, child)| *child.folded.as_deref().unwrap_or(known) == *folded);
                found.filter(|_| ignores_case(if spelled.is_empty() { b"/" } else { &spelled }))
            };
            let Some((known, child)) = node.children.get_key_value(name).or_else(alike) else { break };
            spelled.push(b'/');
            spelled.extend_from_slice(known);
            (node, rest) = (child, rest.get(1 + name.len()..)?);
        }
        spelled.extend(rest);
        (spelled != path).then_some(spelled)
    }

    /// Adds a hide or protect rule for what matches below its path.
    pub(crate) fn add_glob(&mut self, glob: Arc<dyn Glob>, rule: Rule) {
        self.root.grow(&rule.path, false);
        self.wildcards.push((glob, rule));
    }

    pub(crate) fn globs(&self) -> &[(Arc<dyn Glob>, Rule)] {
        &self.wildcards
    }

    pub(crate) fn literal(&self) -> &[Rule] {
        &self.literal
    }

    /// Decides one access to an absolute path with no links in it. Pure: it never looks at the file system.
    pub(crate) fn decide(&self, path: &[u8], need: Need) -> Verdict<'_> {
        self.decide_under(None, path, need)
    }

    /// The same, as if this write rule covered the path's folder too.
    pub(crate) fn decide_under<'a>(&'a self, outer: Option<&'a Rule>, path: &[u8], need: Need) -> Verdict<'a> {
        let mut at = self.standing(path, need);
        (at.write, at.write_above) = (at.write.or(outer), at.write_above.or(outer));
        if let Some(rule) = at.hide {
            return Verdict::Guarded(rule);
        }
        let granted = match need {
            Need::List if self.listable.is_none_or(|folders| folders.contains(&path)) => {
                return Verdict::Allowed(at.write.or(at.read));
            }
            Need::List | Need::Read => {
                return at.write.or(at.read).map_or(Verdict::Closed, |rule| Verdict::Allowed(Some(rule)));
            }
            Need::Write => at.write,
            Need::Metadata => at.write.filter(|rule| rule.role != Role::Stream),
            Need::Entry | Need::Removal => at.write_above.filter(|rule| rule.role != Role::Stream),
        };
        match (at.protect, granted) {
            (Some(rule), _) if granted.is_some() || rule.origin == Origin::Fixed => Verdict::Guarded(rule),
            (_, Some(rule)) => Verdict::Allowed(Some(rule)),
            (_, None) => Verdict::Closed,
        }
    }

    pub(crate) fn hides(&self, path: &[u8]) -> bool {
        self.standing(path, Need::List).hide.is_some()
    }

    /// Whether a read or write rule covers the path, whatever hides it: that is what Landlock alone would say.
    pub(crate) fn covers(&self, path: &Path, effect: Effect) -> bool {
        let at = self.standing(fs::bytes(path), Need::List);
        at.write.is_some() || (effect == Effect::Read && at.read.is_some())
    }

    /// Whether this hide or protect rule holds at its own path, or an explicit grant has beaten it.
    pub(crate) fn holds(&self, guard: &Rule) -> bool {
        let at = self.standing(fs::bytes(&guard.path), Need::Write);
        if guard.effect == Effect::Hide { at.hide.is_some() } else { at.protect.is_some() }
    }

    /// Whether something under this folder could be hidden or protected. With `anchored`, patterns that match at any
    /// depth are left out.
    pub(crate) fn guards_below(&self, folder: &[u8], anchored: bool) -> bool {
        self.node(folder).is_some_and(|node| node.guards_below)
            || self.wildcards.iter().any(|(pattern, rule)| {
                let inside = || below(fs::bytes(&rule.path), folder).is_some_and(|rest| !rest.is_empty());
                pattern.compare(folder) == Match::Below && !(anchored && pattern.floats() && inside())
            })
    }

    fn node(&self, path: &[u8]) -> Option<&Node> {
        names(path).try_fold(&self.root, |node, name| node.children.get(name).map(Box::as_ref))
    }

    /// Whether the owner has granted this very path, which lifts its default hiding.
    pub(crate) fn is_granted_by_name(&self, path: &[u8]) -> bool {
        let mut rules = self.node(path).into_iter().flat_map(|node| node.rules).flatten().map(|at| &self.literal[at]);
        rules.any(|rule| !rule.is_guard() && rule.origin == Origin::Explicit)
    }

    fn standing(&self, path: &[u8], need: Need) -> Standing<'_> {
        let mut at = Standing::default();
        let mut node = &self.root;
        self.enter(node, need, &mut at);
        for name in names(path) {
            (at.write_above, at.named) = (at.write, false);
            let Some(child) = node.children.get(name) else { break };
            node = child;
            self.enter(node, need, &mut at);
        }
        for (pattern, rule) in &self.wildcards {
            let slot = match rule.effect {
                Effect::Hide => &mut at.hide,
                _ if matches!(need, Need::List | Need::Read) || (at.named && rule.origin == Origin::Default) => {
                    continue;
                }
                _ => &mut at.protect,
            };
            if slot.is_none() && pattern.compare(path) == Match::Yes {
                *slot = Some(rule);
            }
        }
        at
    }

    fn enter<'a>(&'a self, node: &Node, need: Need, at: &mut Standing<'a>) {
        let [read, write, hide, protect] = node.rules.map(|index| index.map(|index| &self.literal[index]));
        let protect = protect.filter(|rule| need != Need::Removal || rule.role != Role::Removable);
        let stronger = |old: Option<&'a Rule>, new: Option<&'a Rule>| match (old, new) {
            (Some(old), Some(new)) if old.origin > new.origin => Some(old),
            _ => new.or(old),
        };
        let explicit = |rule: Option<&Rule>| rule.is_some_and(|rule| rule.origin == Origin::Explicit);
        let beaten = |by: bool| move |guard: &&Rule| !(by && guard.origin == Origin::Default);
        at.named = explicit(write);
        at.hide = stronger(at.hide, hide).filter(beaten(explicit(read) || at.named));
        at.protect = stronger(at.protect, protect).filter(beaten(at.named));
        at.read = read.or(at.read);
        at.write = match (at.write, write) {
            (Some(wider), Some(stream)) if stream.role == Role::Stream => Some(wider),
            _ => write.or(at.write),
        };
    }
}
