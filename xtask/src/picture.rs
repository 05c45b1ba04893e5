//! `cargo xtask picture`: the README's picture of the view, from a real run on a pseudo-terminal.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::cargo::{Metadata, debug_binary, run};

const ROWS: u16 = 21;
const COLUMNS: u16 = 88;
/// A cell's width and height, and the margin.
const CELL: [f32; 3] = [8.4, 18.0, 12.0];
const COLOURS: [&str; 8] = ["#1d2021", "#fb6b5b", "#a9c95b", "#f0c05a", "#83a5d8", "#d3869b", "#7cc4c4", "#e4e0d4"];

const PROJECT: &str = "chmod +x ~/bin/demo; git config --global user.name me; git config --global user.email me@example.com
    mkdir -p ~/notes ~/app/src; echo plan >~/notes/plan.md; cd ~/app; git init -q -b main
    echo 'fn main() {}' >src/main.rs; echo 'pub fn add() {}' >src/lib.rs; git add .; git commit -qm first; echo draft >todo.md";
/// A script stands in for the model's choices. All else is real.
const STEPS: &[&str] = &[
    "grep -rn add src",
    "sed -i s/add/sum/ src/lib.rs",
    "git commit -qam 'Rename add'",
    "git clean -fdq",
    "cat ~/notes/plan.md",
    "git push",
];

pub(crate) fn write(metadata: &Metadata) -> Result<()> {
    let (binary, folder) = (debug_binary()?, tempfile::tempdir_in("/var/tmp")?);
    let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?);
    unlockpt(&master).and_then(|()| rustix::io::ioctl_fionbio(&master, true))?;
    tcsetwinsize(&master, Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 })?;
    let terminal = ptsname(&master, vec![])?.into_string()?;
    let steps: String = STEPS.iter().map(|step| format!("\"$SHELL\" -c \"{step}\"\n")).collect();
    for (name, text) in [
        ("me/bin/demo", format!("#!/bin/sh\n{steps}")),
        ("me/.config/leash/config.toml", "exec.ask = 'git push'".into()),
    ] {
        let path = folder.path().join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text))?;
    }
    std::fs::copy(binary, folder.path().join("me/bin/leash-cli"))?;
    // In a mount namespace, so that the picture has no path of this machine.
    let shell = |script: &str| {
        let mut shell = Command::new("unshare");
        shell
            .args(["-rm", "sh", "-ec", &format!("mount --bind \"$0\" /home; {script}")])
            .arg(folder.path())
            .stdin(Stdio::null());
        shell.env_clear().envs([("HOME", "/home/me"), ("PATH", "/home/me/bin:/usr/bin:/bin"), ("TERM", "xterm")]);
        shell
    };
    run(&mut shell(PROJECT))?;
    let mut screen = vt100::Parser::new(ROWS.try_into()?, COLUMNS.try_into()?, 0);
    let mut expect = |typed: &str, shown: &str| {
        let began = Instant::now();
        (&master).write_all(typed.as_bytes())?;
        while !screen.screen().contents().contains(shown) {
            ensure!(began.elapsed().as_secs() < 30, "the view never showed {shown:?}:\n{}", screen.screen().contents());
            std::thread::sleep(Duration::from_millis(100));
            let mut new = Vec::new();
            _ = (&master).read_to_end(&mut new);
            screen.process(&new);
        }
        Ok(())
    };
    let mut started = vec![shell(&format!("cd ~/app; exec setsid -c leash-cli watch <>{terminal} >&0 2>&0")).spawn()?];
    let outcome = expect("", "q quit").and_then(|()| {
        started.push(shell("cd ~/app; exec leash-cli agent --command demo >/dev/null 2>&1").spawn()?);
        expect("", "y yes").and_then(|()| expect("k", "denied, 1 of 1"))
    });
    started.iter_mut().try_for_each(|process| process.kill().and_then(|()| process.wait().map(drop)))?;
    outcome.and_then(|()| Ok(std::fs::write(metadata.workspace_root.join("docs/watch.svg"), svg(screen.screen())?)?))
}

fn svg(screen: &vt100::Screen) -> Result<String> {
    let [width, height, margin] = CELL;
    let size = [f32::from(COLUMNS) * width, f32::from(ROWS) * height].map(|length| (length + 2.0 * margin).round());
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" font-family=\"monospace\" font-size=\"14\" \
         xml:space=\"preserve\">\n<rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"{}\"/>\n",
        size[0], size[1], COLOURS[0]
    );
    let look = |cell: &vt100::Cell| (cell.fgcolor(), cell.bold(), cell.dim(), cell.inverse());
    for row in 0..ROWS {
        let (cells, mut x) = (Vec::from_iter((0..COLUMNS).filter_map(|column| screen.cell(row, column))), margin);
        for run in cells.chunk_by(|a, b| look(a) == look(b)) {
            let (colour, is_bold, is_dim, is_inverse) = look(run[0]);
            let (y, length) = (margin + f32::from(row) * height, run.len() as f32 * width);
            if is_inverse {
                writeln!(
                    svg,
                    r##"<rect x="{x:.1}" y="{y}" width="{:.1}" height="{height}" fill="#45494b"/>"##,
                    length + 0.5
                )?;
            }
            let text: String = run.iter().map(|cell| if cell.has_contents() { cell.contents() } else { " " }).collect();
            let (text, fill) = (
                text.trim_end(),
                if let vt100::Color::Idx(at) = colour { COLOURS[usize::from(at % 8)] } else { COLOURS[7] },
            );
            if !text.is_empty() {
                let weight = if is_bold {
                    r#" font-weight="bold""#
                } else if is_dim {
                    r#" opacity=".6""#
                } else {
                    ""
                };
                let (length, text) =
                    (text.chars().count() as f32 * width, text.replace('&', "&amp;").replace('<', "&lt;"));
                writeln!(
                    svg,
                    r#"<text x="{x:.1}" y="{}" textLength="{length:.1}" fill="{fill}"{weight}>{text}</text>"#,
                    y + 14.0
                )?;
            }
            x += length;
        }
    }
    Ok(svg + "</svg>\n")
}
