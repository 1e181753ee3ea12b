//! What `curl` makes of a link, against an HTTP server that does nothing else.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use mship_harness::proxy::SlowLink;

use crate::{servers::client, timing::time_process};

/// How long `bytes` take up, and down.
pub fn transfer_times(link: SlowLink, bytes: &[u8]) -> [Duration; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/file", link.to(listener.local_addr().unwrap()));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let upload = ["--upload-file", file.path().to_str().unwrap(), "--header", "Expect:"];
    thread::scope(|scope| {
        scope.spawn(|| listener.incoming().take(2).for_each(|it| respond(&it.unwrap(), bytes)));
        [&upload[..], &["--output", "/dev/null"]].map(|flags| {
            time_process(
                client("curl", &["--silent", "--show-error", "--fail", &url]).args(flags),
                "",
            )
        })
    })
}

/// Takes as many bytes as `bytes` has for a PUT, and gives them for a GET.
fn respond(mut stream: &TcpStream, bytes: &[u8]) {
    let mut request = BufReader::new(stream);
    let lines = request.by_ref().lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (taken, body) =
        if head[0].starts_with("PUT") { (bytes.len(), &[][..]) } else { (0, bytes) };
    assert_eq!(io::copy(&mut request.take(taken as u64), &mut io::sink()).unwrap(), taken as u64);
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
}
