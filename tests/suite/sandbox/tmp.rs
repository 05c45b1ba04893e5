//! `/tmp` by its own name: private under `namespaces`, and shared with the host under `landlock`.

use std::path::{Path, PathBuf};

use envelope_types::DenialKind::{Exec, Open};
use libc::{O_PATH, O_TMPFILE, O_WRONLY, SYS_openat};

use super::assert_clean;
use crate::fixture::{Envelope, Fixture, SECRET, on_both_backends, until};

/// A free name in `/tmp`, which scripts know as `$N`. Whatever holds it is removed from the host's `/tmp` at the end.
struct Name(String);

impl Name {
    fn new(t: &Fixture) -> Self {
        Self(format!("/tmp/suite-{}", t.root.file_name().unwrap().display()))
    }

    fn with(&self, script: &str) -> String {
        format!("N={}; {script}", self.0)
    }

    fn path(&self, ending: &str) -> PathBuf {
        format!("{}{ending}", self.0).into()
    }

    fn on_host(&self) -> Vec<PathBuf> {
        let paths = Path::new("/tmp").read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_string_lossy().contains(&self.0["/tmp/".len()..])).collect()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        self.on_host().iter().for_each(|path| _ = std::fs::remove_dir_all(path).or(std::fs::remove_file(path)));
    }
}

#[test]
fn new_names_work_and_last_from_one_command_to_the_next() {
    on_both_backends(|t| {
        let name = Name::new(t.with_probe());
        let script = format!(
            "echo a >$N.log; echo b >>$N.log; mkdir -p $N/d; cp $N.log $N/d/f; ln -s d/f $N/l; chmod 600 $N.log; mv $N.log $N.old
             echo c >ours; mv ours $N.moved; mkfifo $N.fifo; echo d >$N.fifo & cat $N.fifo; sed -i s/c/e/ $N/d/f
             exec 3>$N.gone; rm $N.gone; echo f >&3; cat /dev/fd/3; probe call {SYS_openat} -100 /tmp {} 384
             probe serve unix $N.sock & until [ -e address ]; do sleep .02; done; probe send unix $N.sock g",
            O_TMPFILE | O_WRONLY
        );
        t.assert_works(&name.with(&script), "d\nf\nG");
        t.assert_works(
            &name.with("cat $N/l $N.old $N.moved; ls $N; rm -r $N; mv $N.old back"),
            "a\nb\na\nb\nc\nd\nl\n",
        );
        for (access, ending) in [("write", ".new"), ("read", ".moved")] {
            let checked = t.cli(&["check", "--backend", t.backend, access, name.path(ending).to_str().unwrap()]);
            assert_eq!(checked.code, 0, "{checked:?}");
        }
        assert_eq!(t.run_in("../outside", &name.with("cat $N.moved"), &[]).out(), "");

        t.host(&name.with("echo mine >$N.host"));
        assert_eq!(t.cli(&["prune", "--older-than", "0s"]).code, 0);
        assert_eq!(name.on_host(), [name.path(".host")]);
    });
}

#[test]
fn the_hosts_files_stay_closed_even_under_a_name_that_a_command_once_had() {
    let t = Fixture::on("landlock");
    let name = Name::new(&t);
    t.assert_works(&name.with("touch $N.f; mkdir $N"), "");
    t.host(&name.with(&format!("rm -r $N $N.f; mkdir $N; echo -n {SECRET} | tee $N.f >$N/f")));
    for script in ["cat $F", "echo >$F", "rm -f $F", "mv $F taken", "ln $F taken", "touch a; mv a $F", "chmod 0 $F"] {
        for file in [name.path(".f"), name.path("/f")] {
            let e = t.run(&format!("F={}; {script}", file.display()), &[]);
            // A link between two file systems fails anyway.
            if !e.stderr.as_ref().is_some_and(|said| said.contains("cross-device")) {
                e.denial(Open, &file);
            }
            assert_eq!((e.out(), &*t.read(&file), t.exists("taken")), ("", SECRET, false), "{script}");
        }
    }
}

#[test]
fn a_descriptor_of_a_hosts_removed_file_is_not_taken_for_its_successor() {
    let t = Fixture::on("landlock");
    let name = Name::new(&t);
    t.put("hold.c", format!("int main(int n, char **a) {{ dup2(open(a[1], {O_PATH}), 9); return system(a[2]); }}"));
    t.host(&name.with(&format!("cc -w -std=gnu89 -o hold hold.c; mkdir $N; echo {SECRET} >$N/f")));
    let script = "export N; ./hold $N/f 'touch ready; while [ -e $N ]; do sleep .02; done; mkdir $N; echo own >$N/f; cat /dev/fd/9 $N/f'";
    std::thread::scope(|scope| {
        let command = scope.spawn(|| t.run(&name.with(script), &[]));
        until(|| t.exists("ready"));
        t.host(&name.with("rm -r $N"));
        let e = command.join().unwrap();
        assert_eq!((e.out(), e.denied), ("own\n", true));
    });
}

#[test]
fn nothing_is_planted_for_the_hosts_programs() {
    let t = Fixture::on("landlock");
    let name = Name::new(&t);
    let base = &name.0["/tmp/".len()..];
    for (script, target) in [
        ("touch $F", format!("/tmp/.{base}")),
        ("mkdir $F", format!("/tmp/leash-{base}")),
        ("touch a; mv a $F", format!("/tmp/{base}.config.js")),
        ("mkdir $F", format!("/tmp/.java_pid1{base}")),
        ("ln -s /etc $F", name.0.clone()),
        ("ln -sfn /etc l; mv l $F", name.0.clone()),
    ] {
        let e = t.run(&format!("F={target}; {script}"), &[]);
        let denial = e.denial(Open, &target);
        assert!(denial.reason.contains("$TMPDIR") && denial.remedy.is_none() && name.on_host().is_empty(), "{e:#?}");
    }
    t.host(&name.with("git init -q; git config core.hooksPath $N.hooks"));
    t.run(&name.with("mkdir $N.hooks"), &[]).denial(Open, name.path(".hooks"));

    assert_clean(&t.run(&name.with("mkdir $N; ln -s ~ $N/link; cp $(type -P true) $N/true"), &[]), "");
    assert!(t.run(&name.with("$N/true"), &[]).denial(Exec, name.path("/true")).reason.contains("$TMPDIR"));
    assert_ne!(t.cli(&["run", "--read", name.path("/link").to_str().unwrap(), "true"]).code, 0);
}

#[test]
#[ignore = "needs java"]
fn the_jvm_attaches_to_itself() {
    on_both_backends(|t| {
        let attach = "com.sun.tools.attach.VirtualMachine.attach(\"\" + ProcessHandle.current().pid()).detach();";
        t.put("A.java", format!("class A {{ public static void main(String[] a) throws Exception {{ {attach} }} }}"));
        t.assert_works("java -Djdk.attach.allowAttachSelf=true A.java", "");
    });
}

#[test]
fn a_commands_removed_file_is_not_linked_into_the_hosts_folder_of_the_same_name() {
    let t = Fixture::on("landlock");
    let name = Name::new(&t);
    let script = "mkdir $N; exec 9>$N/f; ln $N/f kept; rm -r $N; touch ready
        until [ -e $N ]; do sleep .02; done; ln -L /dev/fd/9 $N/f";
    std::thread::scope(|scope| {
        let command = scope.spawn(|| t.run(&name.with(script), &[]));
        until(|| t.exists("ready"));
        t.host(&name.with("mkdir $N"));
        assert!(command.join().unwrap().denied && !t.exists(name.path("/f")));
    });
}
