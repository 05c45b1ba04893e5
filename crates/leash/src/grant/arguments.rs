//! Whether a program's real arguments have what a rule such as `git push --force` names.
//!
//! No program says which of its options take a value. Where [`GRAMMARS`] does not either, a rule holds if it does
//! under any reading.

/// What is known of a program's or a subcommand's options.
struct Grammar {
    command: &'static str,
    /// All that take the next argument as their value.
    valued: &'static [&'static str],
    /// Each row is one option's spellings.
    synonyms: &'static [&'static [&'static str]],
}

const FORCE: &[&str] = &["-f", "--force"];

#[rustfmt::skip]
const GRAMMARS: &[Grammar] = &[
    Grammar { command: "rm", valued: &[], synonyms: &[FORCE, &["-r", "-R", "--recursive"]] },
    Grammar { command: "git push", valued: &["-o", "--push-option", "--repo", "--receive-pack", "--exec", "--recurse-submodules"],
        synonyms: &[FORCE, &["-d", "--delete"]] },
    Grammar { command: "git clean", valued: &["-e", "--exclude"], synonyms: &[FORCE] },
    Grammar { command: "git checkout", valued: &["-b", "-B", "--orphan", "--conflict", "--pathspec-from-file"], synonyms: &[FORCE] },
    Grammar { command: "git commit",
        valued: &["-m", "--message", "-F", "--file", "-C", "--reuse-message", "-c", "--reedit-message", "-t", "--template",
            "--author", "--date", "--fixup", "--squash", "--cleanup", "--trailer", "--pathspec-from-file"],
        synonyms: &[&["-n", "--no-verify"], &["-a", "--all"]] },
];

/// Git's own options that take a value, ahead of the subcommand.
const GIT_VALUED: &[&str] = &[
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
    "--super-prefix",
    "--attr-source",
    "--shallow-file",
];

/// Their long options have one dash, so `-delete` is not six letters.
const SINGLE_DASH: &[&str] = &["find", "go", "java", "terraform", "tofu", "openssl", "ffmpeg", "gcc", "clang"];

/// The part of a rule that follows the program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    program: String,
    /// A run that starts with these very words needs no reading.
    typed: Vec<Vec<u8>>,
    /// The words ahead of the first option. They must lead the arguments, in this order.
    subcommands: Vec<String>,
    /// Options, one letter or one name each, and the words after them. Each must be somewhere.
    others: Vec<String>,
    /// The words after a `--`, which are no options whatever they look like. With none, the `--` itself.
    operands: Vec<String>,
}

fn is_option(word: &[u8]) -> bool {
    word.len() > 1 && word.starts_with(b"-")
}

fn is_among(list: &[&str], word: &[u8]) -> bool {
    list.iter().any(|known| known.as_bytes() == word)
}

impl Wanted {
    pub(crate) fn new(program: &str, typed: &[&str]) -> Self {
        let (words, operands) = match typed.split_at(typed.iter().take_while(|&&word| word != "--").count()) {
            (words, [_, operands @ ..]) if !operands.is_empty() => (words, operands),
            split => split,
        };
        let (subcommands, rest) = words.split_at(words.iter().take_while(|word| !is_option(word.as_bytes())).count());
        let spread = |word: &&str| match word.strip_prefix('-') {
            Some(letters) if letters.bytes().all(|byte| byte.is_ascii_alphabetic()) && !letters.is_empty() => {
                match SINGLE_DASH.contains(&program) {
                    true => vec![word.to_string()],
                    false => letters.chars().map(|letter| format!("-{letter}")).collect(),
                }
            }
            _ => vec![word.to_string()],
        };
        let [subcommands, operands] = [subcommands, operands].map(|it| it.iter().map(ToString::to_string).collect());
        let typed = typed.iter().map(|&word| word.into()).collect();
        Self { program: program.into(), typed, subcommands, others: rest.iter().flat_map(spread).collect(), operands }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.typed.is_empty()
    }

    /// `arguments` are those after the program's name.
    pub(crate) fn is_in(&self, mut arguments: &[Vec<u8>]) -> bool {
        if arguments.starts_with(&self.typed) {
            return true;
        } else if let ("git", Some(subcommand)) = (&*self.program, self.subcommands.first()) {
            arguments = from_git_subcommand(arguments);
            if arguments.first().is_none_or(|first| first != subcommand.as_bytes()) {
                return false;
            }
        }
        let is_ours = |grammar: &&Grammar| {
            let mut words = grammar.command.split(' ');
            words.next() == Some(&self.program)
                && words.all(|word| self.subcommands.first().is_some_and(|it| it == word))
        };
        let grammar = GRAMMARS.iter().find(is_ours);
        let is_present = |wanted: &String| {
            let own = [wanted.as_str()];
            let rows = grammar.iter().flat_map(|grammar| grammar.synonyms.iter().copied());
            let spellings = rows.into_iter().find(|row| row.contains(&own[0])).unwrap_or(&own);
            spellings.iter().any(|spelling| has(arguments, spelling.as_bytes(), grammar))
        };
        let is_operand = |wanted: &String| arguments.iter().any(|argument| argument == wanted.as_bytes());
        leads(&self.subcommands, arguments)
            && self.others.iter().all(is_present)
            && self.operands.iter().all(is_operand)
    }
}

/// Git's arguments without the options that come ahead of the subcommand.
fn from_git_subcommand(mut arguments: &[Vec<u8>]) -> &[Vec<u8>] {
    while let [first, rest @ ..] = arguments
        && is_option(first)
    {
        arguments = if is_among(GIT_VALUED, first) { rest.get(1..).unwrap_or_default() } else { rest };
    }
    arguments
}

/// Whether these can be the first words that are neither options nor their values.
fn leads(subcommands: &[String], arguments: &[Vec<u8>]) -> bool {
    // For each count, whether some reading of the arguments so far has found just that many.
    let mut found = vec![false; subcommands.len() + 1];
    found[0] = true;
    let mut may_be_value = false;
    for argument in arguments {
        // `cargo +nightly publish` names a toolchain first.
        let is_passed = is_option(argument) || argument.starts_with(b"+") || may_be_value;
        for (at, wanted) in subcommands.iter().enumerate().rev() {
            found[at + 1] |= found[at] && argument == wanted.as_bytes();
            found[at] &= is_passed;
        }
        may_be_value = is_option(argument) && argument != b"--" && !argument.contains(&b'=');
    }
    found[subcommands.len()]
}

fn has(arguments: &[Vec<u8>], wanted: &[u8], grammar: Option<&Grammar>) -> bool {
    if !is_option(wanted) {
        let is_value = |argument: &[u8]| argument.strip_suffix(wanted).is_some_and(|name| name.ends_with(b"="));
        return arguments.iter().any(|argument| argument == wanted || is_option(argument) && is_value(argument));
    }
    let takes_value = |option: &[u8]| grammar.is_some_and(|grammar| is_among(grammar.valued, option));
    let (mut rest, mut may_be_value) = (arguments.iter().peekable(), false);
    while let Some(argument) = rest.next() {
        if argument == b"--" && !may_be_value {
            break;
        }
        // An abbreviated long option may take a value too, and that value may be `--`.
        may_be_value = is_option(argument) && (grammar.is_none() || argument.starts_with(b"--"));
        let mut value_follows = takes_value(argument);
        if is_long_spelling(argument, wanted, rest.peek().map(|next| next.as_slice())) {
            return true;
        } else if let [b'-', letters @ ..] = &argument[..] {
            for (at, &letter) in letters.iter().take_while(|byte| byte.is_ascii_alphanumeric()).enumerate() {
                if wanted == [b'-', letter] {
                    return true;
                } else if takes_value(&[b'-', letter]) {
                    value_follows = at + 1 == letters.len();
                    break;
                }
            }
        }
        if value_follows {
            rest.next();
            may_be_value = false;
        }
    }
    false
}

/// Whether an argument is this long option: with one dash more, with a value, or cut short as `getopt` and git allow.
fn is_long_spelling(argument: &[u8], wanted: &[u8], next: Option<&[u8]>) -> bool {
    fn split(option: &[u8]) -> (&[u8], Option<&[u8]>) {
        option
            .iter()
            .position(|&byte| byte == b'=')
            .map_or((option, None), |at| (&option[..at], Some(&option[at + 1..])))
    }
    let ((name, value), (wanted, wanted_value)) = (split(argument), split(wanted));
    // `--force` is an option of its own, and not the start of `--force-with-lease`.
    let is_cut_short = name.len() > 2
        && name.starts_with(b"--")
        && wanted.strip_prefix(name).is_some_and(|rest| !rest.starts_with(b"-"));
    let has_extra_dash = wanted.len() > 2 && name.strip_prefix(b"-") == Some(wanted);
    (name == wanted || is_cut_short || has_extra_dash) && (wanted_value.is_none() || wanted_value == value.or(next))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_holds_for_every_spelling_and_for_nothing_else() {
        let cases = [
            (
                "git push",
                "push|-C . -c a=b --no-pager push origin|--git-dir=x push",
                "|commit -m push|-C push status|-p log push",
            ),
            (
                "git push --force",
                "push -f|push origin --force|push -uf o|push --forc",
                "push|push --force-with-lease|push -o -f",
            ),
            ("git push --force-with-lease", "push --force-with-lease=a|push --force-w", "push --force"),
            (
                "git commit -n",
                "commit -anm x|commit --no-verify|commit --mess -- -n",
                "commit -mnew|commit -m -n|commit -- -n",
            ),
            ("git checkout -- .", "checkout -- .|checkout .|checkout HEAD -- .", "checkout main|checkout -- a"),
            ("git checkout --", "checkout -- a|-C . checkout HEAD -- a", "checkout main"),
            ("rm -- -f", "-- -f|-r -- a -f", "-- a|-rf a"),
            ("git commit -mwip", "commit -mwip", "commit -mdone"),
            ("git stash drop", "stash drop|stash -q drop", "stash|stash push drop|drop stash"),
            ("rm -rf", "-rf a|a -fr|-R -f a|--recursive --force a|-vrf a|--rec -f", "-r a|-f a|-r -- -f|rf"),
            ("rm -r /", "-rf a /", "-rf a|/"),
            ("kubectl delete", "delete a|-n prod delete a|--context=x delete", "get delete|--context=x get delete"),
            ("kubectl --context=prod", "--context prod get|get --context=prod", "--context=test"),
            ("cargo publish", "+nightly publish|-q publish", "test publish"),
            ("find -delete", ". -delete", ". -depth -ls"),
            ("terraform apply -auto-approve", "apply --auto-approve|apply -auto-approve=true", "apply"),
        ];
        for (rule, matching, others) in cases {
            let words: Vec<_> = rule.split(' ').collect();
            let wanted = Wanted::new(words[0], &words[1..]);
            for (lines, expected) in [(matching, true), (others, false)] {
                for line in lines.split('|') {
                    let arguments: Vec<Vec<u8>> = line.split_whitespace().map(Into::into).collect();
                    assert_eq!(wanted.is_in(&arguments), expected, "{rule} against {line}");
                }
            }
        }
    }
}
