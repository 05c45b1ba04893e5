//! Under `landlock` a command shares the host's network, processes and System V objects, and gains nothing by that.

use std::process::Stdio;

use envelope_types::DenialKind::Syscall;

use super::assert_clean;
use crate::fixture::{Envelope, Fixture, SECRET, Started, on_both_backends};

/// Runs Python on a new kernel and an old one, each as it is and in a container.
#[track_caller]
fn works_everywhere(program: &str, output: &str) {
    for (place, abi) in [("", 10), ("", 4), ("container", 10), ("container", 2)] {
        let mut t = Fixture::on("landlock");
        t.set_env("LEASH_MAX_LANDLOCK_ABI", abi.to_string());
        t.put("test.py", format!("import os, socket, subprocess, sys, threading\nfrom socket import *\n{program}"));
        eprintln!("--- {place} {abi}");
        assert_clean(&t.run_under(place, "python3 test.py", &["--timeout", "2m"]).envelope(), output);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_server_inside_takes_only_loopback_and_a_closed_port_is_free_at_once() {
    let program = "
for kind in SOCK_STREAM, SOCK_DGRAM:
    with socket(type=kind) as first:
        first.bind(('0.0.0.0', 0))
        port = first.getsockname()[1]
    with socket(type=kind) as server:
        server.bind(('0.0.0.0', port))
        if kind == SOCK_STREAM:
            server.listen(); server.listen(9)
            client = socket(); client.setblocking(False); client.connect_ex(('127.0.0.1', port))
            peer = server.accept()[0]
            assert client.connect_ex(('127.0.0.1', port)) in (0, 106)
            client.close()
            assert peer.recv(1) == b''
        print(server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).strip(b'\\0').decode())";
    works_everywhere(program, "lo\nlo\n");
}

#[test]
#[ignore = "needs python3"]
fn a_program_with_threads_passes_descriptors_after_a_lookup_and_beside_a_udp_server() {
    let program = "
serve = 'import socket, sys; s = socket.socket(type=socket.SOCK_DGRAM); print(flush=True); sys.stdin.read()'
server = subprocess.Popen([sys.executable, '-c', serve], stdin=-1, stdout=-1); server.stdout.readline()
threading.Thread(target=threading.Event().wait, daemon=True).start()
getaddrinfo('localhost', 80, flags=AI_ADDRCONFIG); socket(type=SOCK_DGRAM).close()
(a, b), (reader, writer) = socketpair(), os.pipe()
send_fds(a, [b'x'], [writer]); os.write(recv_fds(b, 1, 1)[1][0], b'passed')
c, d = socketpair(type=SOCK_DGRAM); c.sendmsg([b' and ', b'sent'])
print((os.read(reader, 9) + d.recv(9)).decode()); server.communicate()";
    works_everywhere(program, "passed and sent\n");
}

#[test]
#[ignore = "needs python3"]
fn blocked_connections_take_a_bounded_number_of_threads_and_all_get_through() {
    let mut t = Fixture::on("landlock");
    t.set_env("LEASH_MAX_LANDLOCK_ABI", "4");
    let program = "import os, socket, sys, threading, time
server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen(0)
clients = [threading.Thread(target=socket.socket(socket.AF_UNIX).connect, args=['s']) for _ in range(200)]
[client.start() for client in clients]; time.sleep(.3)
print(len(os.listdir(f'/proc/{sys.argv[1]}/task')) < 100, len([server.accept() for _ in clients]))";
    t.put("test.py", program);
    t.assert_works("python3 test.py $(awk '/^PPid/ { print $2 }' /proc/$PPID/status)", "True 200\n");
}

#[test]
#[ignore = "needs perl"]
fn system_v_objects_are_the_commands_own() {
    on_both_backends(|t| {
        let id = t.host(&format!("perl -e '$id = shmget(0, 64, 0600); shmwrite($id, q({SECRET}), 0, 16); print $id'"));
        let e = t.run(&format!("perl -e 'shmread({id}, $text, 0, 16); print $text; shmctl({id}, 0, 0)'"), &[]);
        t.host(&format!("perl -e 'shmctl({id}, 0, 0) or die'"));
        assert_eq!((e.out(), e.denied), ("", t.backend == "landlock"));

        let own = "perl -e '$m = shmget(7, 8, 01600); shmwrite($m, q(a), 0, 1); $q = msgget(7, 01600); msgsnd($q, pack(q(l! a), 1, q(b)), 0);
            semop(semget(7, 1, 01600), pack(q(s!3), 0, 1, 0)) or die; defined shmget(7, 8, 03600) and die; print STDERR $m' 2>id
            perl -e 'shmread(shmget(7, 0, 0), $a, 0, 1); msgrcv(msgget(7, 0), $b, 1, 0, 0); print $a, substr($b, 8)'";
        (0..2).for_each(|_| t.assert_works(own, "ab"));
        if t.backend == "landlock" {
            t.host("! awk '{ print $2 }' /proc/sysvipc/shm | grep -x $(cat id)");
        }
    });
}

#[test]
#[ignore = "needs ps"]
fn another_process_shows_its_name_alone_and_cannot_be_slowed() {
    let t = Fixture::on("landlock");
    let decoy = Started::spawn(t.program("bash").args(["-c", "read", SECRET]).stdin(Stdio::piped()));
    let id = decoy.0.id();
    t.assert_works(
        &format!("cat /proc/{id}/cmdline /proc/{id}/task/*/cmdline; ps -o args= -p {id}; tail -f /dev/null & sleep .2; ps -o args= -p $!; renice 1 $! >/dev/null; kill $!; wait"),
        "[bash]\ntail -f /dev/null\n",
    );
    let e = t.run(&format!("renice 5 {id}; taskset -p 1 {id}"), &[]);
    assert!(e.denial(Syscall, "setpriority").count == 1 && e.denial(Syscall, "sched_setaffinity").count == 1);
    assert_eq!(t.host(&format!("ps -o ni= -p {id}")), t.host("ps -o ni= -p $$"));
}

#[test]
#[ignore = "needs perl"]
fn no_command_administers_the_sandboxs_network() {
    let set_flags = format!(
        r#"socket S, 2, 1, 0 or die; $up = pack "a16 s x22", "lo", 1; ioctl S, {}, $up or print $! + 0"#,
        libc::SIOCSIFFLAGS
    );
    let e = Fixture::on("namespaces").run(&format!("perl -e '{set_flags}'"), &[]);
    assert_eq!(e.out(), libc::EPERM.to_string(), "{e:#?}");
}
