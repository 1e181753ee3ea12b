//! The embedded app's files.

use mship_harness::Site;

use crate::http;

#[test]
fn the_app_is_served_with_a_strict_policy_or_said_to_be_left_out() {
    let site = Site::new();
    let mut serve = site.serve();
    let (client, root) = (http(), format!("http://{}", serve.http));
    let page = client.get(&root).send().unwrap();
    let Ok(files) = mship_phone::app::files() else {
        serve.process.expect_log("the phone app was left out");
        assert_eq!(page.status(), 404);
        return assert!(page.text().unwrap().contains("Node.js"));
    };
    assert!(page.text().unwrap().contains("<title>mship</title>"));

    for file in files {
        let get = || client.get(format!("{root}/{}", file.path));
        let plain = get().header("accept-encoding", "gzip;q=0").send().unwrap();
        let headers = plain.headers().clone();
        let header = |name| headers[name].to_str().unwrap();
        assert_eq!(plain.bytes().unwrap(), file.bytes, "{}", file.path);
        assert_eq!(header("x-content-type-options"), "nosniff");
        assert_ne!(header("content-type"), "application/octet-stream", "{}", file.path);
        assert_eq!(header("cache-control") == "no-cache", !file.path.starts_with("assets/"));

        let policy = header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'; script-src 'self';"), "{policy}");
        assert!(policy.contains("connect-src 'self' ws: wss:;"), "{policy}");
        assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"));

        let gzipped = get().header("accept-encoding", "br, gzip").send().unwrap();
        assert_eq!(gzipped.headers()["content-encoding"], "gzip");
        assert!(gzipped.bytes().unwrap().starts_with(b"\x1f\x8b"));
        assert_eq!(get().header("if-none-match", header("etag")).send().unwrap().status(), 304);
    }
    assert_eq!(client.get(format!("{root}/assets/gone.js")).send().unwrap().status(), 404);
}
