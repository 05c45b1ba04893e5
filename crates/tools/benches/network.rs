//! What the proxy and a policy cost, as one JSON object.
//!
//! `cargo bench -p leash-tools --bench network -- [MIB [REQUESTS]]`. The client is this program again, run in the
//! sandbox for the proxy's figures and outside it for the direct ones.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

use serde_json::json;
use tools::{Session, Sources};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 7;
const WAYS: [&str; 4] = ["direct", "tunnel", "http", "policy"];
const BLOCK: usize = 1 << 20;
const CONFIG: &str = "
[net]
allow = ['open.test:PORT']
resolve = { 'open.test' = '127.0.0.1', 'routed.test' = '127.0.0.1' }
[[routes]]
host = 'routed.test:PORT'
policy = 'three'
[credentials.api]
env = 'BENCH_TOKEN'
hosts = ['routed.test']
[policies.three]
nodes = [
  { type = 'allow', config = { methods = ['GET'], paths = ['/bytes/**'] } },
  { type = 'credential', config = { name = 'api', prefix = 'Bearer ' } },
  { type = 'upstream' },
]";

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [role, way, port, bytes, requests] = &words[..]
        && role == "client"
    {
        println!("{}", client(way, port, bytes.parse()?, requests.parse()?)?);
        return Ok(());
    }
    let number = |at: usize, usual: usize| words.get(at).map_or(Ok(usual), |word| word.parse());
    let (mib, requests) = (number(0, 1024)?, number(1, 5000)?);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure(mib, requests))
}

async fn measure(mib: usize, requests: usize) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port().to_string();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|peer| _ = std::thread::spawn(|| serve(peer))));

    let (workspace, home, program) = (tempfile::tempdir()?, tempfile::tempdir()?, std::env::current_exe()?);
    let variables = [("HOME", home.path()), ("TMPDIR", home.path()), ("BENCH_TOKEN", "token-0123456789".as_ref())];
    let mut sources = Sources::new(leash::Host::from_vars(variables));
    sources.workspace = Some(workspace.path().into());
    sources.flags = toml::from_str(&CONFIG.replace("PORT", &port))?;
    sources.flags.fs.read.push(program.clone());
    let session = Session::new(sources);
    let runner = session.runner()?;

    // The ways take turns, so that a change in the machine's speed falls on all alike.
    let seconds = async |bytes: usize, requests: usize| -> Result<[f64; 4]> {
        let mut rounds = WAYS.map(|_| Vec::new());
        for turn in (0..WAYS.len()).cycle().take(ROUNDS * WAYS.len()) {
            rounds[turn].push(if WAYS[turn] == "direct" {
                client(WAYS[turn], &port, bytes, requests)?
            } else {
                let words = ["client", WAYS[turn], &port, &bytes.to_string(), &requests.to_string()];
                let envelope = runner.run(leash::Command::new(&program).args(words)).await?;
                let printed = envelope.stdout.as_deref().unwrap_or_default().trim();
                printed.parse().map_err(|_| format!("the client failed: {envelope:?}"))?
            });
        }
        Ok(rounds.map(median))
    };
    let (bulk, small) = (seconds(mib << 20, 1).await?, seconds(64, requests).await?);
    let (mut speed, mut time) = (json!({}), json!({}));
    for (turn, way) in WAYS.into_iter().enumerate() {
        speed[way] = (mib as f64 / bulk[turn]).round().into();
        time[way] = (small[turn] * 1e6).round().into();
    }
    let figure = |figures: &serde_json::Value, way: &str| figures[way].as_f64().unwrap_or(f64::NAN);
    let report = json!({
        "backend": runner.sandbox().backend().map(|backend| format!("{backend:?}").to_lowercase()),
        "mib": mib,
        "requests": requests,
        "mib_per_second": speed,
        "tunnel_to_direct": figure(&speed, "tunnel") / figure(&speed, "direct"),
        "http_to_direct": figure(&speed, "http") / figure(&speed, "direct"),
        "request_us": time,
        "policy_adds_to_proxy_us": figure(&time, "policy") - figure(&time, "http"),
        "policy_adds_to_direct_us": figure(&time, "policy") - figure(&time, "direct"),
    });
    println!("{report}");
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Answers `/bytes/N` with that many bytes.
fn serve(peer: TcpStream) -> io::Result<()> {
    peer.set_nodelay(true)?;
    let (mut reader, block) = (BufReader::new(&peer), vec![b'x'; BLOCK]);
    loop {
        let head = read_head(&mut reader)?;
        let asked = head.split(' ').nth(1).and_then(|path| path.rsplit('/').next()?.parse::<usize>().ok());
        let mut left = asked.ok_or(io::ErrorKind::InvalidData)?;
        let mut writer = io::BufWriter::new(&peer);
        write!(writer, "HTTP/1.1 200 OK\r\ncontent-length: {left}\r\n\r\n")?;
        while left > 0 {
            left -= writer.write(&block[..left.min(BLOCK)])?;
        }
        writer.flush()?;
    }
}

/// The median seconds of a request on one kept-alive connection.
fn client(way: &str, port: &str, bytes: usize, requests: usize) -> Result<f64> {
    let host = format!("{}.test:{port}", if way == "policy" { "routed" } else { "open" });
    let address = match way {
        "direct" => format!("127.0.0.1:{port}"),
        _ => std::env::var("http_proxy")?.replace("http://", ""),
    };
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let mut reader = BufReader::with_capacity(BLOCK, &stream);
    if way == "tunnel" {
        (&stream).write_all(format!("CONNECT {host} HTTP/1.1\r\n\r\n").as_bytes())?;
        read_head(&mut reader)?;
    }
    let origin = if matches!(way, "http" | "policy") { format!("http://{host}") } else { String::new() };
    let request = format!("GET {origin}/bytes/{bytes} HTTP/1.1\r\nhost: {host}\r\n\r\n");
    let mut times = Vec::new();
    for _ in 0..requests {
        let began = Instant::now();
        (&stream).write_all(request.as_bytes())?;
        let head = read_head(&mut reader)?;
        if !head.starts_with("HTTP/1.1 200") || skip_body(&mut reader, &head, bytes)? != bytes {
            return Err(format!("not the {bytes} bytes that were asked for: {head}").into());
        }
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(median(times))
}

fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// Gives the body's length.
fn skip_body(reader: &mut impl BufRead, head: &str, expected: usize) -> Result<usize> {
    if !head.contains("chunked") {
        return Ok(skip(reader, expected).map(|()| expected)?);
    }
    let mut total = 0;
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let size = usize::from_str_radix(line.trim(), 16)?;
        skip(reader, size + "\r\n".len())?;
        total += size;
        if size == 0 {
            return Ok(total);
        }
    }
}

fn skip(reader: &mut impl BufRead, mut left: usize) -> io::Result<()> {
    while left > 0 {
        let some = reader.fill_buf()?.len().min(left);
        if some == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        reader.consume(some);
        left -= some;
    }
    Ok(())
}
