//! Prints the cost of recording, recall and the gate as JSON, in milliseconds.
//!
//!     cargo bench -p leash-store [-- TURNS]

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use envelope_types::ToolEvent;
use serde_json::{Value, json};
use store::{Gate, Recall, Store, Turn, new_conversation};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const FILES: usize = 50_000;

fn main() -> Outcome {
    let most = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000);
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("history.db");
    let mut sizes = Vec::new();
    for (from, to) in [(0, 1000), (1000, most)] {
        fill(&database, from, to)?;
        sizes.push(measure_history(&database, to)?);
    }
    println!("{:#}", json!({"history": sizes, "gate": measure_gate(&database, &folder.path().join("tree"))?}));
    Ok(())
}

fn time(runs: usize, mut work: impl FnMut() -> Outcome) -> Outcome<Value> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok(
        json!({"median_ms": times[runs / 2], "mean_ms": times.iter().sum::<f64>() / runs as f64, "max_ms": times[runs - 1]}),
    )
}

fn call(number: usize) -> ToolEvent {
    ToolEvent::from_call("bash", &json!({ "command": number }), true, Some(3))
}

fn fill(database: &Path, from: usize, to: usize) -> Outcome {
    let mut store = Store::open(database)?;
    let turn = |n: usize| {
        Turn::new(format!("c{}", n / 50)).with_user(format!("the word{} fails", n % 99_991)).with_event(call(n))
    };
    for start in (from..to).step_by(50_000) {
        store.record(Path::new("/w"), &(start..to.min(start + 50_000)).map(turn).collect::<Vec<_>>(), &[])?;
    }
    Ok(())
}

/// Each run opens and closes the database, as a one-shot process does.
fn measure_history(database: &Path, turns: usize) -> Outcome<Value> {
    let record = time(300, || {
        Ok(Store::open(database)?.record(
            Path::new("/w"),
            &[Turn::new(new_conversation("run")).with_event(call(0))],
            &[],
        )?)
    })?;
    let recall = |word: &str| {
        time(7, || {
            assert!(!Store::open(database)?.recall(&Recall::new(word).within("/w"))?.is_empty());
            Ok(())
        })
    };
    Ok(json!({"turns": turns, "record": record, "recall_rare": recall("word77")?, "recall_commonest": recall("bash")?}))
}

fn measure_gate(database: &Path, tree: &Path) -> Outcome<Value> {
    for number in 0..FILES {
        let folder = tree.join(format!("d{}/e{}", number / 2500, number / 50));
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(format!("f{number}.rs")), (number % 100).to_string())?;
    }
    std::fs::write(tree.join(".gitignore"), "/target\n*.log\n")?;
    std::fs::write(tree.join("build.log"), "")?;
    let git = |arguments: &[&str]| -> Outcome {
        let settings = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"];
        assert!(Command::new("git").args(settings).args(arguments).current_dir(tree).output()?.status.success());
        Ok(())
    };
    [&["init"][..], &["add", "-A"], &["commit", "-qm", "Files"], &["status"]].into_iter().try_for_each(git)?;
    let mut store = Store::open(database)?;
    let begun = store.begin_verify(tree, &[])?;
    store.finish_verify(begun, true)?;
    drop(store);
    let gate = time(11, || {
        assert_eq!(Store::open(database)?.gate(tree, &[])?, Gate::Passed);
        Ok(())
    })?;
    Ok(json!({"files": FILES, "gate": gate, "git_status": time(11, || git(&["status"]))?}))
}
