//! The decision function against the real kernel, on seeded random trees and grants.

use std::fmt::Write;

use leash::{Grant, Host, Narrowing, Request};

use crate::fixture::{Envelope, Fixture, Random, on_both_backends};

/// Tries every read, write, listing and creation in a random tree. With no listener, only the kernel decides.
fn compare(t: &Fixture, seed: u64, observed: bool) {
    let mut random = Random(seed);
    let mut folders = [&t.ws, &t.outside].map(|root| root.join(format!("{seed}-{observed}"))).to_vec();
    for n in 0..10 {
        folders.push(random.pick(&folders).join(format!("d{n}")));
    }
    folders.iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    let mut files: Vec<_> = (0..12).map(|n| t.put(random.pick(&folders).join(format!("f{n}")), "x")).collect();
    let real = [&folders[..], &files].concat();
    for n in 0..6 {
        let (link, list) =
            (random.pick(&folders[..12]).join(format!("l{n}")), if n % 2 == 0 { &mut files } else { &mut folders });
        std::os::unix::fs::symlink(random.pick(list), &link).unwrap();
        list.push(link);
    }

    let mut builder = Grant::builder(Host::from_vars(t.env.clone())).workspace(&t.ws);
    let mut flags = vec![];
    let kinds = if observed || t.backend == "namespaces" { 4 } else { 2 };
    for _ in 0..6 {
        let (path, kind) = (random.pick(&real), random.below(kinds));
        flags.push(format!("--{}={}", ["read", "write", "hide", "protect"][kind], path.display()));
        builder = match kind {
            0 => builder.read(path),
            1 => builder.write(path),
            2 => builder.narrow(Narrowing::new().hide(path)),
            _ => builder.narrow(Narrowing::new().protect(path)),
        };
    }
    let grant = builder.build().unwrap();

    let mut tries = vec![];
    for file in &files {
        tries.push((format!("read -n1 x <{}", file.display()), Request::Read(file.clone())));
        tries.push((format!(": >>{}", file.display()), Request::Write(file.clone())));
    }
    for (n, folder) in folders.iter().enumerate() {
        let new = folder.join(format!("new{n}"));
        tries.push((format!(": >{}", new.display()), Request::Write(new)));
        tries.extend(observed.then(|| (format!(": <{}", folder.display()), Request::Read(folder.clone()))));
    }
    let decisions: Vec<_> = tries.iter().map(|(_, request)| grant.check(request).unwrap()).collect();
    let script = tries.iter().fold(String::new(), |mut script, (command, _)| {
        _ = writeln!(script, "{command} && echo true || echo false");
        script
    });
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let e = if observed {
        t.run(&script, &flags)
    } else {
        t.run_under("listener", &script, &[&flags[..], &["--best-effort"]].concat()).envelope()
    };

    assert_eq!(e.out().lines().count(), tries.len());
    for ((line, decision), (command, _)) in e.out().lines().zip(&decisions).zip(&tries) {
        assert_eq!(line, decision.allowed.to_string(), "seed {seed}, {flags:#?}: {command}: {decision:?}");
    }
    let mut refused: Vec<_> =
        decisions.iter().filter(|decision| observed && !decision.allowed).map(|decision| &decision.target).collect();
    let mut recorded: Vec<_> =
        e.denials.iter().flat_map(|denial| std::iter::repeat_n(&denial.target, denial.count as usize)).collect();
    refused.sort();
    recorded.sort();
    assert_eq!(recorded, refused, "seed {seed}");
}

#[test]
fn the_kernel_alone_does_what_the_grant_decides() {
    on_both_backends(|t| (0..25).for_each(|seed| compare(t, seed, false)));
}

#[test]
fn the_records_are_exactly_what_the_grant_refuses() {
    on_both_backends(|t| (0..25).for_each(|seed| compare(t, seed, true)));
}
