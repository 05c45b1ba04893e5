//! Calls that few programs make. Each gives what it gives with no sandbox, or its refusal is named.

use envelope_types::DenialKind::{Net, Open, Syscall};
use libc::*;

use crate::fixture::{Done, Envelope, Fixture, SECRET, binary, on_both_backends};

const HEADERS: &str = "-D_GNU_SOURCE -include errno.h -include fcntl.h -include mqueue.h -include netdb.h \
                       -include ifaddrs.h -include net/if.h -include stdio.h -include sys/socket.h -include unistd.h";

fn compile(t: &Fixture, body: &str) {
    t.put("m.c", format!("int main(void) {{ {body} }}"));
    t.host(&format!("cc {HEADERS} -o m m.c -lrt"));
}

fn works(body: &str, output: &str) {
    on_both_backends(|t| {
        compile(t, body);
        t.assert_works("./m", output);
    });
}

#[test]
fn localhost_has_an_address_of_a_configured_family() {
    let body = r#"struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_flags = AI_ADDRCONFIG};
        printf("%d", getaddrinfo("localhost", 0, &hints, &found));"#;
    works(body, "0");
    let t = Fixture::on("namespaces");
    compile(
        &t,
        r#"struct ifaddrs *at; for (getifaddrs(&at); at; at = at->ifa_next) if (at->ifa_flags & IFF_UP) puts(at->ifa_name);"#,
    );
    t.assert_works("./m | sort -u", "lo\n");
}

#[test]
fn another_users_id_is_refused_with_the_usual_error() {
    let body = r#"printf("%d ", setresuid(-1, getuid(), -1) | setgid(getgid()));
        printf("%d ", setuid(getuid() + 1) && errno == EPERM);
        printf("%d ", setresgid(-1, -1, getgid() + 1) && errno == EPERM);
        printf("%d", !chown("m.c", getuid() + 1, -1) || errno == EPERM);"#;
    works(body, "0 1 1 1");
}

#[test]
fn message_queues_work_and_are_each_commands_own() {
    let body = r#"struct mq_attr sizes = {.mq_maxmsg = 2, .mq_msgsize = 8}; char text[8];
        printf("%d ", mq_open("/left", O_CREAT | O_EXCL | O_RDONLY, 0600, 0) > 0);
        mq_send(mq_open("/q", O_CREAT | O_WRONLY, 0600, &sizes), "hi", 3, 0);
        printf("%d ", mq_open("/q", O_CREAT | O_EXCL | O_RDWR, 0600, 0) < 0 && errno == EEXIST);
        mq_receive(mq_open("/q", O_RDONLY | O_NONBLOCK), text, 8, 0);
        printf("%s %d ", text, mq_unlink("/q"));
        printf("%d", mq_open("/q", O_RDONLY) < 0 && errno == ENOENT);"#;
    on_both_backends(|t| {
        compile(t, body);
        (0..2).for_each(|_| t.assert_works("./m", "1 1 hi 0 1"));
    });
}

#[test]
fn a_batch_of_datagrams_is_sent_whole_with_its_timestamp_requests() {
    let body = r#"struct sockaddr_in at = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}; socklen_t size = sizeof at; char text[4] = "";
        int server = socket(AF_INET, SOCK_DGRAM, 0);
        bind(server, (void *)&at, size); getsockname(server, (void *)&at, &size);
        struct { struct cmsghdr header; int flags; } control = {{CMSG_LEN(4), SOL_SOCKET, SO_TIMESTAMPING}, 2};
        struct iovec parts[] = {{"a", 1}, {"bc", 2}};
        struct mmsghdr batch[] = {{{&at, size, parts, 1}}, {{&at, size, parts + 1, 1, &control, sizeof control}}};
        int count = sendmmsg(socket(AF_INET, SOCK_DGRAM, 0), batch, 2, 0);
        for (int n = 0; n < count; n++) recv(server, text + n, 2, 0);
        printf("%d %d %s", count, batch[1].msg_len, text);"#;
    works(body, "2 2 abc");
}

#[test]
fn a_folder_deeper_than_any_path_works_and_keeps_its_rules() {
    on_both_backends(|t| {
        let descend = "n=$(printf %0200d 0); for i in {1..45}; do mkdir -p $n; cd -P $n; done";
        t.host(&format!("{descend}; echo {SECRET} >key.pem"));
        let work = "echo a >f; touch f; chmod 600 f; cp -p f g; mv g h; ln -s h l; cat l; mkdir d; rmdir d; ls";
        t.assert_works(&format!("{descend}; {work}"), "a\nf\nh\nkey.pem\nl\n");
        let e = t.run(&format!("{descend}; cat key.pem"), &["--hide", "*.pem"]);
        assert_eq!((e.out(), e.denials[0].kind), ("", Open));
        let e = t.run("rm -r 0* && ls", &[]);
        assert_eq!((e.exit_code, e.out(), e.denied), (Some(0), "", false));
    });
}

#[test]
fn a_program_that_asks_before_it_opens_is_named_too() {
    on_both_backends(|t| {
        let host_tmp = tempfile::tempdir_in("/tmp").unwrap();
        for file in
            [t.put("../home/.aws/any", SECRET), t.put("keys/a", SECRET), t.put(host_tmp.path().join("f"), SECRET)]
        {
            for script in ["cp $F copy", "rm -f $F"] {
                let e = t.run(&format!("F={}; {script}", file.display()), &["--hide", "keys"]);
                assert_eq!(e.denial(Open, &file).program.as_deref(), Some(&script[..2]));
                assert!(t.exists(&file) && !t.exists("copy"));
            }
        }
        assert!(!t.run("cp ~/.aws/missing .; echo ~/.aws/any", &[]).denied);
    });
}

#[test]
fn a_forbidden_call_that_could_not_have_worked_is_no_denial() {
    on_both_backends(|t| {
        let script = format!(
            "probe call {SYS_socket} 999 1 0; probe call {SYS_socket} {AF_INET} {SOCK_STREAM} {IPPROTO_UDP}
             probe call {SYS_socket} {AF_INET} 99 0; probe call {SYS_socketpair} {AF_INET} {SOCK_STREAM} 0 [0]
             probe call {SYS_chroot} missing; true"
        );
        let bare = t.with_probe().host(&format!("set +e; {script}"));
        super::assert_clean(&t.run(&script, &[]), &bare);
    });
}

#[test]
fn a_look_up_without_the_proxy_names_its_host() {
    on_both_backends(|t| {
        t.put("resolv.conf", "nameserver 192.0.2.53\nsearch corp.test\noptions ndots:5\n");
        t.put("up.c", "int main(void) { struct ifreq r = {\"lo\"}; r.ifr_flags = IFF_UP; return ioctl(socket(2, 2, 0), SIOCSIFFLAGS, &r); }");
        t.host("cc -include net/if.h -include sys/ioctl.h -o up up.c");
        // In a network of its own, where that server does not exist.
        let script = r#"./up; mount --bind resolv.conf /etc/resolv.conf; exec "$0" run --json --backend $1 getent hosts shut.test"#;
        let e = Done::of(t.program("unshare").args(["-rnm", "sh", "-ec", script]).arg(binary()).arg(t.backend), "")
            .envelope();
        assert_eq!(
            (e.denial(Net, "shut.test:53").remedy.as_deref(), e.denials.len()),
            (Some("--allow-host shut.test"), 1)
        );
    });
}

#[test]
fn a_browsers_own_sandbox_is_refused_with_the_setting_that_stops_it() {
    on_both_backends(|t| {
        let e = t
            .with_probe()
            .run(&format!("cp $(type -P probe) chrome; ./chrome call {SYS_unshare} {CLONE_NEWUSER}"), &[]);
        assert!(e.denial(Syscall, "unshare").reason.contains("--no-sandbox"));
    });
}
