//! Ordinary work with programs that a Rust programmer may not have. `cargo xtask ci` runs these where it finds them all.

use crate::fixture::on_both_backends;

fn works(file: &str, source: &str, script: &str, output: &str) {
    on_both_backends(|t| {
        t.host("cd ~; touch .bashrc .curlrc .sqliterc .gdbinit .netrc; echo '//registry.test/:_authToken=x' >.npmrc; mkdir -p .config/pip; touch .config/pip/pip.conf");
        t.put(file, source);
        t.assert_works(script, output);
    });
}

#[test]
#[ignore = "needs python3"]
fn python_has_its_processes_sockets_terminals_and_virtualenvs() {
    let source = "import asyncio, multiprocessing as m, os, socket, tty
if __name__ == '__main__':
    with m.Pool(2) as pool, m.Manager() as manager:
        print(pool.map(abs, [-1, -2]), manager.list([3])[0], asyncio.run(asyncio.to_thread(abs, -4)))
    master, other = os.openpty()
    tty.setraw(os.open(os.ttyname(other), os.O_RDWR))
    socket.getaddrinfo('localhost', 80), socket.gethostbyname(socket.gethostname()), socket.if_nameindex()
";
    works("p.py", source, "python3 -m venv .env; .env/bin/python p.py; .env/bin/pip list >/dev/null", "[1, 2] 3 4\n");
}

#[test]
#[ignore = "needs node and npm"]
fn node_has_its_children_servers_and_scripts() {
    let source = "const s = require('http').createServer((q, r) => r.end('hi')).listen(0, async () => {
        console.log(await (await fetch('http://localhost:' + s.address().port)).text(), typeof require('os').networkInterfaces());
        require('child_process').execFileSync('node', ['-p', '6*7'], {stdio: 'inherit'}); process.exit() })";
    works(
        "index.js",
        source,
        "npm init -y >/dev/null; npm pkg set scripts.test='node .'; npm -s test",
        "hi object\n42\n",
    );
}

#[test]
#[ignore = "needs java"]
fn java_has_its_temporary_files_and_sockets() {
    let source = r#"import java.net.*;
class M { public static void main(String[] a) throws Exception {
    java.io.File.createTempFile("abc", null).delete();
    var server = new ServerSocket(0);
    new Socket(InetAddress.getLoopbackAddress(), server.getLocalPort()).getOutputStream().write(42);
    System.out.println(server.accept().getInputStream().read());
} }"#;
    works("M.java", source, "javac M.java; java M", "42\n");
}

#[test]
#[ignore = "needs make, perl and sqlite3"]
fn make_perl_and_sqlite_run() {
    let source = "all: a b\na:\n\tperl -MFile::Temp -e 'File::Temp->new; print 1' >a\nb:\n\tsqlite3 db 'pragma journal_mode=wal; create temp table t(x); vacuum' >b\n";
    works("Makefile", source, "make -sj2; cat a b", "1wal\n");
}

#[test]
#[ignore = "needs gdb"]
fn a_debugger_stops_and_changes_its_own_child() {
    let script =
        "cc -g -o m m.c; gdb -q -batch -ex 'break main' -ex run -ex 'set var x = 42' -ex continue ./m | grep ^x=";
    works("m.c", "#include <stdio.h>\nint x;\nint main(void) { printf(\"x=%d\\n\", x); }", script, "x=42\n");
}

#[test]
#[ignore = "needs node and java"]
fn runtimes_that_reserve_huge_ranges_run_under_a_memory_limit() {
    on_both_backends(|t| {
        let e = t.run(
            "node -p 'new WebAssembly.Memory({initial: 1}).buffer.byteLength'; java --version >/dev/null",
            &["--memory", "300MiB"],
        );
        super::assert_clean(&e, "65536\n");
    });
}
